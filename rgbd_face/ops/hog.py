"""Histograms of oriented gradients (Dalal and Triggs 2005)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from rgbd_face.ops.histograms import cell_histograms

_EPSILON = 1e-5
_HYSTERESIS_CLIP = 0.2


def hog(images: Tensor, cell: int, block: int, bins: int = 9) -> Tensor:
    """Unsigned orientations, hard binning and L2-Hys blocks, in scikit-image's order.

    Args:
        images: (N, 1, H, W) float.
        cell: side of a cell in pixels. Pixels past the last whole cell are left out.
        block: side of a normalised block in cells. Blocks overlap, one cell apart.

    Returns:
        (N, blocks * block * block * bins) float32.

    >>> hog(torch.rand(2, 1, 48, 48), cell=16, block=3).shape
    torch.Size([2, 81])
    """
    rows, columns = images.shape[2] // cell, images.shape[3] // cell
    whole = (..., slice(rows * cell), slice(columns * cell))
    orientation, magnitude = _gradients(images, bins)
    cells = cell_histograms(orientation[whole], magnitude[whole], (rows, columns), bins) / cell**2
    blocks = cells.unfold(1, block, 1).unfold(2, block, 1).movedim(3, -1).flatten(3)
    return _unit(_unit(blocks).clamp(max=_HYSTERESIS_CLIP)).flatten(1)


def pyramid_hog(images: Tensor, levels: int = 4, bins: int = 8) -> Tensor:
    """Orientation histograms of 1, 2x2, 4x4, ... cells (Bai et al. 2009), of every gradient.

    Args:
        images: (N, 1, H, W) float.

    Returns:
        (N, bins * (4^levels - 1) / 3) float32, coarsest first. It sums to 1, or 0 if flat.

    >>> pyramid_hog(torch.rand(2, 1, 64, 64)).shape
    torch.Size([2, 680])
    """
    side = 2 ** (levels - 1)
    pyramid = [cell_histograms(*_gradients(images, bins), (side, side), bins)]
    for _ in range(levels - 1):
        pyramid.append(pyramid[-1].unfold(1, 2, 2).unfold(2, 2, 2).sum((-2, -1)))
    return normalize(torch.cat([level.flatten(1) for level in reversed(pyramid)], dim=1), p=1)


def _gradients(images: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """(N, 1, H, W) -> each pixel's orientation bin and magnitude, both (N, H, W)."""
    planes = images[:, 0].float()
    dy = pad(planes[:, 2:] - planes[:, :-2], (0, 0, 1, 1))
    dx = pad(planes[:, :, 2:] - planes[:, :, :-2], (1, 1))
    # Opposite gradients share a bin, and a level one (dy = 0) belongs to the first.
    angle = torch.atan2(dy.abs(), dx * dy.sign() + (dy == 0))
    orientation = angle.mul_(bins / math.pi).long().clamp_(max=bins - 1)
    return orientation, (dx * dx).addcmul_(dy, dy).sqrt_()


def _unit(blocks: Tensor) -> Tensor:
    return blocks * (blocks.square().sum(-1, keepdim=True) + _EPSILON**2).rsqrt()
