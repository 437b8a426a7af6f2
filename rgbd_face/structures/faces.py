"""Face crops and what is known about each."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd
import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.structures.batch import Batch

Modality = Literal["rgb", "depth", "ir"]
MODALITIES: tuple[Modality, ...] = ("rgb", "depth", "ir")
# Label columns with a hash of each picture's pixels.
PIXEL_HASHES = {name: f"{name}_hash" for name in MODALITIES}
# Label columns that are the package's own: not always text, and no part of any result.
BOOKKEEPING = ("origin", "content_hash", *PIXEL_HASHES.values())

# Every crop is moved to this distance in metres, so that where a person stood is never a feature.
FACE_DISTANCE = 1.0


@dataclass(frozen=True, eq=False)
class Faces(Batch):
    """Square, registered crops.

    rgb: (N, 3, S, S) uint8.
    depth: (N, 1, S, S) float32 metres with the face at `FACE_DISTANCE`; 0 is missing.
    ir: (N, 1, S, S) float32 relative to the face's own brightness, which is 1.
    labels: a table of text with a row per face: `subject`, and whatever else the data set gives,
        such as `role`, `session`, `recording` and `sensor`. `origin` says where a row came from,
        for messages. A column named after a modality is empty where a face lacks it.
    """

    rgb: Tensor | None = None
    depth: Tensor | None = None
    ir: Tensor | None = None
    labels: pd.DataFrame | None = None

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return tuple(name for name in MODALITIES if getattr(self, name) is not None)

    def have(self, modality: Modality) -> Tensor:
        """(N,) bool on the CPU: which faces have the modality."""
        if self.labels is not None and modality in self.labels:
            return torch.tensor((self.labels[modality] != "").to_numpy())
        return torch.full((len(self),), getattr(self, modality) is not None)

    def require(self, modality: Modality, needed_by: str) -> Tensor:
        """The crops of one modality, or an error if any face lacks it."""
        images: Tensor | None = getattr(self, modality)
        if images is None:
            has = " and ".join(self.modalities)
            raise UserError(f"{needed_by} needs {modality}, but these faces have only {has}.")
        if self.labels is not None and not (have := self.have(modality)).all():
            raise UserError(
                f"{self.labels['origin'][~have.numpy()].iloc[0]}: there is no {modality} file, "
                f"and {needed_by} needs one. Add it or remove the row."
            )
        return images


def simulated_rows(labels: pd.DataFrame) -> pd.Series:
    """Which faces the `simulated` column marks. With no such column, none."""
    if "simulated" not in labels:
        return pd.Series(False, labels.index)
    marks = labels["simulated"]
    return marks.isin([mark for mark in marks.unique() if str(mark).lower() == "true"])


def real_subjects(labels: pd.DataFrame) -> set[str]:
    """The people that a cache entry made from these faces must list."""
    return set(labels["subject"][~simulated_rows(labels)])
