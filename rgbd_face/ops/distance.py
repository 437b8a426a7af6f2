"""Similarity between every pair of feature vectors."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import conv2d, normalize

Metric = Literal["cosine", "euclidean", "chi_square"]
# Chi-square is no matrix product, so it works through (probes, gallery, D) blocks of this size.
_CPU_BLOCK, _GPU_BLOCK = 2**18, 2**26
_LARGE = 4096  # templates


def similarity(probes: Tensor, gallery: Tensor, metric: Metric) -> Tensor:
    """The cosine, or minus a distance, so that higher is always more alike.

    Args:
        probes, gallery: (P, D) and (G, D).
        metric: chi-square is half the sum of (a - b)^2 / (|a| + |b|), so signs may differ.

    Returns:
        (P, G).

    >>> similarity(torch.tensor([[3.0, 4]]), torch.eye(2), "cosine")
    tensor([[0.6000, 0.8000]])
    """
    if metric == "cosine":
        return _products(normalize(probes), gallery).div_(gallery.norm(dim=1).clamp(min=1e-12))
    if metric == "euclidean":
        # Centring first keeps the digits that the matrix product form would cancel.
        centre = gallery.mean(0)
        return -torch.cdist(probes - centre, gallery - centre)
    block = _GPU_BLOCK if probes.is_cuda else _CPU_BLOCK
    columns = max(1, min(len(gallery), block // probes.shape[1]))
    rows = max(1, block // (columns * probes.shape[1]))
    parts = [
        torch.cat([_chi_square(some, part) for some in probes.split(rows)])
        for part in gallery.split(columns)
    ]
    return -torch.cat(parts, dim=1)


def _products(probes: Tensor, gallery: Tensor) -> Tensor:
    is_large = not torch.compiler.is_compiling() and len(gallery) >= _LARGE and len(probes) > 1
    if not (is_large and gallery.device.type == "cpu"):
        return probes @ gallery.T
    # A dilated convolution of one tap is the same sum in oneDNN, which is up to twice as fast.
    pixels = gallery[None, :, None].permute(0, 3, 1, 2)
    return conv2d(pixels, probes[..., None, None], dilation=2)[0, :, :, 0]


def _chi_square(probes: Tensor, gallery: Tensor) -> Tensor:
    mass = probes.abs().add_(1e-12)[:, None] + gallery.abs()
    return (probes[:, None] - gallery).square_().div_(mass).sum(2) / 2
