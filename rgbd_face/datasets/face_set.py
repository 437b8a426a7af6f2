"""What training needs of a data set."""

from abc import ABC, abstractmethod
from typing import Protocol

import torch

from rgbd_face.datasets.protocols import SplitRule
from rgbd_face.datasets.store import FaceStore
from rgbd_face.ops.cropping import Cropper
from rgbd_face.structures import Faces


class FaceSet(Protocol):
    @property
    def name(self) -> str:
        """What kind of data this is, for reports. It holds no path and no person's name."""

    def load(self, cropper: Cropper, device: torch.device) -> Faces:
        """Every face, on the CPU, with labels. `device` does the cropping."""


class StoredFaceSet(ABC):
    """A data set whose crops stay on disk."""

    name: str

    @abstractmethod
    def open(self, cropper: Cropper, device: torch.device) -> FaceStore:
        """Every face, cut once and then read as needed. `device` does the cropping."""

    def open_for(
        self, rule: SplitRule, cropper: Cropper, device: torch.device, learns: bool
    ) -> FaceStore:
        """At least the faces that `rule` needs."""
        return self.open(cropper, device)

    def load(self, cropper: Cropper, device: torch.device) -> Faces:
        """Every face in memory, on the CPU, with labels."""
        return self.open(cropper, device)[:]


def open_faces(
    data: FaceSet,
    cropper: Cropper,
    device: torch.device,
    rule: SplitRule | None = None,
    *,
    learns: bool = True,
) -> FaceStore:
    """The faces of any data set. One with a `load` of its own is held in memory.

    With a `rule`, the files that it has no use for are not read. `learns` says whether the model
    needs faces to train on.
    """
    if not isinstance(data, StoredFaceSet) or type(data).load is not StoredFaceSet.load:
        return FaceStore.of(data.load(cropper, device))
    return data.open_for(rule, cropper, device, learns) if rule else data.open(cropper, device)
