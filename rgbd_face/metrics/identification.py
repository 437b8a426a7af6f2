"""Closed-set identification: ranks, the CMC curve, and intervals."""

import torch
from torch import Tensor

_RESAMPLES = 2000


def true_ranks(scores: Tensor, truth: Tensor) -> Tensor:
    """(P, S) scores and (P,) true columns -> (P,) ranks from 1. Ties count against the truth."""
    return scores.shape[1] - (scores < scores.gather(1, truth[:, None])).sum(1)


def cmc(ranks: Tensor, subjects: int) -> Tensor:
    """(subjects,) share of probes at each rank or better."""
    return torch.bincount(ranks - 1, minlength=subjects).cumsum(0).double() / len(ranks)


def resampling_weights(people: int) -> Tensor:
    """(resamples, people) float64: how often each person is drawn. Always the same draws."""
    drawn = torch.randint(people, (_RESAMPLES, people), generator=torch.Generator().manual_seed(0))
    ones = torch.ones(drawn.shape, dtype=torch.float64)
    return torch.zeros_like(ones).scatter_add_(1, drawn, ones)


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
