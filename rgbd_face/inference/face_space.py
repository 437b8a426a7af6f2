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
_RUN, _DISCOUNT = 6, 0.6
# How many faces, or pairs of tracklets, a prior is worth.
_PRIOR_FACES, _PRIOR_PAIRS = 100, 2


def unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=1e-12))


def sum_by(group: np.ndarray, count: int, rows: np.ndarray) -> np.ndarray:
    """(count, ...) sums of the (N, ...) rows of each group."""
    members = csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (count, len(group)))
    flat = rows.reshape(len(rows), np.prod(rows.shape[1:], dtype=int))
    return np.asarray(members @ flat).reshape(count, *rows.shape[1:])


class FaceSpace:
    """
    Args:
        features: (N, D) unit vectors, by tracklet and then in order of time.
        weights: (N,) from 0 to 1, how much each face says about who it is.
        tracklet: (N,) from 0 to below `count`.
        together: (P, 2) tracklets that were seen at the same moment.
        impostors: the mean and standard deviation of the plain cosine between strangers, if known.
        person: (count,) the same for tracklets that are taken for one person. None while a tracklet
            may hold two, whose difference whitening would remove.

    vectors: (N, D + 1), each as long as its weight. A set of faces is the sum of its vectors.
    pools, pool_weights: those sums for each tracklet, and their weights.
    strength: the cosine that endless tracks of one person would have; 0 if features say nothing.
    """

    def __init__(
        self,
        features: np.ndarray,
        weights: np.ndarray,
        tracklet: np.ndarray,
        count: int,
        together: np.ndarray,
        impostors: tuple[float, float] | None,
        person: np.ndarray | None,
    ) -> None:
        totals = sum_by(tracklet, count, weights)
        saturation = 1 / (1 + totals / _MOST_WEIGHT)
        centre = np.average(features, axis=0, weights=weights * saturation[tracklet])
        centred, gain = features - centre, 1.0
        if person is not None:
            centred, gain = _wccn(centred, person[tracklet], count)
        means = sum_by(tracklet, count, centred * weights[:, None]) / totals[:, None].clip(min=1e-9)

        # Centring takes out of a few people much of who they are. One constant feature puts that
        # back: just so much that strangers' products are 0 on average.
        first, second = together.T
        trust = (totals[first] * totals[second]).clip(max=_HALF_RELIABLE**2) / _HALF_RELIABLE**2
        shared, evidence = -trust @ (means[first] * means[second]).sum(1), trust.sum()
        if impostors is not None:
            usual = impostors[0] + impostors[1] * (
                _ALIKE - _CLEAR * np.average(weights, weights=weights)
            )
            shared += _PRIOR_PAIRS * gain * (centre @ centre - usual)
            evidence += _PRIOR_PAIRS
        constant = np.full((len(features), 1), np.sqrt(max(shared, 0) / max(evidence, 1e-9)))
        self.weights = weights
        self.vectors = unit(np.hstack([centred, constant])) * weights[:, None]
        self.pools = sum_by(tracklet, count, self.vectors) * saturation[:, None]
        self.pool_weights = totals * saturation
        self.strength = self._strength(tracklet, count) if evidence else 0.0

    def _strength(self, tracklet: np.ndarray, count: int) -> float:
        """From how well each run of a tracklet's faces agrees with the next."""
        sizes = np.bincount(tracklet, minlength=count)
        rank = np.arange(len(tracklet)) - (sizes.cumsum() - sizes)[tracklet]
        begins = rank % ((sizes + 1) // 2).clip(1, _RUN)[tracklet] == 0
        run, goes_on = begins.cumsum() - 1, rank[begins][1:] > 0
        sums, weights = (sum_by(run, begins.sum(), rows) for rows in (self.vectors, self.weights))
        cosines = (unit(sums[:-1]) * unit(sums[1:])).sum(1)
        expected = _reliability(weights[:-1]) * _reliability(weights[1:]) * goes_on
        # Runs are close in time, and agree better than separate tracklets do.
        fitted = _DISCOUNT * (cosines @ expected + 0.3) / (expected @ expected + 0.3)
        return float(np.clip(fitted, 0, _BEST_GENUINE))

    def evidence(self, cosine: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The log likelihood ratio that two sets of faces of these weights show one person."""
        genuine = self.strength * _reliability(first) * _reliability(second)
        return np.asarray(genuine * (cosine - genuine / 2) / _SPREAD**2)


def _reliability(weight: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(weight / (weight + _HALF_RELIABLE)))


def _wccn(centred: np.ndarray, tracklet: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Damp the directions in which a tracklet varies. Also gives the share of energy that stays."""
    sizes = np.bincount(tracklet, minlength=count).clip(min=1)[:, None]
    residuals = centred - (sum_by(tracklet, count, centred) / sizes)[tracklet]
    variances, directions = np.linalg.eigh(residuals.T @ residuals / (len(centred) + _PRIOR_FACES))
    kept = 1 / (1 + variances.clip(min=0) / max(np.mean(centred**2), 1e-12))
    whitened = centred @ (directions * np.sqrt(kept))
    return whitened, float((np.sum(whitened**2) + 1e-9) / (np.sum(centred**2) + 1e-9))
