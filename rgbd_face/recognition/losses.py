"""Classification losses that train an embedding.

Each is built with `num_classes` and `embedding_size`, and called on (N, embedding_size) embeddings
and (N,) labels, as in pytorch-metric-learning.
"""

import inspect
import math
from collections.abc import Callable
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize

from rgbd_face.parts import checked

Margin = Annotated[float, Field(ge=0, le=1)]
# The gradient of the arc cosine is infinite at 1.
_LARGEST_COSINE = 1 - 1e-4


def build_loss(make: Callable[..., nn.Module], **sizes: int) -> nn.Module:
    """Give a loss those of the `sizes` that it takes."""
    taken = inspect.signature(make).parameters
    return make(**{name: size for name, size in sizes.items() if name in taken})


class Softmax(nn.Module):
    """Normalised softmax (Wang et al. 2017, NormFace): cross-entropy on cosines times `scale`.

    >>> loss = Softmax(num_classes=2, embedding_size=2)
    >>> round(loss(loss.centres, torch.tensor([0, 1])).item(), 1) < math.log(2)
    True
    """

    @checked
    def __init__(self, num_classes: int, embedding_size: int, scale: PositiveFloat = 16) -> None:
        super().__init__()
        self.scale = scale
        self.centres = nn.Parameter(0.01 * torch.randn(num_classes, embedding_size))

    def cosines(self, embeddings: Tensor) -> Tensor:
        """(N, num_classes)."""
        return linear(normalize(embeddings), normalize(self.centres))

    def penalised(self, own: Tensor, embeddings: Tensor) -> Tensor:
        """(N, 1) cosines to each face's own centre, less the margin."""
        return own

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        cosines, columns = self.cosines(embeddings), labels[:, None]
        own = self.penalised(cosines.gather(1, columns), embeddings)
        return cross_entropy(self.scale * cosines.scatter(1, columns, own), labels)


class ArcFace(Softmax):
    """Additive angular margin (Deng et al. 2019). `margin` is in radians."""

    @checked
    def __init__(
        self, num_classes: int, embedding_size: int, scale: PositiveFloat = 30, margin: Margin = 0.4
    ) -> None:
        super().__init__(num_classes, embedding_size, scale)
        self.margin = margin

    def penalised(self, own: Tensor, embeddings: Tensor) -> Tensor:
        return _turned(own, self.margin)


class AdaFace(Softmax):
    """A margin that follows quality, judged by the embedding's norm (Kim, Jain and Liu 2022).

    Args:
        concentration: the paper's h, by which a norm's standard score is multiplied.
    """

    norm_statistics: Tensor

    @checked
    def __init__(
        self,
        num_classes: int,
        embedding_size: int,
        scale: PositiveFloat = 30,
        margin: Margin = 0.4,
        concentration: PositiveFloat = 0.333,
    ) -> None:
        super().__init__(num_classes, embedding_size, scale)
        self.margin, self.concentration = margin, concentration
        # The running mean and deviation of the norms, and the weight that they have so far.
        self.register_buffer("norm_statistics", torch.zeros(3))

    def penalised(self, own: Tensor, embeddings: Tensor) -> Tensor:
        norms = embeddings.detach().norm(dim=1, keepdim=True)
        if self.training:
            batch = torch.stack([norms.mean(), norms.std(correction=0), norms.new_ones(())])
            self.norm_statistics.lerp_(batch, 0.01)
        mean, deviation = self.norm_statistics[:2] / self.norm_statistics[2].clamp(min=1e-6)
        quality = ((norms - mean) / (deviation + 1e-3) * self.concentration).clamp(-1, 1)
        return _turned(own, -self.margin * quality) - self.margin * (1 + quality)


def _turned(cosines: Tensor, angle: Tensor | float) -> Tensor:
    """Past half a turn the cosine would rise again, so there it goes on falling in a line."""
    angles = (cosines.clamp(-_LARGEST_COSINE, _LARGEST_COSINE).acos() + angle).clamp(min=0)
    return angles.clamp(max=math.pi).cos() - (angles - math.pi).relu()
