"""One colour, depth or infrared file as a tensor."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeGuard

import numpy as np
import torch
from PIL import ExifTags, Image, ImageFile, ImageOps
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.extras import missing_extra
from rgbd_face.files.arrays import ARRAY_SUFFIXES, read_array
from rgbd_face.files.limits import TOO_LARGE, check_size

_HEIF_SUFFIXES = (".heic", ".heif")
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".avif", *_HEIF_SUFFIXES)  # No maps.
PICTURE_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", *PHOTO_SUFFIXES)
MAP_SUFFIXES = (*PICTURE_SUFFIXES, *ARRAY_SUFFIXES)
MAX_LEVEL = 65535  # of a 16-bit picture
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM", "WEBP", "GIF", "AVIF")
_HEIF_BRANDS = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1(?!.*avif))", re.DOTALL)
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
_UNKNOWN = f"it is damaged, or is none of {', '.join(_FORMATS)}; floats must be 32-bit"
_WIDE_MODES = ("I", "I;16", "I;16B", "I;16L", "F")

# A path, or the content of a picture from inside a recording.
File = Path | bytes


def _name(file: File) -> object:
    return "its picture" if isinstance(file, bytes) else file


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{_name(file)} does not exist.") from None
    except UserError:
        raise
    except Image.DecompressionBombError:
        raise UserError(f"{_name(file)} is {TOO_LARGE}. Save it smaller.") from None
    except Exception as error:  # Decoders raise many types on a damaged file.
        unknown = isinstance(error, Image.UnidentifiedImageError)
        reason = _UNKNOWN if unknown else error
        raise UserError(f"{_name(file)} cannot be read as an image ({reason}).") from error


def _formats(start: bytes, file: File) -> tuple[str, ...]:
    if not _HEIF_BRANDS.match(start):
        return _FORMATS
    try:
        import pillow_heif
    except ImportError:
        raise missing_extra("heic", f"{_name(file)} is a HEIC photo, which") from None
    pillow_heif.register_heif_opener()
    return ("HEIF",)


@contextmanager
def _opened(file: File, content: bytes = b"") -> Iterator[ImageFile.ImageFile]:
    """A picture of which only the header has been read. `content` stands in for the file's."""
    data = content or file
    with _reading(file), io.BytesIO(data) if isinstance(data, bytes) else data.open("rb") as stream:
        formats = _formats(stream.read(32), file)
        with Image.open(stream, formats=formats) as picture:
            check_size(*picture.size, _name(file))
            yield picture


def with_end_marker(jpeg: bytes, file: File) -> bytes:
    """Some cameras leave a JPEG's last two bytes out. One that lacks more is refused.

    Decoders fill in a missing end without a word, so the test is that no filling changes a pixel.
    """
    if jpeg.rfind(_END_OF_IMAGE) > jpeg.rfind(_START_OF_SCAN):
        return jpeg
    jpeg, versions = jpeg.removesuffix(b"\xff"), set()
    for filling in (b"\0", b"\xad"):
        with _opened(file, jpeg + filling * 64 + _END_OF_IMAGE) as picture:
            versions.add(picture.tobytes())
    if len(versions) > 1:
        raise UserError(f"{_name(file)} is an incomplete JPEG. Copy it again.")
    return jpeg + _END_OF_IMAGE


def picture_mode(file: File) -> Literal["color", "grey", "map"]:
    """By the header. A map has 16 bits or more in one channel."""
    with _opened(file) as picture:
        return "map" if picture.mode in _WIDE_MODES else "grey" if picture.mode == "L" else "color"


def check_header(file: File) -> None:
    """Refuse a picture that is too large, or is none, before another decoder is given it."""
    with _opened(file):
        pass


def _is_array(file: File) -> TypeGuard[Path]:
    return isinstance(file, Path) and file.suffix.lower() in ARRAY_SUFFIXES


def is_plain_jpeg(file: File) -> bool:
    """Whether any JPEG decoder gives what `read_rgb` does. A bad header is refused."""
    if _is_array(file):
        return False
    with _opened(file) as picture:
        if (picture.format, picture.mode) != ("JPEG", "RGB"):
            return False
        return bool(picture.getexif().get(ExifTags.Base.Orientation, 1) == 1)


def read_rgb(file: File) -> Tensor:
    """(3, H, W) uint8, upright as a viewer shows it."""
    if _is_array(file):
        with _reading(file):
            return torch.from_numpy(read_array(file, color=True).copy()).permute(2, 0, 1)
    with _opened(file) as picture:
        if picture.mode in _WIDE_MODES:
            raise UserError(
                f"{_name(file)} is a 16-bit or float map, like depth, and not a colour image."
            )
        if picture.format == "JPEG":
            jpeg = file if isinstance(file, bytes) else file.read_bytes()
            picture = Image.open(io.BytesIO(with_end_marker(jpeg, file)))
        ImageOps.exif_transpose(picture, in_place=True)
        return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1)


def _picture_values(file: File) -> np.ndarray:
    with _opened(file) as picture:
        storage = picture.tile[0].args if picture.tile else None
        is_wide = picture.mode in _WIDE_MODES
        for is_misread, problem in (
            (not is_wide and re.search(";16[BLN]|65535", str(storage)), "several 16-bit channels"),
            (getattr(picture, "is_animated", False), "several frames"),
        ):
            if is_misread:
                raise UserError(
                    f"{_name(file)} has {problem}. Save each map as a grey PNG or .npy."
                )
        ImageOps.exif_transpose(picture, in_place=True)
        values = np.asarray(picture if is_wide else picture.convert("L"))
        if picture.format == "PPM" and picture.mode == "I" and isinstance(storage, tuple):
            # Pillow stretches the largest value that a PGM declares to 65535.
            return np.rint(values * (storage[-1] / MAX_LEVEL))
        return values


def from_numbers(values: np.ndarray) -> Tensor:
    """(H, W) depth or infrared as (1, H, W) float32; what is not positive and finite is 0."""
    picture = torch.from_numpy(np.array(values, dtype=np.float32, order="C"))[None]
    return picture if values.dtype.kind == "u" else picture.nan_to_num_(0, 0, 0).clamp_(min=0)


def millimetres(depth: Tensor) -> Tensor:
    """Metres to uint16, as depth files hold them. What is too far gets the largest value."""
    return (depth * 1000).round_().clamp_(max=MAX_LEVEL).to(torch.uint16)


def read_map(file: File) -> Tensor:
    """(1, H, W) depth or infrared in the file's own units; what is not positive and finite is 0.

    The result is uint8 for an 8-bit or 24-bit picture, whose levels have no metric meaning, and
    float32 for anything else.
    """
    with _reading(file):
        values = read_array(file) if _is_array(file) else _picture_values(file)
        if values.dtype == np.uint8:
            return torch.from_numpy(values.copy())[None]
        return from_numbers(values)


def write_picture(path: Path, image: Tensor) -> None:
    """Save (1 or 3, H, W) uint8 or (1, H, W) uint16 in the format that the suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image.permute(1, 2, 0).squeeze(2).cpu().numpy()).save(path, compress_level=1)
