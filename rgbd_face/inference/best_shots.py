"""Best-shot selection: which faces are described as they go by, and which stand for a track."""

from typing import NamedTuple

import numpy as np

from rgbd_face.inference.cuts import pixels_leap
from rgbd_face.inference.linking import SURE_LINK

# Seconds between the samples of a steady track: until it has enough shots, and afterwards.
_SLOT, _LONG_SLOT = 0.2, 1.0
# A face is sampled sooner if it correlates less than this with the last, or is so much better.
_SAME_VIEW, _BETTER = 0.85, 1.25
# A shot with less than this share of the quality of its track's best would only add noise.
_WORST_SHARE = 0.2
# Each shot of a tracklet counts this much less than the last, so that other light gets a turn.
_REPETITION = 0.93


class _Sample(NamedTuple):
    thumbnail: np.ndarray
    time: float
    quality: float
    usable: int


class Sampler:
    """Takes few faces of a steady track, and every face that is new, doubtful or has changed."""

    def __init__(self, shots: int) -> None:
        self._shots = shots
        self._previous: dict[int, tuple[np.ndarray, float]] = {}
        self._samples: dict[int, _Sample] = {}

    def offer(
        self, track: int, sighting: np.void, thumbnail: np.ndarray, quality: float, telling: bool
    ) -> tuple[bool, float]:
        """Whether to sample a face, and 1 less its correlation with the one before."""
        previous, changed = self._previous.get(track, (thumbnail, 0.0))
        change = 1 - float(thumbnail @ previous)
        self._previous[track] = thumbnail, change
        if sighting["link"] < SURE_LINK or pixels_leap(change, changed):
            self._samples.pop(track, None)  # A tracklet may begin here, and needs its own shots.
        last = self._samples.get(track)
        wanted = telling and (
            last is None
            or thumbnail @ last.thumbnail < _SAME_VIEW
            or quality > _BETTER * last.quality
            or abs(sighting["time"] - last.time) + 1e-3
            >= (_SLOT if last.usable < self._shots else _LONG_SLOT)
        )
        if wanted:
            usable = (last.usable if last else 0) + (quality > 0)
            self._samples[track] = _Sample(thumbnail, sighting["time"], quality, usable)
        return bool(wanted), change

    def keep_only(self, live: frozenset[int]) -> None:
        for track in self._previous.keys() - live:
            del self._previous[track]
            self._samples.pop(track, None)


def best_shots(
    track: np.ndarray, tracklet: np.ndarray, quality: np.ndarray, count: int
) -> np.ndarray:
    """The positions of each track's best `count` of (N,) samples, by track and best first."""

    def rank(group: np.ndarray, value: np.ndarray) -> np.ndarray:
        order = np.lexsort([-value, group])
        return (np.arange(len(order)) - np.searchsorted(group[order], group[order]))[
            order.argsort()
        ]

    best = np.zeros(track.max(initial=-1) + 1)
    np.maximum.at(best, track, quality)
    good = (quality > 0) & (quality >= _WORST_SHARE * best[track])
    chosen = good & (rank(track, good * quality * _REPETITION ** rank(tracklet, quality)) < count)
    order = np.lexsort([-quality, track])
    return np.asarray(order[chosen[order]])
