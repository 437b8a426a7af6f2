"""The pixels themselves, and their principal components."""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from rgbd_face.errors import UserError
from rgbd_face.ops.intensity import standardise
from rgbd_face.ops.pca import MOST_SAMPLES, pca_whitening, spread_rows
from rgbd_face.parts import checked
from rgbd_face.recognition.pictures import Modalities, PictureDescriptor
from rgbd_face.structures import Faces

Side = Annotated[int, Field(ge=2)]


class Pixels(PictureDescriptor):
    """Standardised pixels. Crops larger than `side` pixels are averaged down to it."""

    @checked
    def __init__(self, modalities: Modalities = ("rgb",), side: Side = 64) -> None:
        super().__init__(modalities)
        self.side = side

    def encode(self, pictures: Tensor, measured: Tensor) -> Tensor:
        return standardise(adaptive_avg_pool2d(pictures, min(self.side, pictures.shape[-1])))


class Pca(Pixels):
    """One subspace of all the modalities' pixels. With grey and depth it is 3D-PCA.

    Args:
        components: the most that are kept. N training faces give at most N - 1.
        whitening: 0 leaves their variances as they are, and 1 makes them equal.
    """

    most_fit_faces = 4 * MOST_SAMPLES
    mean: Tensor
    projection: Tensor

    @checked
    def __init__(
        self,
        modalities: Modalities = ("rgb", "depth"),
        side: Side = 64,
        components: PositiveInt = 128,
        whitening: Annotated[float, Field(ge=0, le=1)] = 0.0,
    ) -> None:
        super().__init__(modalities, side)
        self.components, self.whitening = components, whitening
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("projection", torch.empty(0))

    def fit(self, faces: Faces) -> None:
        rows = torch.stack([faces.have(name) for name in self.modalities]).all(0).nonzero()[:, 0]
        pixels = super().forward(faces[rows[spread_rows(len(rows))]].to(self.mean.device))
        if not (pixels != pixels[:1]).any():
            raise UserError(
                f"PCA needs two different training faces with {' and '.join(self.modalities)}. "
                "Add training rows, or change descriptor.modalities."
            )
        self.mean, self.projection = pca_whitening(pixels, self.components, self.whitening)

    def forward(self, faces: Faces) -> Tensor:
        pixels = super().forward(faces)
        if pixels.shape[1] != len(self.mean):
            raise UserError(
                "This PCA was not fitted to crops of this size and these modalities. "
                "Call fit(faces) first, with the same crop.size."
            )
        return (pixels - self.mean) @ self.projection
