"""Agglomerative clustering of tracks by person, with cannot-link constraints.

Tracks that share a frame are different people. They may never join, and their scores show how alike
strangers look to this very camera, which sets the threshold. Scores are on Fisher's scale (atanh of
a cosine), where those of strangers are nearly normal for every embedder.
"""

import heapq
from collections.abc import Callable

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face.ops.pca import principal_axes, spread_rows
from rgbd_face.structures.tracks import Shots

# The chance that a group joins some stranger's: where the camera's own strangers are known, and
# where they are only guessed.
_RISK, _BLIND_RISK = 0.05, 0.02
# The fewest pairs seen together that say anything, and how many pairs the prior is worth.
_FEWEST_PAIRS, _PRIOR_PAIRS = 3, 4
# How much of the camera's mean face is taken off: with few people, all of it would take them too.
_CENTRING = 0.7
# A direction with 1 / this of the variance within tracks is shrunk to 0.7 of its length.
_WCCN = 100
# A fragment has less than these shares of a group's weight, and of its mean quality. Its faces are
# too poor to score high, so it joins at so many deviations, if it leads the next group by so many.
_FRAGMENT_WEIGHT, _FRAGMENT_QUALITY = 0.15, 0.8
_FRAGMENT_SCORE, _FRAGMENT_LEAD = 1.0, 0.3
_MOST_TRACKS_SAMPLED = 300


def cluster_tracks(
    shots: Shots, together: np.ndarray, impostors: tuple[float, float] | None, seeds: np.ndarray
) -> np.ndarray:
    """Group tracks by person.

    Args:
        shots: with features, of tracks 0 to T - 1, each of which has some.
        together: (P, 2) tracks that share a frame.
        impostors: the mean and standard deviation of the cosine between different people's faces,
            if they are known.
        seeds: (T,) the group that a track is known to be in, or -1. Such groups stay apart.

    Returns:
        (T,) a label for each track's group.

    >>> features = torch.tensor([[1.0, 0, 0], [0, 1, 0], [1, 0, 0.1], [0, 1, 0.1]])
    >>> shots = Shots(torch.arange(4), torch.zeros(4), torch.ones(4), features)
    >>> labels = cluster_tracks(shots, np.array([[1, 3]]), (0.0, 0.15), np.full(4, -1))
    >>> bool(labels[0] == labels[2]), bool(labels[1] == labels[3])
    (True, False)
    """
    assert shots.features is not None
    features = normalize(shots.features)
    mean, deviation = impostors or _guess_impostors(features, shots.track)
    deviation /= 1 - mean
    is_seen = len(together) >= _FEWEST_PAIRS
    is_video = is_seen and len(shots) >= 2 * len(seeds)
    if is_video:
        features, mean = _adapted(features, shots, len(seeds)), 0.0
    groups = _Groups(features, shots, mean, together, seeds)
    # Groups score higher than their tracks, strangers' too, so the threshold is set twice.
    for _ in range(1 + is_seen):
        centre, spread = groups.strangers(deviation) if is_seen else groups.guess(deviation)
        groups.merge(centre, spread, _enough(_RISK if is_seen else _BLIND_RISK))
    if is_video:
        groups.merge(centre, spread, lambda _: _FRAGMENT_SCORE, fragments=True)
    return groups.labels


def _guess_impostors(features: Tensor, track: Tensor) -> tuple[float, float]:
    """From the less alike half of the pairs of faces in different tracks."""
    rows = spread_rows(len(features), _MOST_TRACKS_SAMPLED)
    cosines = (features[rows] @ features[rows].T)[track[rows, None] != track[rows]]
    low, median = cosines.clamp(max=0.9999).quantile(torch.tensor([0.16, 0.5])).tolist()
    return median, max(median - low, 0.1 * (1 - median))


def _enough(risk: float) -> Callable[[int], float]:
    """The deviations that the nearest of so many strangers exceeds with this chance."""
    return lambda groups: float(-ndtri(risk / groups))


def _sums(features: Tensor, shots: Shots, count: int) -> tuple[Tensor, Tensor]:
    """(T, D) each track's features summed by quality, and (T,) its quality summed."""
    weighted = features * shots.quality[:, None]
    sums = features.new_zeros(count, features.shape[1]).index_add_(0, shots.track, weighted)
    return sums, features.new_zeros(count).index_add_(0, shots.track, shots.quality)


def _adapted(features: Tensor, shots: Shots, count: int) -> Tensor:
    """Without what this camera's faces share, or what varies within a track: pose and light."""
    sums, weights = _sums(features, shots, count)
    means = sums / weights[:, None]
    axes, spread = principal_axes(features - means[shots.track])
    shares = spread.square() / spread.square().sum()
    centred = features - _CENTRING * means.mean(0)
    return normalize(centred - (centred @ axes * (1 - (1 + _WCCN * shares) ** -0.5)) @ axes.T)


class _Groups:
    """Each is kept in the row of one of its tracks, which is its label. No T x T table is made."""

    def __init__(
        self, features: Tensor, shots: Shots, mean: float, together: np.ndarray, seeds: np.ndarray
    ) -> None:
        sums, weights = _sums(features, shots, len(seeds))
        self.labels, self._shots = np.arange(len(seeds)), shots.track.bincount().numpy()
        self._weights, self._mean, self._together = weights.numpy().copy(), mean, together
        self._faces = (sums / weights[:, None]).numpy()
        self._scales = self._scale(self._faces)
        self._is_live, self._is_seed = np.ones(len(seeds), bool), seeds >= 0
        self._met: list[set[int]] = [set() for _ in seeds]
        for a, b in together.tolist():
            self._met[a].add(b)
            self._met[b].add(a)
        first: dict[int, int] = {}
        for track in np.flatnonzero(self._is_seed).tolist():
            if first.setdefault(seeds[track], track) != track:
                self._join(track, first[seeds[track]])

    def _scale(self, faces: np.ndarray) -> np.ndarray:
        """Halfway between average linkage, which splits people, and the cosine of the mean faces,
        which joins those who look alike."""
        return (((faces**2).sum(-1) - self._mean).clip(1e-4) * (1 - self._mean)) ** 0.25

    def _fisher(
        self, products: np.ndarray, a: np.ndarray | int, b: np.ndarray | slice
    ) -> np.ndarray:
        cosines = (products - self._mean) / (self._scales[a] * self._scales[b])
        return np.asarray(np.arctanh(cosines.clip(-0.99, 0.99)))

    def _scores(self, pairs: np.ndarray) -> np.ndarray:
        a, b = pairs.T
        return self._fisher(np.einsum("pd,pd->p", self._faces[a], self._faces[b]), a, b)

    def strangers(self, prior: float) -> tuple[float, float]:
        """The mean and deviation of the scores of groups that share a frame."""
        pairs = np.unique(np.sort(self.labels[self._together]), axis=0)
        pairs = pairs[spread_rows(len(pairs), _MOST_TRACKS_SAMPLED**2 // 2).numpy()]
        scores, weights = self._scores(pairs), self._weights[pairs].min(1)
        mean, count = np.average(scores, weights=weights), weights.sum() ** 2 / (weights**2).sum()
        squares = count * np.average((scores - mean) ** 2, weights=weights)
        variance = (squares + _PRIOR_PAIRS * prior**2) / (count - 1 + _PRIOR_PAIRS)
        return max(float(mean), 0), float(variance**0.5)

    def guess(self, prior: float) -> tuple[float, float]:
        """The same from the lower half of all pairs, unless even those are of one person."""
        live = np.flatnonzero(self._is_live)
        live = live[spread_rows(len(live), _MOST_TRACKS_SAMPLED).numpy()]
        pairs = live[np.column_stack(np.triu_indices(len(live), 1))]
        low, median = np.quantile(self._scores(pairs), [0.16, 0.5]) if len(pairs) else (0, 0)
        return (0, prior) if low > 3 * prior else (max(median, 0), max(median - low, prior))

    def merge(
        self,
        mean: float,
        deviation: float,
        enough: Callable[[int], float],
        fragments: bool = False,
    ) -> None:
        """Join the nearest groups first, while they score `enough(groups)` deviations.

        Args:
            fragments: join only those, each to a group that is clearly its nearest.
        """
        queue = [(-np.inf, group) for group in np.flatnonzero(self._is_live).tolist()]
        while queue:
            group = heapq.heappop(queue)[1]
            if not self._is_live[group]:
                continue
            scores = self._fisher(self._faces @ self._faces[group], group, slice(None))
            allowed = self._is_live & ~(self._is_seed & self._is_seed[group])
            if fragments:
                quality = self._weights / self._shots
                allowed &= self._weights[group] < _FRAGMENT_WEIGHT * self._weights
                allowed &= quality[group] < _FRAGMENT_QUALITY * quality
            allowed[self.labels[[group, *self._met[group]]]] = False
            scores = np.where(allowed, (scores - mean) / deviation, -np.inf)
            nearest = int(scores.argmax())
            if (best := scores[nearest]) < enough(int(self._is_live.sum())):
                continue
            if queue and best < -queue[0][0]:
                heapq.heappush(queue, (-best, group))
            elif best - np.partition(scores, -2)[-2] >= fragments * _FRAGMENT_LEAD:
                self._join(group, nearest)
                heapq.heappush(queue, (-np.inf, nearest))

    def _join(self, group: int, into: int) -> None:
        both = [group, into]
        self._faces[into] = np.average(self._faces[both], 0, self._weights[both])
        self._weights[into] += self._weights[group]
        self._shots[into] += self._shots[group]
        self._scales[into] = self._scale(self._faces[into])
        self._met[into] |= self._met[group]
        self._is_seed[into] |= self._is_seed[group]
        self._is_live[group], self.labels[self.labels == group] = False, into
