"""One stream of several captures as a batch on a device."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.sources.calibration import Size
from rgbd_face.sources.captures import Capture
from rgbd_face.structures.faces import Modality

# libfreenect2's registered depth has a blank row above and below the colour picture.
_BIG_DEPTH = (1920, 1082)


def picture_size(picture: Tensor) -> Size:
    return picture.shape[-1], picture.shape[-2]


def _decode_jpegs(encoded: list[Tensor], device: torch.device | str) -> list[Tensor]:
    from torchvision.io import ImageReadMode, decode_jpeg

    try:
        return list(decode_jpeg(encoded, ImageReadMode.RGB, device))
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise UserError(f"its JPEG cannot be decoded ({str(error).splitlines()[0]}).") from None


def decode(
    captures: Sequence[Capture], modality: Modality, size: Size | None, device: torch.device | str
) -> Tensor:
    """(N, 3, H, W) uint8 colour, or (N, 1, H, W) in the files' units, 0 where a capture has none.

    Pictures that are not of `size` are refused. A JPEG is decoded on the device.
    """
    blank = torch.zeros(1, 1, 1).expand(1, *(size or (1, 1))[::-1])
    pictures = [c.pictures[modality]() if modality in c.pictures else blank for c in captures]
    if pictures[0].ndim == 1:
        pictures = _decode_jpegs(pictures, device)
    pictures = [p[:, 1:-1] if picture_size(p) == _BIG_DEPTH else p for p in pictures]
    for found in map(picture_size, pictures):
        if size and found != size:
            raise UserError(
                f"its {modality} picture is {found[0]}x{found[1]}, and the recording's first is "
                f"{size[0]}x{size[1]}."
            )
    if pictures[0].stride(0) == 1:  # Decoders interleave the channels, and reordering is slow.
        return torch.stack([p.permute(1, 2, 0) for p in pictures]).permute(0, 3, 1, 2).to(device)
    return torch.stack(pictures).to(device)
