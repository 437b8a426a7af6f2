"""The one matcher: it names tracks in `predict`, and `train` and `evaluate` score it."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face.ops.pca import principal_axes, spread_rows
from rgbd_face.recognition.base import Classifier, Descriptor, Labelled

# Directions with less than this share of the total variance are left nearly as they are.
_SHRINKAGE = 0.003
# Small and dark faces resemble each other, whoever they are, so they must count for little.
_QUALITY_POWER = 1.5
_MOST_ROWS, _ROWS_PER_PASS = 1024, 8192


class Matcher(Classifier):
    """The cosine between a face, or a track's mean direction, and each person's.

    A pretrained embedder's features are compared as they are. Others share a large mean and vary
    most with pose and light, so they are first centred and whitened by the gallery's own.

    >>> matcher = Matcher()
    >>> _ = matcher.fit(*[Labelled(torch.tensor([[2.0, 0], [0, 1]]), torch.tensor([0, 1]))] * 2)
    >>> matcher(torch.tensor([[3.0, 4]]))
    tensor([[0.6000, 0.8000]])
    """

    images_per_person = 0
    validates = False
    centre: Tensor  # (D,), or empty for plain cosine.
    axes: Tensor  # (D, R), orthonormal.
    damping: Tensor  # (R,) the share to take off along each.
    templates: Tensor  # (subjects, D), from `pool`.

    def __init__(self) -> None:
        super().__init__()
        self._descriptor: list[Descriptor] = []  # In a list, so that it is not a submodule.
        for name in ("centre", "axes", "damping", "templates"):
            self.register_buffer(name, torch.empty(0))

    def adapt_to(self, descriptor: Descriptor) -> None:
        self._descriptor = [descriptor]

    @classmethod
    def for_descriptor(cls, descriptor: Descriptor, features: Tensor) -> Self:
        """One that can `embed` and `pool`, given (N, D) features of any people."""
        matcher = cls().to(features.device)
        matcher.adapt_to(descriptor)
        matcher._fit_whitening(features)
        return matcher

    def fit(self, training: Labelled, validation: Labelled) -> dict[str, float]:
        self._fit_whitening(training.features)
        self.templates = self.pool(training.features, training.subjects)
        return {}

    def _fit_whitening(self, features: Tensor) -> None:
        if not self._descriptor or self._descriptor[0].impostors:
            return
        if len(features) < 2:
            return
        rows = features[spread_rows(len(features), _MOST_ROWS)].double()
        self.centre = rows.mean(0).float()
        if self._descriptor[0].needs_whitening:
            axes, spread = principal_axes(rows - rows.mean(0))
            variance = spread.square()
            floor = _SHRINKAGE * variance.sum()
            kept = variance > floor / 20
            self.axes = axes[:, kept].float()
            self.damping = (1 - (floor / (variance[kept] + floor)).sqrt()).float()

    def forget(self, subject: int) -> bool:
        self.templates = torch.cat([self.templates[:subject], self.templates[subject + 1 :]])
        return True

    def embed(self, features: Tensor) -> Tensor:
        """(N, D) -> (N, D) unit vectors, whose dot product is two faces' similarity."""
        if self.centre.numel():
            features = features - self.centre
        if self.axes.numel():
            features = features - (features @ self.axes * self.damping) @ self.axes.T
        return normalize(features)

    def pool(self, features: Tensor, groups: Tensor, quality: Tensor | None = None) -> Tensor:
        """(N, D) in (N,) groups that count from 0 -> (G, D), each one's mean unit vector.

        The more a group's faces differ, the shorter it is.
        """
        quality = torch.ones_like(features[:, 0]) if quality is None else quality
        return group_means(features, groups, quality, self.embed)

    def forward(self, features: Tensor) -> Tensor:
        return self.embed(features) @ normalize(self.templates).T


def group_means(
    values: Tensor,
    groups: Tensor,
    quality: Tensor,
    change: Callable[[Tensor], Tensor] = Tensor.float,
) -> Tensor:
    """(N, D) in (N,) groups that count from 0 -> (G, D) means, in which good faces count most.

    Args:
        change: applied to the values first, some rows at a time.
    """
    weights = quality[:, None].clamp(min=1e-3) ** _QUALITY_POWER
    sums = values.new_zeros(int(groups.max()) + 1, values.shape[1] + 1)
    pieces = (whole.split(_ROWS_PER_PASS) for whole in (values, groups, weights))
    for rows, group, weight in zip(*pieces, strict=True):
        # Unlike index_add_, this adds in a fixed order on a GPU too.
        sums.index_put_((group,), torch.cat([change(rows) * weight, weight], 1), accumulate=True)
    return sums[:, :-1] / sums[:, -1:].clamp(min=1e-12)
