"""What the descriptors of single pictures share: modalities, holes, and joining the results."""

from abc import abstractmethod
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face.errors import UserError
from rgbd_face.ops.inpainting import inpaint
from rgbd_face.ops.intensity import to_unit_range
from rgbd_face.recognition.base import Descriptor
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

Modalities = Annotated[tuple[Modality, ...], Field(min_length=1, max_length=3)]
Bins = Annotated[int, Field(ge=1, le=360)]


class PerModality(Descriptor):
    """A descriptor that treats each of its `modalities` alike, and needs them all."""

    is_light = True
    modalities: tuple[Modality, ...]

    @property
    def inputs(self) -> tuple[Modality, ...]:
        return self.modalities

    def use_infrared_for_colour(self) -> None:
        self.modalities = tuple(dict.fromkeys("ir" if m == "rgb" else m for m in self.modalities))


class PictureDescriptor(PerModality):
    """Describes each modality alike, and joins them with equal weight into a vector of norm 1."""

    # 1 for histograms, whose chi-square distance grows with their sum; 2 for the rest.
    norm = 2

    def __init__(self, modalities: tuple[Modality, ...]) -> None:
        super().__init__()
        self.modalities = tuple(dict.fromkeys(modalities))

    @abstractmethod
    def encode(self, pictures: Tensor, measured: Tensor) -> Tensor:
        """(N, 1, S, S) in 0 to 1 -> (N, ...). Pixels that are not `measured` were interpolated."""

    def least_size(self) -> tuple[str, int]:
        """The setting that asks for the largest crops, and the side that it needs, in pixels."""
        return "modalities", 1

    def forward(self, faces: Faces) -> Tensor:
        parts = [self.encode(*self._pictures(faces, name)).flatten(1) for name in self.modalities]
        joined = torch.cat([normalize(part, self.norm) for part in parts], dim=1)
        return joined / len(parts) ** (1 / self.norm)

    def _pictures(self, faces: Faces, modality: Modality) -> tuple[Tensor, Tensor]:
        crops = faces.require(modality, type(self).__name__)
        (key, least), size = self.least_size(), crops.shape[-1]
        if size < least:
            raise UserError(
                f"descriptor.{key}={getattr(self, key)} needs crops of {least} pixels, and these "
                f"have {size}. Lower it, or raise crop.size."
            )
        pictures = to_unit_range(crops, modality)
        if modality == "rgb":
            return pictures, torch.ones_like(pictures, dtype=torch.bool)
        measured = crops > 0
        # Interpolation rounds, and normalising would blow that up in a flat picture.
        return inpaint(pictures, measured).mul_(2**16).round_().div_(2**16), measured
