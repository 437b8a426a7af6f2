"""A rate over repeated runs, and the paired difference between two methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd
import torch
from torch import Tensor

from rgbd_face.metrics.identification import interval, resampling_weights


@dataclass(frozen=True, eq=False)
class Rate:
    """The mean of some runs' rates. Folds share images, so their probes are never pooled.

    runs: (R,) each run's rate.
    resampled: that mean under each resampling of the people, who are drawn alike in every run.
    """

    runs: Tensor
    resampled: Tensor

    @classmethod
    def of(cls, hits: Sequence[pd.Series]) -> Self:
        """Each run's (P,) true or false outcomes, indexed by the probe's person."""
        people = sorted(set().union(*(run.index for run in hits)))
        tallies = [run.groupby(level=0).agg(["sum", "size"]) for run in hits]
        table = [tally.reindex(people, fill_value=0).to_numpy(float) for tally in tallies]
        right, total = torch.stack([torch.tensor(rows) for rows in table], dim=1).unbind(2)
        weights = resampling_weights(len(people))
        return cls(right.sum(0) / total.sum(0), (weights @ right / (weights @ total)).nanmean(1))

    @property
    def estimate(self) -> tuple[float, tuple[float, float]]:
        """The mean and its 95% interval."""
        return float(self.runs.mean()), interval(self.resampled)

    def minus(self, other: Self) -> tuple[float, tuple[float, float]]:
        """The difference from another method on the same splits, and its paired 95% interval."""
        difference = float(self.runs.mean() - other.runs.mean())
        return difference, interval(self.resampled - other.resampled)
