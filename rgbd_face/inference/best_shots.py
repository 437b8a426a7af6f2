"""The best views of each track, kept while its frames go by."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rgbd_face.inference.windows import Window
from rgbd_face.ops.cropping import Cropper
from rgbd_face.structures import Detections, Frames
from rgbd_face.structures.faces import Modality

# Neighbouring frames say the same, so a track keeps at most one view in this many seconds.
_SLOT = 0.2
# A view with less than this share of the quality of its track's best would only add noise.
_WORST_SHARE = 0.2
# A window's side over the crop's: room for a crop that landmarks have turned and shifted.
_SLACK = 1.6


@dataclass(frozen=True)
class Wanted:
    """The views to keep of each track.

    count: how many at most.
    margin: a window's side as a multiple of the face box.
    needs_light: whether a face in the dark is useless.
    """

    count: int
    margin: float = _SLACK
    needs_light: bool = False

    @classmethod
    def to_describe(cls, count: int, cropper: Cropper, inputs: Sequence[Modality]) -> Self:
        margin = max(_SLACK, _SLACK * cropper.scale, cropper.reach or 0)
        return cls(count, margin, needs_light="rgb" in inputs)


class _Candidate(NamedTuple):
    """A face of the present batch. Most are outdone before the batch ends, and are never cut."""

    frame: int
    quality: float
    face: int


class BestShots:
    """For each live track, its best slots of time, and the best view in each."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._tracks: dict[int, dict[int, Window]] = defaultdict(dict)

    def offer(self, frames: Frames, found: Detections, rows: np.ndarray) -> None:
        """rows: (K, ...) that begin with each face's frame, time and track, and end in quality."""
        best: dict[int, dict[int, Window | _Candidate]] = {}
        for face in np.flatnonzero(rows[:, -1]) if self._wanted.count else []:
            frame, time, track, *_, quality = rows[face].tolist()
            slots = best.setdefault(int(track), dict(self._tracks[int(track)]))
            slot = int(time / _SLOT + 1e-3)
            if slot not in slots or slots[slot].quality < quality:
                slots[slot] = _Candidate(int(frame), quality, int(face))
            if len(slots) > self._wanted.count:
                del slots[max(slots, key=lambda other: _rank(slots[other]))]
        host = found.to("cpu")
        for track, slots in best.items():
            self._tracks[track] = {
                slot: view if isinstance(view, Window) else self._cut(frames, host, view)
                for slot, view in slots.items()
            }

    def _cut(self, frames: Frames, found: Detections, view: _Candidate) -> Window:
        points = np.full((5, 2), np.nan, np.float32)
        points = points if found.landmarks is None else found.landmarks.numpy()[view.face]
        place = int(found.frame[view.face]), found.boxes.numpy()[view.face], points
        return Window.around(
            frames, *place, self._wanted.margin, frame=view.frame, quality=view.quality
        )

    def take_all_but(self, live: frozenset[int]) -> Iterator[tuple[int, list[Window]]]:
        """Each other track's views, best first."""
        for track in sorted(self._tracks.keys() - live):
            windows = sorted(self._tracks.pop(track).values(), key=_rank)
            least = _WORST_SHARE * windows[0].quality
            yield track, [window.on_one_grid() for window in windows if window.quality >= least]


def _rank(view: Window | _Candidate) -> tuple[float, int]:
    return -view.quality, view.frame
