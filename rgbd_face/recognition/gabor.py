"""Gabor magnitudes, averaged over cells."""

from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from rgbd_face.ops.gabor import gabor_magnitudes
from rgbd_face.ops.intensity import standardise
from rgbd_face.parts import checked
from rgbd_face.recognition.pictures import Modalities, PictureDescriptor

Wavelength = Annotated[float, Field(ge=2, le=128)]


class Gabor(PictureDescriptor):
    """Each filter's map is standardised, so that no wavelength or direction outweighs the rest.

    Args:
        wavelengths: in pixels.
        orientations: directions at each wavelength.
        cells: along each side of the crop.
    """

    @checked
    def __init__(
        self,
        modalities: Modalities = ("rgb",),
        wavelengths: Annotated[tuple[Wavelength, ...], Field(min_length=1, max_length=32)] = (
            4,
            5.7,
            8,
            11.3,
            16,
        ),
        orientations: Annotated[int, Field(ge=1, le=64)] = 8,
        cells: Annotated[int, Field(ge=2)] = 8,
    ) -> None:
        super().__init__(modalities)
        self.wavelengths, self.orientations, self.cells = wavelengths, orientations, cells

    def least_size(self) -> tuple[str, int]:
        return "cells", self.cells

    def encode(self, pictures: Tensor, measured: Tensor) -> Tensor:
        # Magnitudes vary slowly, so two samples across a cell are enough.
        stride = max(1, pictures.shape[-1] // (2 * self.cells))
        maps = gabor_magnitudes(standardise(pictures), self.wavelengths, self.orientations, stride)
        cells = adaptive_avg_pool2d(maps, self.cells).sqrt()
        return standardise(cells.flatten(0, 1)).view_as(cells)
