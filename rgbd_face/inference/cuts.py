"""Cuts in the film, which can put a stranger exactly where somebody was.

Motion sees nothing then. But pixels, colours or features leap, where the steps nearby are small.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter, median_filter

from rgbd_face.detection.association import MOMENT, colour_distance, light_changed
from rgbd_face.inference.face_space import unit

Numbers = np.ndarray | float

# The least step that is a leap, and how many times the steps nearby it must be.
_PIXELS, _COLOURS = (0.08, 8), (0.6, 4.5)
# Two such pairs for features, with the least step in standard deviations short of a stranger's.
_FEATURES = ((2.5, 3.5), (1.0, 2.2))
# Colours leap only where they are this steady, and features only between faces of this weight.
_STEADY, _CLEAR = 0.25, 0.25
_NEIGHBOURS = np.array([1, 1, 1, 0, 1, 1, 1])


@dataclass(frozen=True, eq=False)
class Observations:
    """What linking needs of a recording's K faces, in order of frame.

    frame, track: (K,), the second from the `Tracker`.
    sightings: (K,) of `SIGHTING`.
    change: (K,) 1 less the correlation of a face's pixels with the last on its track.
    described: (N,) rising rows of the faces that have `features` (N, D), and `weights` (N,).
    """

    frame: np.ndarray
    track: np.ndarray
    sightings: np.ndarray
    change: np.ndarray
    described: np.ndarray
    features: np.ndarray
    weights: np.ndarray

    def turning_points(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Of the faces on a track after each of `before`, up to `after`, the most changed."""
        spans = [slice(a + 1, b + 1) for a, b in zip(before, after, strict=True)]
        own = (np.where(self.track[s] == self.track[s][-1], self.change[s], -1) for s in spans)
        return before + 1 + np.array([change.argmax() for change in own], int)


def pixels_leap(change: Numbers, nearby: Numbers) -> np.ndarray:
    return _leaps(change, nearby, *_PIXELS)


def find_cuts(seen: Observations, impostors: tuple[float, float] | None) -> np.ndarray:
    """(K,) whether each face is the first of its track after a cut."""
    order, cut = np.argsort(seen.track, kind="stable"), np.zeros(len(seen.track), bool)
    change = seen.change[order]
    nearby = maximum_filter(change, footprint=_NEIGHBOURS[1:-1], mode="constant")
    cut[order] = pixels_leap(change, nearby)

    colours = seen.sightings["colours"][order]
    steps = colour_distance(colours[:-1], colours[1:], MOMENT, unseen=0)
    leaps = _leaps(steps, _usual(steps), *_COLOURS) & (_usual(steps) < _STEADY)
    leaps &= ~light_changed(colours[:-1], colours[1:]) & (np.diff(seen.track[order]) == 0)
    cut[order[1:]] |= leaps

    if impostors is not None and len(seen.described) > 1:
        own = np.argsort(seen.track[seen.described], kind="stable")
        features, rows = unit(seen.features)[own], seen.described[own]
        steps = 1 - np.einsum("nd,nd->n", features[:-1], features[1:])
        short, times = np.array(_FEATURES).T[..., None]
        leaps = _leaps(steps, _usual(steps), 1 - impostors[0] - short * impostors[1], times).any(0)
        leaps &= np.minimum(seen.weights[own][:-1], seen.weights[own][1:]) >= _CLEAR
        leaps &= np.diff(seen.track[rows]) == 0
        cut[seen.turning_points(rows[:-1][leaps], rows[1:][leaps])] = True
    return cut


def _usual(steps: np.ndarray) -> np.ndarray:
    return np.asarray(median_filter(steps, footprint=_NEIGHBOURS, mode="constant"))


def _leaps(steps: Numbers, nearby: Numbers, least: Numbers, times: Numbers) -> np.ndarray:
    return np.asarray(steps > np.maximum(least, times * nearby))
