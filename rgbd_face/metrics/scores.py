"""A run's scores, from which every figure is derived."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from natsort import natsorted
from torch import Tensor

from rgbd_face.metrics.identification import cmc, subject_interval, true_ranks
from rgbd_face.metrics.tradeoff import Tradeoff
from rgbd_face.structures.split import Fusion

RANKS = (1, 5, 10)
FALSE_ACCEPT_RATES = (0.001, 0.01, 0.1)
FALSE_ALARM_RATES = (0.01, 0.1)
# An operating point needs this many false accepts to be expected, or its threshold is luck.
_FEWEST_ERRORS = 10
_LABEL = "label_"


@dataclass(frozen=True, eq=False)
class Scores:
    """Every probe against every enrolled person.

    scores: (P, S) float32; higher is more alike.
    subjects: (S,) names.
    truth: (P,) names. One that is not among `subjects` is a stranger's.
    labels: more (P,) text, by column, for breakdowns.
    """

    scores: np.ndarray
    subjects: np.ndarray
    truth: np.ndarray
    labels: dict[str, np.ndarray] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        labels: dict[str, Any] = {_LABEL + name: values for name, values in self.labels.items()}
        np.savez(path, scores=self.scores, subjects=self.subjects, truth=self.truth, **labels)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            labels = {k.removeprefix(_LABEL): file[k] for k in file if k.startswith(_LABEL)}
            return cls(file["scores"], file["subjects"], file["truth"], labels)

    def of_probes(self, chosen: np.ndarray) -> Self:
        labels = {name: values[chosen] for name, values in self.labels.items()}
        return type(self)(self.scores[chosen], self.subjects, self.truth[chosen], labels)

    @property
    def video_column(self) -> str:
        return "recording" if "recording" in self.labels else "session"

    def fused(self, rule: Fusion) -> Self:
        """One probe per person and recording. A label that varies within it becomes empty."""
        keys = [self.truth, self.labels[self.video_column]]
        reduce = {"best": "max", "mean": "mean", "worst": "min"}[rule]
        scores = pd.DataFrame(self.scores).groupby(keys).agg(reduce)
        groups = pd.DataFrame(self.labels).groupby(keys)
        shared = groups.first().where(groups.nunique() == 1, "")
        labels = {name: shared[name].to_numpy(dtype=str) for name in self.labels}
        truth = scores.index.get_level_values(0).to_numpy(dtype=str)
        return type(self)(scores.to_numpy(np.float32, copy=True), self.subjects, truth, labels)

    @cached_property
    def columns(self) -> Tensor:
        """(P,) the true person's column; -1 for a stranger."""
        return torch.tensor(pd.Index(self.subjects).get_indexer(self.truth))

    @cached_property
    def ranks(self) -> Tensor:
        """The true person's rank for each probe that is not a stranger's."""
        return true_ranks(torch.from_numpy(self.scores), self.columns.clamp(min=0))[
            self.columns >= 0
        ]

    @cached_property
    def verification(self) -> Tradeoff:
        """Every probe claiming to be every enrolled person."""
        scores, rows = torch.from_numpy(self.scores), (self.columns >= 0).nonzero()[:, 0]
        genuine = scores[rows, self.columns[rows]]
        return Tradeoff(genuine, scores, self._people[rows], self._people, holds_genuine=True)

    @cached_property
    def open_set(self) -> Tradeoff | None:
        """Each probe's best score: rightly named at rank 1, or a stranger's false alarm."""
        best, enrolled = torch.from_numpy(self.scores).amax(1), self.columns >= 0
        if enrolled.all():
            return None
        named = best[enrolled].where(self.ranks == 1, -torch.inf)
        return Tradeoff(named, best[~enrolled], self._people[enrolled], self._people[~enrolled])

    @cached_property
    def _people(self) -> Tensor:
        return torch.from_numpy(np.unique(self.truth, return_inverse=True)[1])

    def identification(self) -> dict[str, Any]:
        """Rates as fractions, each with its 95% interval, and the whole CMC curve."""
        count, people = len(self.subjects), self.columns[self.columns >= 0]
        curve = cmc(self.ranks, count).tolist()
        return {
            **{f"rank{rank}": curve[min(rank, count) - 1] for rank in RANKS},
            "chance": 1 / count,
            "n_probes": len(self.ranks),
            "n_subjects": count,
            "intervals": {f"rank{k}": subject_interval(self.ranks <= k, people) for k in RANKS},
            "cmc": curve,
        }

    def summary(self) -> dict[str, Any]:
        """`identification` and the rates at a threshold. `unsupported` lists those of them that
        too few trials, or too few people, stand behind.
        """
        summary, verification = self.identification(), self.verification
        pairs = len(set(self.truth)) * (len(self.subjects) - 1)
        points = {f"tar_at_far_{r:g}": (verification, r, pairs) for r in FALSE_ACCEPT_RATES}
        if self.open_set:
            strangers = len(self.open_set.impostor_people.unique())
            points |= {
                f"dir_at_fpir_{r:g}": (self.open_set, r, strangers) for r in FALSE_ALARM_RATES
            }
        summary["n_stranger_probes"] = len(self.truth) - summary["n_probes"]
        summary["eer"], summary["intervals"]["eer"] = verification.equal_error_rate()
        summary["unsupported"] = []
        for name, (trials, rate, distinct) in points.items():
            summary[name], summary["intervals"][name] = trials.rate_at(rate)
            if trials.impostor_count * rate < _FEWEST_ERRORS or distinct * rate < 1:
                summary["unsupported"].append(name)
        return summary

    def by(self, column: str) -> dict[str, Self]:
        """The probes of each value of a label, where there is an enrolled person's among them."""
        values = self.labels[column]
        shown = natsorted(set(values[(self.columns >= 0).numpy()].tolist()))
        return {value: self.of_probes(values == value) for value in shown}
