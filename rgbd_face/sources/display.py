"""What a player does to a video's frames: deinterlacing, square pixels, turns and flips."""

import struct
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Self

from torch import Tensor
from torch.nn.functional import interpolate, pad

from rgbd_face.files.limits import check_size
from rgbd_face.sources.calibration import Size, same_shape

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer


class Deinterlacer:
    """FFmpeg's yadif, for frames that are marked as interlaced. It holds one frame back."""

    def __init__(self) -> None:
        self._graph: Any = None
        self._form: tuple[int, int, str] | None = None
        self._stamps: deque[int | None] = deque()

    def __call__(self, frame: "VideoFrame | None") -> Iterator[tuple[int | None, "VideoFrame"]]:
        """The frames that are ready, with their time stamps. None ends the stream."""
        from av.filter import Graph

        form = (frame.width, frame.height, frame.format.name) if frame else None
        if self._graph and form != self._form:
            yield from self._pass(None)
            self._graph = None
        if frame and frame.interlaced_frame and not self._graph:
            self._graph, self._form = Graph(), form
            source = self._graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
            )
            steps = self._graph.add("yadif", deint="interlaced"), self._graph.add("buffersink")
            self._graph.link_nodes(source, *steps).configure()
        if frame and self._graph:
            self._stamps.append(frame.pts)
            yield from self._pass(frame)
        elif frame:
            yield frame.pts, frame

    def _pass(self, frame: "VideoFrame | None") -> Iterator[tuple[int | None, "VideoFrame"]]:
        self._graph.push(frame)
        with suppress(BlockingIOError, EOFError):
            while self._stamps:
                done = self._graph.pull()
                yield self._stamps.popleft(), done


@dataclass(frozen=True)
class Display:
    """How a player shows a track: its first frame's size with square pixels, turned and flipped."""

    stored: Size
    size: Size
    transposed: bool = False
    flips: tuple[int, ...] = ()

    @classmethod
    def of(cls, container: "InputContainer") -> Self:
        import av

        stream, first = container.streams.video[0], None
        with suppress(av.FFmpegError):
            first = next(container.decode(stream), None)
        width, height = (first or stream).width, (first or stream).height
        aspect = stream.sample_aspect_ratio or 1
        size = max(1, round(width * (aspect if 1 / 4 <= aspect <= 4 else 1))), height
        check_size(*size, container.name)
        # Phones store the sensor's rows, and a matrix that says how the phone was held.
        matrix = first and first.side_data.get("DISPLAYMATRIX")
        if not matrix:
            return cls((width, height), size)
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        transposed = abs(b) > abs(a)
        signs = (b, c) if transposed else (d, a)
        flips = tuple(axis for axis, sign in enumerate(signs, 1) if sign < 0)
        return cls((width, height), size, transposed, flips)

    def stretch(self, stored: Size) -> tuple[float, float]:
        """How much wider and higher a frame is shown. One of another size is fitted in whole."""
        across, down = (shown / side for shown, side in zip(self.size, stored, strict=True))
        if not (same_shape(stored, self.stored) or same_shape(stored, self.size)):
            across = down = min(across, down)
        return (down, across) if self.transposed else (across, down)

    def show(self, rgb: Tensor) -> Tensor:
        stored = rgb.shape[2], rgb.shape[1]
        across, down = self.stretch(stored)
        rgb = rgb.mT if self.transposed else rgb
        rgb = rgb.flip(self.flips) if self.flips else rgb
        if stored == self.size:
            return rgb
        size = max(1, round(rgb.shape[1] * down)), max(1, round(rgb.shape[2] * across))
        rgb = interpolate(rgb[None], size, mode="bicubic", antialias=True)[0]
        width, height = self.size[:: -1 if self.transposed else 1]
        return pad(rgb, (0, width - size[1], 0, height - size[0]))
