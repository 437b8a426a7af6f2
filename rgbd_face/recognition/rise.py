"""RISE: HOG of entropy and saliency maps (Goswami, Bharadwaj, Vatsa and Singh 2013)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.ops.entropy import local_entropy
from rgbd_face.ops.hog import hog
from rgbd_face.ops.intensity import to_unit_range
from rgbd_face.ops.saliency import saliency
from rgbd_face.parts import checked
from rgbd_face.recognition.pictures import Bins, Modalities, PerModality
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

_PATCHES = (1 / 2, 3 / 4)


class Rise(PerModality):
    """Two centred patches per modality, then the colour's saliency: 81 values each by default.

    Args:
        modalities: rgb and depth give RISE's 405 values; adding ir gives mRISE.
        entropy: False takes the HOG of the patches themselves.
        saliency: False leaves the saliency map out.
        window: side of the entropy window, in pixels.
        levels: grey levels that entropy tells apart.
        cells: HOG cells along each side of a map.
        bins: orientations in a cell.
    """

    @checked
    def __init__(
        self,
        modalities: Modalities = ("rgb", "depth"),
        entropy: bool = True,
        saliency: bool = True,
        window: Annotated[int, Field(ge=3, le=31)] = 11,
        levels: Annotated[int, Field(ge=2, le=256)] = 32,
        cells: Annotated[int, Field(ge=1, le=8)] = 3,
        bins: Bins = 9,
    ) -> None:
        super().__init__()
        if window % 2 == 0:
            raise UserError(f"descriptor.window={window} has no centre. Use an odd number.")
        self.modalities, self.entropy, self.saliency = modalities, entropy, saliency
        self.window, self.levels, self.cells, self.bins = window, levels, cells, bins

    def forward(self, faces: Faces) -> Tensor:
        maps = []
        for modality in self.modalities:
            crops = faces.require(modality, "RISE")
            maps += [self._patch_map(_centre(crops, share), modality) for share in _PATCHES]
        if self.saliency and "rgb" in self.modalities:
            maps.append(saliency(faces.require("rgb", "RISE")))
        cells = self.cells
        maps = [_centre(m, m.shape[-1] // cells * cells / m.shape[-1]) for m in maps]
        return torch.cat([hog(m, m.shape[-1] // cells, cells, self.bins) for m in maps], dim=1)

    def _patch_map(self, patch: Tensor, modality: Modality) -> Tensor:
        picture = to_unit_range(patch, modality)
        if not self.entropy:
            return picture
        grey = (picture * (self.levels - 1)).round().byte()
        measured = None if modality == "rgb" else patch > 0
        return local_entropy(grey, self.window, measured, self.levels)


def _centre(images: Tensor, share: float) -> Tensor:
    side = round(images.shape[-1] * share)
    start = (images.shape[-1] - side) // 2
    return images[..., start : start + side, start : start + side]
