"""A metric for the faces of one recording, learnt from that recording.

Small, blurred faces from one camera resemble each other more than any prior says. But a tracklet
shows how one person varies, and tracklets seen together show how people differ. After centring and
WCCN (Hatch, Kajarekar and Stolcke 2006), strangers' cosines lie round 0 for every descriptor.
"""

import numpy as np
from scipy.sparse import csr_array

# The cosine of two endless tracks of one person, at best.
_BEST_GENUINE = 0.85
# The weight of faces at which a pool is half as reliable as an endless one.
_HALF_RELIABLE = 5.0
# The weight towards which one tracklet's saturates, since its faces share their light and pose.
_MOST_WEIGHT = 12.0
# The standard deviation of the cosine about its mean, for one person or for two.
_SPREAD = 0.15
# Strangers before one camera are more alike than usual, by the first of these in standard
# deviations, and by the second less where faces are clear.
_ALIKE, _CLEAR = 3.0, 1.5
# Runs of this many faces are close in time, so separate tracklets agree only this share as well.
_RUN, _DISCOUNT = 6, 0.6
# How many faces, pairs of tracklets or pairs of runs a prior is worth.
_PRIOR_FACES, _PRIOR_PAIRS, _PRIOR_RUNS = 100, 2, 0.5


def unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=1e-12))


def sum_by(group: np.ndarray, count: int, rows: np.ndarray) -> np.ndarray:
    """(count, ...) sums of the (N, ...) rows of each group."""
    members = csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (count, len(group)))
    flat = rows.reshape(len(rows), np.prod(rows.shape[1:], dtype=int))
    return np.asarray(members @ flat).reshape(count, *rows.shape[1:])


def saturation(weight: np.ndarray) -> np.ndarray:
    """The share of a tracklet's total `weight` that counts."""
    return np.asarray(1 / (1 + weight / _MOST_WEIGHT))


class FaceSpace:
    """Turns features into vectors whose sum stands for a set of faces.

    Args:
        features: (N, D), by tracklet and then in order of time.
        weights: (N,) from 0 to 1, how much each face says about who it is.
        tracklet: (N,) from 0 to below `count`.
        strangers: (P, 2) tracklets that are of different people.
        impostors: the mean and standard deviation of the plain cosine between strangers, if known.
        person: (count,) the same for tracklets that are taken for one person. None while a tracklet
            may hold two, whose difference whitening would remove.

    strength: the cosine that endless tracks of one person would have; 0 if features say nothing.
    """

    def __init__(
        self,
        features: np.ndarray,
        weights: np.ndarray,
        tracklet: np.ndarray,
        count: int,
        strangers: np.ndarray,
        impostors: tuple[float, float] | None,
        person: np.ndarray | None,
    ) -> None:
        totals = sum_by(tracklet, count, weights)
        self._centre = np.average(features, 0, weights * saturation(totals)[tracklet])
        centred, self._whitening = features - self._centre, np.eye(features.shape[1])
        if person is not None:
            self._whitening = _wccn(centred, person[tracklet], count)
        whitened = centred @ self._whitening
        means = sum_by(tracklet, count, whitened * weights[:, None]) / (totals[:, None] + 1e-9)

        # Centring takes out of a few people much of who they are. One constant feature puts that
        # back: just so much that strangers' products are 0 on average.
        first, second = strangers.T
        trust = (totals[first] * totals[second] / _HALF_RELIABLE**2).clip(max=1)
        lost, evidence = -trust @ (means[first] * means[second]).sum(1), trust.sum()
        if impostors is not None:
            clarity = np.average(weights, weights=weights)
            usual = impostors[0] + impostors[1] * (_ALIKE - _CLEAR * clarity)
            gain = (np.sum(whitened**2) + 1e-9) / (np.sum(centred**2) + 1e-9)
            lost += _PRIOR_PAIRS * gain * (self._centre @ self._centre - usual)
            evidence += _PRIOR_PAIRS
        self._constant = np.sqrt(max(lost, 0) / max(evidence, 1e-9))
        vectors = self.vectors(features, weights)
        self.strength = _strength(vectors, weights, tracklet, count) if evidence else 0.0

    def vectors(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(N, D + 1), each as long as its weight."""
        constant = np.full((len(features), 1), self._constant)
        whitened = (features - self._centre) @ self._whitening
        return np.asarray(unit(np.hstack([whitened, constant])) * weights[:, None])

    def evidence(self, cosine: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The log likelihood ratio that two sets of faces of these weights show one person."""
        genuine = self.strength * _reliability(first) * _reliability(second)
        return np.asarray(genuine * (cosine - genuine / 2) / _SPREAD**2)


def _reliability(weight: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(weight / (weight + _HALF_RELIABLE)))


def _strength(vectors: np.ndarray, weights: np.ndarray, tracklet: np.ndarray, count: int) -> float:
    """From how well each run of a tracklet's faces agrees with the next."""
    sizes = np.bincount(tracklet, minlength=count)
    rank = np.arange(len(tracklet)) - (sizes.cumsum() - sizes)[tracklet]
    begins = rank % ((sizes + 1) // 2).clip(1, _RUN)[tracklet] == 0
    run, goes_on = begins.cumsum() - 1, rank[begins][1:] > 0
    sums, weights = (sum_by(run, begins.sum(), rows) for rows in (vectors, weights))
    cosines = (unit(sums[:-1]) * unit(sums[1:])).sum(1)
    expected = _reliability(weights[:-1]) * _reliability(weights[1:]) * goes_on
    fitted = _DISCOUNT * (cosines @ expected + _PRIOR_RUNS) / (expected @ expected + _PRIOR_RUNS)
    return float(np.clip(fitted, 0, _BEST_GENUINE))


def _wccn(centred: np.ndarray, person: np.ndarray, count: int) -> np.ndarray:
    """(D, D) that damps the directions in which one person's faces vary."""
    sizes = np.bincount(person, minlength=count).clip(min=1)[:, None]
    residuals = centred - (sum_by(person, count, centred) / sizes)[person]
    variances, directions = np.linalg.eigh(residuals.T @ residuals / (len(centred) + _PRIOR_FACES))
    floor = max(np.mean(centred**2), 1e-12)
    return np.asarray(directions / np.sqrt(1 + variances.clip(min=0) / floor))
