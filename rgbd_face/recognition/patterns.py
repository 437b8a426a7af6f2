"""Histograms of binary patterns: LBP, three-patch LBP and four-patch LBP."""

from abc import abstractmethod
from typing import Annotated

from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face.errors import UserError
from rgbd_face.ops.depth_cleanup import Window
from rgbd_face.ops.histograms import cell_histograms
from rgbd_face.ops.lbp import UNIFORM_BINS, four_patch_lbp, lbp, three_patch_lbp, uniform_labels
from rgbd_face.parts import checked
from rgbd_face.recognition.pictures import Modalities, PictureDescriptor

Grid = tuple[PositiveInt, PositiveInt]
Radius = Annotated[int, Field(ge=1, le=16)]


class PatternHistograms(PictureDescriptor):
    """Each pattern's share of the measured pixels, in a `grid` of rows and columns of cells."""

    norm = 1
    bins: int

    def __init__(self, modalities: Modalities, grid: Grid) -> None:
        super().__init__(modalities)
        self.grid = grid

    @abstractmethod
    def patterns(self, pictures: Tensor) -> Tensor:
        """(N, 1, S, S) -> (N, S, S) integers below `bins`."""

    def least_size(self) -> tuple[str, int]:
        return "grid", max(self.grid)

    def encode(self, pictures: Tensor, measured: Tensor) -> Tensor:
        weights = measured[:, 0].float()
        counts = cell_histograms(self.patterns(pictures), weights, self.grid, self.bins)
        return normalize(counts, p=1, dim=-1)


class Lbp(PatternHistograms):
    """Uniform patterns of eight points, `radius` pixels from their centre."""

    bins = UNIFORM_BINS

    @checked
    def __init__(
        self, modalities: Modalities = ("rgb",), grid: Grid = (8, 8), radius: Radius = 2
    ) -> None:
        super().__init__(modalities, grid)
        self.radius = radius

    def patterns(self, pictures: Tensor) -> Tensor:
        return uniform_labels(lbp(pictures, self.radius))


class ThreePatchLbp(PatternHistograms):
    """The settings are those of `three_patch_lbp`."""

    bins = 256

    @checked
    def __init__(
        self,
        modalities: Modalities = ("rgb",),
        grid: Grid = (4, 4),
        radius: Radius = 2,
        patch: Window = 3,
        step: Annotated[int, Field(ge=1, le=7)] = 5,
    ) -> None:
        super().__init__(modalities, grid)
        self.radius, self.patch, self.step = radius, patch, step

    def patterns(self, pictures: Tensor) -> Tensor:
        return three_patch_lbp(pictures, self.radius, self.patch, self.step)


class FourPatchLbp(PatternHistograms):
    """The settings are those of `four_patch_lbp`. The default grid gives 560 values."""

    bins = 16

    @checked
    def __init__(
        self,
        modalities: Modalities = ("rgb",),
        grid: Grid = (7, 5),
        radii: tuple[Radius, Radius] = (4, 5),
        patch: Window = 3,
        step: Annotated[int, Field(ge=0, le=7)] = 1,
    ) -> None:
        super().__init__(modalities, grid)
        if radii[0] >= radii[1]:
            raise UserError(f"descriptor.radii={list(radii)} must rise. Put the inner ring first.")
        self.radii, self.patch, self.step = radii, patch, step

    def patterns(self, pictures: Tensor) -> Tensor:
        return four_patch_lbp(pictures, self.radii, self.patch, self.step)
