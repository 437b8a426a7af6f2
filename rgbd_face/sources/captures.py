"""What every reader yields, and how separate streams become captures."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from torch import Tensor

from rgbd_face.sources.calibration import Size, read_calibration
from rgbd_face.sources.settings import SourceSettings
from rgbd_face.structures.faces import Modality

# Reads one picture when called: colour as (3, H, W) uint8 or as a JPEG's bytes, and depth or
# infrared as (1, H, W) in the file's own units.
Picture = Callable[[], Tensor | bytes]

DEFAULT_FPS = 30.0
# Half a period at the slowest Kinect mode. Pictures further apart in seconds are never a pair.
MAX_SKEW = 0.1


class Shot(NamedTuple):
    """One picture of one stream, at a time in seconds."""

    time: float
    modality: Modality
    picture: Picture


@dataclass
class Capture:
    """The pictures of one moment, not yet decoded. `index` counts moments from 0."""

    index: int
    time: float
    pictures: dict[Modality, Picture]


class Reader(ABC):
    """One kind of recording. Its constructor sets what it knows of the following.

    settings: the user's, over whatever the recording says of itself.
    modalities: the streams that it has, of those asked for.
    modes: the makers' names for the streams' formats.
    origins: the files or topics that each stream comes from.
    length: how many frames it has, if skipping them costs nothing.
    tolerance: how far apart in seconds two pictures of one moment can be.
    timed: whether times come from the camera's clock, so that a gap is a dropped frame.
    fps_assumed: whether nothing says how far apart in time its frames are.
    still: whether it is one photograph.
    stretch: how many times as wide and high as the file's own the pictures were made, for a frame
        number, or for None in general.
    tum_style: whether it is laid out as TUM's recordings are, whose depth is not millimetres.
    """

    modalities: tuple[Modality, ...]
    length: int | None = None
    live = False
    tolerance = 0.5 / DEFAULT_FPS
    timed = False
    fps_assumed = False
    still = False
    tum_style = False
    pairing_remedy = "Read one stream alone, with modalities=[rgb] or modalities=[depth]."

    def __init__(self, location: object, settings: SourceSettings) -> None:
        self.location = location
        self.settings = settings
        self.modes: dict[str, str | None] = {}
        self.stretch: dict[int | None, tuple[float, float]] = {None: (1, 1)}
        self.origins: dict[Modality, str] = {}
        self.warnings: list[str] = []

    @abstractmethod
    def shots(self) -> Generator[Shot, None, None]:
        """Every picture from the start, in time order."""

    def calibration(self, color: Size | None, depth: Size | None) -> dict[str, Any]:
        """The maker's calibration for pictures of these sizes, as keys of camera.yaml."""
        path = self.settings.calibration
        return read_calibration(path, color, depth) if path else {}

    def is_transposed(self, modality: Modality, sizes: Mapping[Modality, Size]) -> bool:
        """Whether a stream's rows are stored as columns, given each stream's stored size."""
        return False

    def upward(self) -> tuple[float, float] | None:
        """Which way is up in the pictures, as x and y in units of gravity, if an IMU says."""
        return None

    def assume(self, **keys: Any) -> None:
        """Set the keys that the user left out."""
        self.settings = self.settings.over(SourceSettings.parse(keys, self.location))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


def in_time_order(shots: Iterable[Shot], lag: float) -> Iterator[Shot]:
    """Sort shots that were written up to `lag` seconds late, holding at most 100 of them."""
    waiting: list[tuple[float, int, Shot]] = []
    for position, shot in enumerate(shots):
        heapq.heappush(waiting, (shot.time, position, shot))
        while waiting[0][0] < shot.time - lag or len(waiting) > 100:
            yield heapq.heappop(waiting)[2]
    yield from (shot for _, _, shot in sorted(waiting))


def pair(
    shots: Iterable[Shot], streams: Collection[Modality], tolerance: float
) -> Iterator[Capture]:
    """Group the shots of `streams` that lie within `tolerance` seconds, counted from the first.

    A capture is passed on as soon as it is full, so a live one does not wait for the next.
    """
    capture, start, indices = None, None, count()
    for time, modality, picture in (shot for shot in shots if shot.modality in streams):
        start = time if start is None else start
        if capture and (
            modality in capture.pictures or abs(time - start - capture.time) >= tolerance
        ):
            yield capture
            capture = None
        capture = capture or Capture(next(indices), time - start, {})
        capture.pictures[modality] = picture
        if len(capture.pictures) == len(streams):
            yield capture
            capture = None
    if capture:
        yield capture
