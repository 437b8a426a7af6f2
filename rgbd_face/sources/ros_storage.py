"""Opening a ROS bag and reading its messages, within a limit on what is unpacked."""

import bz2
import io
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

from rgbd_face.errors import UserError
from rgbd_face.extras import missing_extra
from rgbd_face.files.limits import MAX_CHUNK_BYTES

BAG_SUFFIXES = (".bag", ".mcap", ".db3")
# RealSense Viewer's pictures. Newer ones end in a float that their definition does not declare.
VIEWER_PICTURES, _DEPTH_UNITS = "/image/data", struct.Struct("<f")
# A bag that was compressed as one file may unpack to this many times its size.
_MAX_RATIO = 100


class Message(NamedTuple):
    """written: seconds, by the recorder's clock. depth_units: metres, or 0 if it does not say."""

    topic: str
    written: float
    content: Any
    depth_units: float = 0

    @property
    def stamp(self) -> float:
        """Seconds, by the driver's clock."""
        stamp = self.content.header.stamp
        return float(stamp.sec + stamp.nanosec / 1e9 or self.written)


class _OverLimit(BaseException):
    """Not an `Exception`, which rosbags would report as damage."""


def _unpack(opener: Callable[[BinaryIO], Any], packed: bytes, _stated_size: int = 0) -> bytes:
    pieces, size = [], 0
    with opener(io.BytesIO(packed)) as file:
        while piece := file.read(1 << 22):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_CHUNK_BYTES:
                raise _OverLimit(
                    f"a compressed chunk is over the limit of {MAX_CHUNK_BYTES:,} bytes"
                )
    return b"".join(pieces)


@contextmanager
def _unpacking(opener: Callable[[BinaryIO], Any], packed: BinaryIO, _mode: str) -> Iterator[Any]:
    """A whole compressed file, which rosbags copies to disk."""

    def read(size: int) -> bytes:
        if file.tell() > max(MAX_CHUNK_BYTES, _MAX_RATIO * packed.tell()):
            raise _OverLimit(f"it unpacks to over the limit of {_MAX_RATIO} times its size")
        return bytes(file.read(size))

    with opener(packed) as file:
        yield SimpleNamespace(read=read)


@cache
def _limit_unpacking() -> None:
    """rosbags unpacks whatever a chunk holds, and has no setting for it."""
    lz4, ros1, ros2, mcap = map(
        import_module,
        [
            "lz4.frame",
            *(
                f"rosbags.{name}"
                for name in ("rosbag1.reader", "rosbag2.reader", "rosbag2.storage_mcap")
            ),
        ],
    )
    zstd = ros2.zstd.open
    ros1.decompressors.update(bz2=partial(_unpack, bz2.open), lz4=partial(_unpack, lz4.open))
    mcap.DECOMPRESSORS.update(zstd=partial(_unpack, zstd), lz4=partial(_unpack, lz4.open))
    vars(ros2)["zstd"] = SimpleNamespace(
        decompress=partial(_unpack, zstd), open=partial(_unpacking, zstd)
    )


@contextmanager
def open_bag(path: Path) -> Iterator[Any]:
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise missing_extra("ros", f"{path} is a ROS bag, which") from None
    _limit_unpacking()
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            yield bag
    except UserError:
        raise
    except _OverLimit as error:
        raise UserError(
            f"{path}: {error}. Save it uncompressed, as `rosbag decompress` does."
        ) from None
    except Exception as error:  # Each storage and compression library raises its own types.
        raise UserError(
            f"{path} cannot be read as a ROS bag ({error!r:.300}). A ROS 1 bag ends in lower-case "
            ".bag, and if it is cut short, `rosbag reindex` repairs it."
        ) from error


def messages(bag: Any, topics: Collection[str]) -> Iterator[Message]:
    from rosbags.highlevel import AnyReaderError

    connections = [c for c in bag.connections if c.topic in topics]
    for connection, written, data in bag.messages(connections) if connections else ():
        try:
            content, units = bag.deserialize(data, connection.msgtype), 0.0
        except AnyReaderError:
            if not connection.topic.endswith(VIEWER_PICTURES):
                raise
            content = bag.deserialize(data[: -_DEPTH_UNITS.size], connection.msgtype)
            (units,) = _DEPTH_UNITS.unpack(data[-_DEPTH_UNITS.size :])
        yield Message(connection.topic, written / 1e9, content, units)
