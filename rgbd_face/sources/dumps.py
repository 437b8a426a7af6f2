"""Frames as bare bytes: Kinect v2 dumps, stacked arrays, and KinectXEFTools' depth."""

import struct
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.arrays import stack_shape, stored_arrays
from rgbd_face.files.images import from_numbers
from rgbd_face.files.limits import check_size
from rgbd_face.sources.calibration import BIG_DEPTH, KINECT_V2_COLOR, KINECT_V2_DEPTH, Size
from rgbd_face.sources.captures import Picture
from rgbd_face.structures.faces import Modality

DUMP_SUFFIXES = (".raw", ".bin", ".dat")
_COLOR = np.dtype(("u1", (*KINECT_V2_COLOR[::-1], 4)))
_MAP = np.dtype(("<u2", KINECT_V2_DEPTH[::-1]))
_FLOAT_MAP = np.dtype(("<f4", KINECT_V2_DEPTH[::-1]))
_BIG_DEPTH = np.dtype(("<f4", BIG_DEPTH[::-1]))
_EXPORT_HEADER = struct.Struct("<qIII")  # frames, width, height, bytes a frame
_EXPORT_INDEX_BYTES = 8


def _read(path: Path, layout: np.dtype, offset: int = 0) -> Tensor:
    values = np.fromfile(path, layout, count=1, offset=offset)[0]
    if layout == _COLOR:
        return torch.from_numpy(np.ascontiguousarray(values[..., 2::-1])).permute(2, 0, 1)
    return from_numbers(values)


def _wrong_size(path: Path, layout: np.dtype) -> UserError:
    return UserError(
        f"{path} has {path.stat().st_size:,} bytes, and a raw Kinect v2 frame has "
        f"{layout.itemsize:,}. Save frames of other sizes as PNG or .npy files."
    )


def read_dumped_frame(path: Path, modality: Modality) -> Tensor:
    """A file that is one frame: BGRX colour, or a 16-bit or float32 map."""
    layouts = [_COLOR] if modality == "rgb" else [_MAP, _FLOAT_MAP, _BIG_DEPTH]
    for layout in layouts:
        if path.stat().st_size == layout.itemsize:
            return _read(path, layout)
    raise _wrong_size(path, layouts[0])


def _export_header(path: Path) -> tuple[int, Size] | None:
    """The frame count and size, if a file starts with the header of KinectXEFTools."""
    with path.open("rb") as file:
        header = file.read(_EXPORT_HEADER.size).ljust(_EXPORT_HEADER.size, b"\0")
    frames, width, height, frame_bytes = _EXPORT_HEADER.unpack(header)
    return (frames, (width, height)) if 0 < 2 * width * height == frame_bytes else None


def is_export(path: Path) -> bool:
    return _export_header(path) is not None


def _map_layout(path: Path) -> np.dtype:
    """libfreenect2 writes floats. Two 16-bit distances, read as one float, are all but zero."""
    size = path.stat().st_size
    if size < _FLOAT_MAP.itemsize:
        return _MAP
    words = np.memmap(path, "<f4", "r", shape=size // 4)
    sample = abs(words[: 20 * _FLOAT_MAP.itemsize : 101])
    sample = sample[np.isfinite(sample) & (sample > 0)]
    if not len(sample) or ((sample > 0.01) & (sample < 1e6)).mean() < 0.9:
        return _MAP
    return _FLOAT_MAP if size % _BIG_DEPTH.itemsize else _BIG_DEPTH


def dump_kind(path: Path) -> tuple[Literal["color", "map", "unknown"], bool]:
    """What a dump holds, judged by its length, and whether that is one frame."""
    size = path.stat().st_size
    if is_export(path):
        return "map", False
    for layout in (_COLOR, _map_layout(path)):
        if size and size % layout.itemsize == 0:
            return "color" if layout == _COLOR else "map", size == layout.itemsize
    return "unknown", size < _MAP.itemsize


def stacked_frames(path: Path) -> list[Picture]:
    """The maps of a .npy file that holds a whole recording."""
    (array,) = stored_arrays(path)
    shape = stack_shape(array.shape)
    assert shape is not None
    check_size(shape[2], shape[1], path)

    def read(row: int) -> Tensor:
        return from_numbers(np.load(path, mmap_mode="r")[row].reshape(shape[1:]))

    return [partial(read, row) for row in range(shape[0])]


def dumped_frames(path: Path, modality: Modality) -> tuple[list[Picture], bool]:
    """The whole frames of a file that holds many, and whether it is cut short."""
    layout = _COLOR if modality == "rgb" else _map_layout(path)
    header = prefix = promised = 0
    if export := _export_header(path):
        layout, header, prefix = _MAP, _EXPORT_HEADER.size, _EXPORT_INDEX_BYTES
        promised, size = export
        if size != KINECT_V2_DEPTH:
            raise UserError(
                f"{path} says that its frames are {size[0]}x{size[1]}, and a Kinect v2's are "
                "512x424. Export it again, or save the frames as PNG or .npy files."
            )
    stride = prefix + layout.itemsize
    count, rest = divmod(path.stat().st_size - header, stride)
    if count == 0:
        raise _wrong_size(path, layout)
    offsets = range(header + prefix, header + count * stride, stride)
    return [partial(_read, path, layout, start) for start in offsets], rest > 0 or count < promised
