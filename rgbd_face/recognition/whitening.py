"""Turning down the directions in which one person's vectors vary, with pose, light and noise."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

# What was fitted before counts for as much as this many new people.
_PRIOR_PEOPLE = 10
# Added to each direction's variance, whose mean is 1, so that quiet ones are not blown up.
_SHRINKAGE = 1.0


class WithinPersonWhitening(nn.Module):
    """It learns how faces vary and nothing of who is who, so it serves new people as well."""

    centre: Tensor
    covariance: Tensor
    transform: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("centre", "covariance", "transform"):
            self.register_buffer(name, torch.empty(0))

    @property
    def is_fitted(self) -> bool:
        return self.centre.numel() > 0

    def update(self, vectors: Tensor) -> None:
        """Move towards (people, views, D) vectors: the more people, the further."""
        residuals = (vectors - vectors.mean(1, keepdim=True)).flatten(0, 1)
        centre, covariance = vectors.mean((0, 1)), residuals.T @ residuals
        covariance = covariance / covariance.diagonal().mean().clamp(min=1e-12)
        if self.is_fitted:
            share = len(vectors) / (len(vectors) + _PRIOR_PEOPLE)
            centre = self.centre.lerp(centre, share)
            covariance = self.covariance.lerp(covariance, share)
        variances, axes = torch.linalg.eigh(covariance)
        # Turning back to the original axes keeps the outputs of two whitenings comparable.
        self.transform = axes / (variances + _SHRINKAGE).sqrt() @ axes.T
        self.centre, self.covariance = centre, covariance

    def forward(self, vectors: Tensor) -> Tensor:
        """(N, D) -> (N, D) of unit length."""
        return normalize((vectors - self.centre) @ self.transform)
