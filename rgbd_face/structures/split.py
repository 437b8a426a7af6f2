"""Which faces are learnt from, enrolled and tested."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from rgbd_face.structures.batch import Batch

# Which pair of frames speaks for two videos. The thesis's "min" of distances is "best".
Fusion = Literal["best", "mean", "worst"]


@dataclass(frozen=True, eq=False)
class FacePairs(Batch):
    """Pairs of faces to verify.

    first, second: (P,) int64 rows.
    same: (P,) bool, whether both are of one person.
    fold: (P,) int64 from 0.
    missed: for each fold, how many more pairs were listed, with a face that was not found.
    """

    first: Tensor
    second: Tensor
    same: Tensor
    fold: Tensor
    missed: tuple[int, ...] = ()

    @property
    def rows(self) -> Tensor:
        """The rows that are in some pair, rising."""
        rows: Tensor = torch.cat([self.first, self.second]).unique()
        return rows


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers, each (n,) int64, into one `Faces`.

    train: what a descriptor learns from; often the same rows as the gallery.
    gallery: what the classifier is fitted on.
    probe: what is scored.
    within_recording: whether one recording is on both sides, which flatters the result;
        None where the labels do not say.
    fusion: where given, a person's frames in one recording are a single probe.
    pairs: where given, these are verified too.
    """

    protocol: str
    train: Tensor
    gallery: Tensor
    probe: Tensor
    within_recording: bool | None
    fusion: Fusion | None = None
    pairs: FacePairs | None = None
