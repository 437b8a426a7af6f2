"""One stream of several captures as a batch on a device."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.sources.calibration import BIG_DEPTH, Size
from rgbd_face.sources.captures import Capture
from rgbd_face.sources.video import read_picture
from rgbd_face.structures.faces import Modality


def picture_size(picture: Tensor) -> Size:
    return picture.shape[-1], picture.shape[-2]


def _stack(pictures: list[Tensor], device: torch.device) -> Tensor:
    # Decoders interleave the channels, and reordering is slow.
    layout = torch.channels_last if pictures[0].stride(0) == 1 else torch.contiguous_format
    place = pictures[0].device
    batch = torch.empty(
        (len(pictures), *pictures[0].shape),
        dtype=reduce(torch.promote_types, {picture.dtype for picture in pictures}),
        device=place,
        memory_format=layout,
        pin_memory=(place.type, device.type) == ("cpu", "cuda"),
    )
    for row, picture in zip(batch, pictures, strict=True):
        row.copy_(picture)
    return batch.to(device, non_blocking=device.type == "cuda")


def decode(
    captures: Sequence[Capture], modality: Modality, size: Size | None, device: torch.device | str
) -> Tensor:
    """(N, 3, H, W) uint8 colour, or (N, 1, H, W) in the files' units, 0 where a capture has none.

    Pictures that are not of `size` are refused.
    """
    blank = torch.zeros(1, 1, 1).expand(1, *(size or (1, 1))[::-1])
    unread = [capture.pictures.get(modality, lambda: blank) for capture in captures]
    threads = min(torch.get_num_threads(), len(unread))
    with ThreadPoolExecutor(threads) as pool:
        pictures = list((pool.map if threads > 1 else map)(read_picture, unread))
    pictures = [p[:, 1:-1] if picture_size(p) == BIG_DEPTH else p for p in pictures]
    for found in map(picture_size, pictures):
        if size and found != size:
            raise UserError(
                f"its {modality} picture is {found[0]}x{found[1]}, and the recording's first is "
                f"{size[0]}x{size[1]}."
            )
    return _stack(pictures, torch.device(device))
