"""The features of known people's faces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.tables import read_numbers
from rgbd_face.structures.batch import Batch

# About as many faces as `predict` judges a track by.
BEST_FACES = 8
# The column of a manifest in which `prepare` says how good a view each face is.
QUALITY = "view_quality"
_LEAST_QUALITY = 1e-3
_ROUNDING = 3e-5
_LARGEST = 1e12  # Far beyond any feature, and its square is still a float32.
# What tells one of a person's tracks from another, as far as a table has these columns.
_TRACK_COLUMNS = ("subject", "session", "recording", "track")


def require_one_length(*features: Tensor) -> None:
    """A gallery holds its model, but an edited one may not go with it."""
    if len({rows.shape[-1] for rows in features}) > 1:
        raise UserError("The gallery's features are not of its model's length. Enrol again.")


def same_faces(first: Tensor, second: Tensor) -> np.ndarray:
    """(P, 2) the rows of (A, D) and (B, D) features that differ only by rounding."""
    from scipy.spatial import KDTree

    require_one_length(first, second)
    # A few random directions keep distances well enough, and a tree can search them.
    axes = np.random.default_rng(0).normal(size=(first.shape[1], 8)).astype(np.float32) / 8**0.5
    points, others = (rows.cpu().numpy() @ axes for rows in (first, second))
    near = KDTree(others).query_ball_point(points, _ROUNDING * first.norm(dim=1).cpu().numpy())
    return np.array([(a, b) for a, rows in enumerate(near) for b in rows], int).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Templates(Batch):
    """features: (N, D) float32.

    quality: (N,) float32 from 0 to 1, how good a view each face is.
    labels: `subject`, and `track`, which is the same for one person's faces in one track.
    Each track's rows come best first.
    """

    features: Tensor
    quality: Tensor
    labels: pd.DataFrame

    @classmethod
    def of(cls, features: Tensor, labels: pd.DataFrame, kept: Sequence[str] = ()) -> Self:
        """From a data set's labels, of which the columns `kept` stay too.

        Where they give no quality, the best are spread evenly.
        """
        labels = labels.reset_index(drop=True)
        tracks = labels.groupby([name for name in _TRACK_COLUMNS if name in labels], sort=False)
        quality = np.ones(len(labels), np.float32)
        if QUALITY in labels:
            quality = np.nan_to_num(read_numbers(labels, [QUALITY])[:, 0], nan=1)
        quality = quality.clip(_LEAST_QUALITY, 1)
        spread = tracks.cumcount() * (np.sqrt(5) - 1) / 2 % 1
        table = labels[["subject", *kept]].assign(track=tracks.ngroup().astype(str))
        order = np.lexsort([spread, -quality, tracks.ngroup()])
        return cls(features, features.new_tensor(quality), table)[order]

    @classmethod
    def cat(cls, batches: Sequence[Self]) -> Self:
        require_one_length(*(batch.features for batch in batches))
        return super().cat(batches)

    def verified(self) -> Self:
        """For those read from a file. Raises ValueError unless they can be matched against."""
        shaped = self.features.ndim == 2 and self.quality.ndim == 1 and self.features.numel()
        sound = (self.features.abs() < _LARGEST).all() & (
            (self.quality > 0) & (self.quality <= 1)
        ).all()
        if not (shaped and sound):
            raise ValueError("some templates are not a face's features and quality")
        return self

    @property
    def subjects(self) -> list[str]:
        return sorted(set(self.labels["subject"]))

    def numbered(self, *columns: str) -> Tensor:
        """(N,) int64 on the features' device: each row's group, counted in sorted order."""
        numbers = self.labels.groupby(list(columns)).ngroup().to_numpy()
        return torch.tensor(numbers, device=self.features.device)

    def best_faces(self) -> Self:
        rank = self.labels.groupby(["subject", "track"]).cumcount()
        return self[np.flatnonzero(rank < BEST_FACES)]

    def of_people(self, subjects: set[str]) -> Self:
        return self[np.flatnonzero(self.labels["subject"].isin(subjects))]
