"""One colour, depth or infrared file as a tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from rgbd_face.errors import UserError

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp")
MAP_SUFFIXES = (*PICTURE_SUFFIXES, ".npy", ".mat")
# Five times the largest Kinect picture, 4096x3072.
MAX_PIXELS = 64_000_000
_WIDE_MODES = ("I", "I;16", "I;16B", "I;16L", "F")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except UserError:
        raise
    except Exception as error:  # Decoders raise many types on a damaged file.
        raise UserError(f"{path} cannot be read as an image ({error}).") from error


def _open_picture(path: Path) -> Image.Image:
    with Image.open(path) as picture:
        if picture.width * picture.height > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
        ImageOps.exif_transpose(picture, in_place=True)
        return picture


def read_rgb(path: Path) -> Tensor:
    """(3, H, W) uint8, upright as a viewer shows it."""
    with _reading(path):
        picture = _open_picture(path)
        if picture.mode in _WIDE_MODES:
            raise UserError(f"{path} is a 16-bit or float map, like depth, and not a colour image.")
        return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1)


def _read_matlab(path: Path) -> np.ndarray:
    from scipy.io import loadmat

    variables = loadmat(str(path))
    if "depthFaceMat" in variables:
        return np.asarray(variables["depthFaceMat"])
    maps = [name for name, value in variables.items() if min(np.shape(value), default=0) > 1]
    if len(maps) != 1:
        raise ValueError(f"it must hold one 2D array, and holds {maps or 'none'}")
    return np.asarray(variables[maps[0]])


def read_map(path: Path) -> Tensor:
    """(1, H, W) depth or infrared in the file's own units; what is not positive and finite is 0.

    The result is uint8 for an 8-bit or 24-bit picture, whose levels have no metric meaning, and
    float32 for anything else.
    """
    with _reading(path):
        if path.suffix.lower() == ".npy":
            values = np.load(path, mmap_mode="r")
        elif path.suffix.lower() == ".mat":
            values = _read_matlab(path)
        else:
            picture = _open_picture(path)
            values = np.asarray(picture if picture.mode in _WIDE_MODES else picture.convert("L"))
        values = values.squeeze() if values.ndim > 2 else values
        if values.ndim != 2 or not 0 < values.size <= MAX_PIXELS:
            raise ValueError(f"its shape is {values.shape}")
        if values.dtype == np.uint8:
            return torch.from_numpy(values.copy())[None]
        tensor = torch.from_numpy(np.array(values, dtype=np.float32, order="C"))[None]
        return tensor.nan_to_num_(0, 0, 0).clamp_(min=0)


def write_picture(path: Path, image: Tensor) -> None:
    """Save (1 or 3, H, W) uint8 or (1, H, W) uint16 in the format that the suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image.permute(1, 2, 0).squeeze(2).cpu().numpy()).save(path, compress_level=1)
