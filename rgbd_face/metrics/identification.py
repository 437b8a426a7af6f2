"""Closed-set identification: ranks, the CMC curve, and intervals."""

import torch
from torch import Tensor

_RESAMPLES, _SCORES_AT_ONCE = 2000, 2**22


def true_ranks(scores: Tensor, truth: Tensor) -> Tensor:
    """(P, S) scores and (P,) true columns -> (P,) ranks from 1. Ties count against the truth.

    >>> true_ranks(torch.tensor([[0.9, 0.1], [0.5, 0.5]]), torch.tensor([0, 1])).tolist()
    [1, 2]
    """
    step = _SCORES_AT_ONCE // scores.shape[1] + 1
    parts = zip(scores.split(step), scores.gather(1, truth[:, None]).split(step), strict=True)
    return scores.shape[1] - torch.cat([(part < own).sum(1) for part, own in parts])


def cmc(ranks: Tensor, subjects: int) -> Tensor:
    """(subjects,) share of probes at each rank or better: the cumulative match characteristic.

    >>> cmc(torch.tensor([1, 1, 3, 1]), 3).tolist()
    [0.75, 0.75, 1.0]
    """
    return torch.bincount(ranks - 1, minlength=subjects).cumsum(0).double() / len(ranks)


def resampling_weights(people: int) -> Tensor:
    """(resamples, people) float64: how often each person is drawn. Always the same draws."""
    drawn = torch.randint(people, (_RESAMPLES, people), generator=torch.Generator().manual_seed(0))
    weights = torch.zeros(drawn.shape, dtype=torch.float64)
    return weights.scatter_add_(1, drawn, weights.new_ones(1).expand_as(drawn))


def interval(resampled: Tensor) -> tuple[float, float]:
    """The middle 95% of a figure's resampled values."""
    low, high = resampled.quantile(resampled.new_tensor([0.025, 0.975])).tolist()
    return low, high


def subject_interval(values: Tensor, subjects: Tensor) -> tuple[float, float]:
    """95% interval of the mean of (P,) `values`, by resampling the (P,) `subjects`.

    One person's probes are far from independent, so resampling probes would be too sure.
    """
    groups = subjects.cpu().unique(return_inverse=True)[1]
    totals, counts = torch.bincount(groups, values.cpu().double()), torch.bincount(groups).double()
    weights = resampling_weights(len(counts))
    return interval(weights @ totals / (weights @ counts))
