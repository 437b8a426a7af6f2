"""Kinect v2 frames written as bare bytes: raw dumps, and the depth files of KinectXEFTools."""

import struct
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.sources.calibration import KINECT_V2_COLOR, KINECT_V2_DEPTH
from rgbd_face.sources.captures import Picture, from_numbers
from rgbd_face.structures.faces import Modality

DUMP_SUFFIXES = (".raw", ".bin", ".dat")
_COLOR = np.dtype(("u1", (*KINECT_V2_COLOR[::-1], 4)))
_MAP = np.dtype(("<u2", KINECT_V2_DEPTH[::-1]))
_FLOAT_MAP = np.dtype(("<f4", KINECT_V2_DEPTH[::-1]))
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
    layouts = [_COLOR] if modality == "rgb" else [_MAP, _FLOAT_MAP]
    for layout in layouts:
        if path.stat().st_size == layout.itemsize:
            return _read(path, layout)
    raise _wrong_size(path, layouts[0])


def is_export(path: Path) -> bool:
    """Whether a file starts with the header of KinectXEFTools."""
    with path.open("rb") as file:
        header = file.read(_EXPORT_HEADER.size).ljust(_EXPORT_HEADER.size)
    return _EXPORT_HEADER.unpack(header)[1:] == (*KINECT_V2_DEPTH, _MAP.itemsize)


def dumped_frames(path: Path, modality: Modality) -> tuple[list[Picture], bool]:
    """The whole frames of a file that holds many, and whether it is cut short."""
    layout = _COLOR if modality == "rgb" else _MAP
    header = prefix = promised = 0
    if is_export(path):
        header, prefix = _EXPORT_HEADER.size, _EXPORT_INDEX_BYTES
        promised = int(np.fromfile(path, "<i8", count=1)[0])
    stride = prefix + layout.itemsize
    count, rest = divmod(path.stat().st_size - header, stride)
    if count == 0:
        raise _wrong_size(path, layout)
    offsets = range(header + prefix, header + count * stride, stride)
    return [partial(_read, path, layout, start) for start in offsets], rest > 0 or count < promised
