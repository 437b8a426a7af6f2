"""The numeric arrays of a MATLAB file. SciPy's reader crashes the process on a damaged one."""

import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

_BYTE_ORDERS = {b"\0\1IM": "<", b"\1\0MI": ">"}
_COMPRESSED, _COMPLEX_OR_LOGICAL = 15, 0xA00
# An array has a class, and its values may be stored in any type that holds them.
_CLASSES = dict(enumerate(("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=6))
_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_TYPES |= {12: "i8", 13: "u8"}
# Holds an array's flags, shape and name, and the tag of its values.
_HEADER_BYTES = 1024


class Variable(NamedTuple):
    name: str
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]


def _elements(data: bytes, order: str) -> Iterator[tuple[int, int, int]]:
    """The type, start and length of each element."""
    at = 0
    while True:
        kind, length = struct.unpack_from(order + "II", data, at)
        if kind >> 16:  # Up to four bytes share their tag's eight.
            yield kind & 0xFFFF, at + 4, kind >> 16
            at += 8
        else:
            yield kind, at + 8, length
            at += 8 + length + -length % 8


def _content(path: Path, start: int, is_compressed: bool, length: int) -> bytes:
    """A variable's first `length` bytes. No more than that is ever unpacked."""
    with path.open("rb") as file:
        file.seek(start)
        if not is_compressed:
            return file.read(length)
        packed = file.read(2 * length + _HEADER_BYTES)
    return zlib.decompressobj().decompress(packed, length + 8)[8:]


def _variable(content: Callable[[int], bytes], order: str) -> Variable | None:
    header = content(_HEADER_BYTES)
    elements = _elements(header, order)
    (flags,) = struct.unpack_from(order + "I", header, next(elements)[1])
    if flags & 0xFF not in _CLASSES or flags & _COMPLEX_OR_LOGICAL:
        return None
    _, at, length = next(elements)
    shape = struct.unpack_from(f"{order}{length // 4}i", header, at)
    _, at, length = next(elements)
    name = header[at : at + length].decode("latin-1")
    kind, at, length = next(elements)
    if kind not in _TYPES or length != prod(shape) * np.dtype(_TYPES[kind]).itemsize:
        raise ValueError(f"its array {name!r} is damaged")

    def read() -> np.ndarray:
        # The stream's checksum lies after the padding, and is checked only if it is reached.
        values = np.frombuffer(content(at + length + 8), order + _TYPES[kind], prod(shape), at)
        return values.astype(_CLASSES[flags & 0xFF], copy=False).reshape(shape, order="F")

    return Variable(name, shape, read)


def variables(path: Path) -> Iterator[Variable]:
    """Each array of real numbers, known by its header alone until it is read."""
    with path.open("rb") as file:
        order = _BYTE_ORDERS.get(file.read(128)[124:])
        if order is None:
            raise ValueError("it is not in MATLAB's format 5 to 7. Save it with the option -v7")
        while len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(order + "II", tag)
            start = file.tell()
            if variable := _variable(partial(_content, path, start, kind == _COMPRESSED), order):
                yield variable
            file.seek(start + length)
