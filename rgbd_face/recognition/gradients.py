"""Histograms of gradient directions: HOG, PHOG and SIFT."""

from typing import Annotated

from pydantic import Field, PositiveInt
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.ops.hog import hog, pyramid_hog
from rgbd_face.ops.sift import grid_sift
from rgbd_face.parts import checked
from rgbd_face.recognition.pictures import Bins, Modalities, PictureDescriptor


class Hog(PictureDescriptor):
    """HOG of the whole crop.

    Args:
        cells: along each side of the crop.
        block: cells along each side of a normalised block.
        bins: orientations in a cell.
    """

    @checked
    def __init__(
        self,
        modalities: Modalities = ("rgb",),
        cells: PositiveInt = 8,
        block: PositiveInt = 2,
        bins: Bins = 9,
    ) -> None:
        super().__init__(modalities)
        if block > cells:
            raise UserError(f"descriptor.block={block} exceeds descriptor.cells={cells}. Lower it.")
        self.cells, self.block, self.bins = cells, block, bins

    def least_size(self) -> tuple[str, int]:
        return "cells", self.cells

    def encode(self, pictures: Tensor, measured: Tensor) -> Tensor:
        cell, spare = divmod(pictures.shape[-1], self.cells)
        middle = slice(spare // 2, spare // 2 + cell * self.cells)
        return hog(pictures[..., middle, middle], cell, self.block, self.bins)


class PyramidHog(PictureDescriptor):
    """PHOG. Four `levels` of eight `bins` give 680 values."""

    norm = 1

    @checked
    def __init__(
        self,
        modalities: Modalities = ("rgb",),
        levels: Annotated[int, Field(ge=1, le=10)] = 4,
        bins: Bins = 8,
    ) -> None:
        super().__init__(modalities)
        self.levels, self.bins = levels, bins

    def least_size(self) -> tuple[str, int]:
        return "levels", 2 ** (self.levels - 1)

    def encode(self, pictures: Tensor, measured: Tensor) -> Tensor:
        return pyramid_hog(pictures, self.levels, self.bins)


class Sift(PictureDescriptor):
    """RootSIFT of `grid` x `grid` patches, each `patch` pixels across."""

    @checked
    def __init__(
        self,
        modalities: Modalities = ("rgb",),
        patch: Annotated[int, Field(ge=8, multiple_of=4)] = 16,
        grid: Annotated[int, Field(ge=2, le=16)] = 5,
    ) -> None:
        super().__init__(modalities)
        self.patch, self.grid = patch, grid

    def least_size(self) -> tuple[str, int]:
        return "patch", self.patch

    def encode(self, pictures: Tensor, measured: Tensor) -> Tensor:
        return grid_sift(pictures, self.patch, self.grid)
