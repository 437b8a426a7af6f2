"""Pictures that were saved as NumPy or MATLAB arrays."""

from collections.abc import Iterator
from functools import partial
from math import prod
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from rgbd_face.files.limits import check_size
from rgbd_face.files.matlab import Variable, variables

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
# PyKinect2 and the SDKs' buffers are flat. Their length tells a Kinect's picture.
_KINECT_SHAPES = [(424, 512), (480, 640), (240, 320), (576, 640), (1080, 1920), (1080, 1920, 4)]
_BY_LENGTH = {prod(shape): shape for shape in _KINECT_SHAPES}


def _numbers_only(dtype: np.dtype, name: str) -> None:
    if dtype.kind not in "uif":
        raise ValueError(f"{name} holds {dtype}, and not real numbers")


def _unpack(path: Path, member: str, dtype: np.dtype) -> np.ndarray:
    _numbers_only(dtype, member.removesuffix(".npy"))
    with ZipFile(path) as archive, archive.open(member) as file:
        return npy.read_array(file)


def npz_variables(path: Path) -> Iterator[Variable]:
    """Each array of a .npz file, known by its header alone until it is read."""
    with ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                is_first = npy.read_magic(file) == (1, 0)
                header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
                shape, _, dtype = header(file)
            yield Variable(
                member.removesuffix(".npy"), shape, partial(_unpack, path, member, dtype)
            )


def stored_arrays(path: Path) -> list[Variable]:
    """The arrays of a file with one of `ARRAY_SUFFIXES`. None is read yet."""
    if path.suffix.lower() == ".npy":
        values = npy.open_memmap(path, mode="r")
        _numbers_only(values.dtype, "it")
        return [Variable("", values.shape, lambda: values)]
    return list(npz_variables(path) if path.suffix.lower() == ".npz" else variables(path))


def picture_shape(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """(H, W) for a map or (H, W, 3 or 4) for colour, if an array of `shape` can be a picture."""
    sides = tuple(side for side in shape if side != 1)
    if len(sides) == 1:
        return _BY_LENGTH.get(sides[0])
    return sides if len(sides) == 2 or sides[2:] in ((3,), (4,)) else None


def stack_shape(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """(N, H, W), if an array of `shape` holds the maps of a whole recording."""
    if len(shape) == 2 and len(frame := _BY_LENGTH.get(shape[1], ())) == 2:
        return shape[0], *frame
    return shape if len(shape) == 3 and shape[2] > 4 else None


def read_array(path: Path, color: bool = False) -> np.ndarray:
    """A file's one (H, W) map, or with `color` its one (H, W, 3) RGB picture."""
    stored = stored_arrays(path)
    fitting = {
        array.name: (array, shape)
        for array in stored
        if len(shape := picture_shape(array.shape) or ()) == 2 + color
    }
    if not fitting and len(stored) == 1:
        raise ValueError(
            f"its shape is {stored[0].shape}, which is no {'picture' if color else 'map'}'s"
        )
    names = [name for name in fitting if "depth" in name.lower()] or list(fitting)
    if len(names) != 1:
        raise ValueError(f"it must hold one 2D array of numbers, and holds {names or 'none'}")
    array, shape = fitting[names[0]]
    check_size(shape[1], shape[0], path)
    values = array.read().reshape(shape)
    if not color:
        return values
    if values.dtype != np.uint8 or (shape[2] == 3 and path.suffix.lower() != ".mat"):
        raise ValueError("an array does not say if it is RGB or BGR. Save colour as PNG or JPEG")
    return values if shape[2] == 3 else values[..., 2::-1]  # A Kinect's four channels are BGRA.
