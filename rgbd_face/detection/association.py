"""Evidence that two sightings are of one person, as log likelihood ratios.

Every model has heavy tails, since people do jump, stoop, and step from shade into sun.
"""

import numpy as np

# What is known of a face besides its features.
#   time: seconds, at a slow rate where the true one is unknown.
#   place: x/z, y/z, the distance that its size suggests, and the measured one or NaN.
#   colours: as `body_colours` gives them.
#   link: the log odds that it is the person last seen on its track; 0 for a track's first face.
SIGHTING = np.dtype(
    [("time", float), ("place", "f4", 4), ("colours", "f4", (4, 3)), ("link", "f4")]
)

# Metres across, down and away: the error of a place, and of a distance that is guessed from size.
_PLACE_ERROR, _GUESS_ERROR = np.array([0.035, 0.03, 0.05]), 0.08
# Heads move far less up and down than along the floor.
_MOBILITY = np.array([1, 0.25, 1])
# Cubic metres in which a stranger's head could have appeared instead.
_ROOM = 8.0
_DEGREES = 4
# The log odds against a measured distance being the wall's, or somebody else's.
_WRONG_DEPTH = 3.0
# Seconds for which people keep their course.
_PERSISTENCE = 1.0

# Of `body_colours`: how much they change from one moment to the next, and round a room.
MOMENT = np.array([[0.13, 0.04, 0.04], [0.1, 0.03, 0.03], [0.1, 0.03, 0.03], [0.13, 0.05, 0.05]])
SITTING = np.array([[0.35, 0.06, 0.07], [0.4, 0.06, 0.06], [0.25, 0.04, 0.04], [0.3, 0.06, 0.06]])
_LIGHT_STEP = 0.1


def displacement(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(..., 3) metres between (..., 4) places, and their (..., 3) error.

    Metres follow the size of the face, so a small print or an unknown lens changes nothing. The
    distance counts as unchanged unless it was measured both times.
    """
    distance = (before[..., 2:3] + after[..., 2:3]) / 2
    ratios = np.log(after[..., 2:] / before[..., 2:])
    guessed = np.isnan(ratios[..., 1:])
    away = np.where(guessed, ratios[..., :1], ratios[..., 1:])
    metres = np.concatenate([after[..., :2] - before[..., :2], away], axis=-1) * distance
    return metres, _PLACE_ERROR + guessed * distance * (0, 0, _GUESS_ERROR)


def motion_evidence(
    before: np.ndarray, after: np.ndarray, velocity: np.ndarray | float, speed: np.ndarray | float
) -> np.ndarray:
    """(...) for `SIGHTING`s, given a (..., 3) `velocity` that may be wrong by `speed`, in m/s."""
    gap = np.abs(after["time"] - before["time"])[..., None]
    expected = velocity * _PERSISTENCE * -np.expm1(-gap / _PERSISTENCE)
    wander = _MOBILITY * speed * gap / np.sqrt(1 + gap / _PERSISTENCE)

    def evidence(place: np.ndarray) -> np.ndarray:
        metres, error = displacement(before["place"], place)
        spread = np.hypot(error, wander)
        peak = np.log(_ROOM / spread.prod(-1)) - 1.5 * np.log(2 * np.pi)
        misses = (((metres - expected) / spread) ** 2).sum(-1)
        return np.asarray(peak - (_DEGREES + 3) / 2 * np.log1p(misses / _DEGREES))

    by_size = evidence(after["place"] * (1, 1, 1, np.nan))
    return np.asarray(np.maximum(evidence(after["place"]), by_size - _WRONG_DEPTH))


def colour_distance(
    first: np.ndarray, second: np.ndarray, scales: np.ndarray, unseen: float = 0.5
) -> np.ndarray:
    """(...) negative log likelihood of (..., 4, 3) colours. A part that is NaN adds `unseen`."""
    misses = np.log1p((((first - second) / scales) ** 2).sum(-1) / _DEGREES)
    return np.asarray(np.nan_to_num(misses, nan=unseen).sum(-1))


def light_changed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(...) whether every part of (..., 4, 3) colours became darker, or every part lighter."""
    step = second[..., 0] - first[..., 0]
    return np.asarray(~(step < _LIGHT_STEP).any(-1) | ~(step > -_LIGHT_STEP).any(-1))
