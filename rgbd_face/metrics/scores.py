"""A run's scores, from which every figure is derived."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from rgbd_face.metrics.identification import cmc, subject_interval, true_ranks

RANKS = (1, 5, 10)


@dataclass(frozen=True, eq=False)
class Scores:
    """scores: (P, S) float32, higher is more alike. subjects: (S,) names. truth: (P,) names."""

    scores: np.ndarray
    subjects: np.ndarray
    truth: np.ndarray

    def save(self, path: Path) -> None:
        np.savez(path, scores=self.scores, subjects=self.subjects, truth=self.truth)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            return cls(file["scores"], file["subjects"], file["truth"])

    def of_probes(self, chosen: np.ndarray) -> Self:
        return type(self)(self.scores[chosen], self.subjects, self.truth[chosen])

    def summary(self) -> dict[str, Any]:
        """Rates as fractions, each with its 95% interval, and the whole CMC curve."""
        truth = torch.tensor(pd.Index(self.subjects).get_indexer(self.truth))
        ranks = true_ranks(torch.from_numpy(self.scores), truth)
        count = len(self.subjects)
        curve = cmc(ranks, count).tolist()
        return {
            **{f"rank{rank}": curve[min(rank, count) - 1] for rank in RANKS},
            "chance": 1 / count,
            "n_probes": len(ranks),
            "n_subjects": count,
            "intervals": {f"rank{rank}": subject_interval(ranks <= rank, truth) for rank in RANKS},
            "cmc": curve,
        }
