"""Histograms of oriented gradients (Dalal and Triggs 2005)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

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
    planes = images[:, 0].float()
    rows, columns = planes.shape[1] // cell, planes.shape[2] // cell
    whole = (..., slice(rows * cell), slice(columns * cell))
    dy = pad(planes[:, 2:] - planes[:, :-2], (0, 0, 1, 1))[whole].contiguous()
    dx = pad(planes[:, :, 2:] - planes[:, :, :-2], (1, 1))[whole].contiguous()

    # Opposite gradients share a bin, and a level one (dy = 0) belongs to the first.
    angle = torch.atan2(dy.abs(), dx * dy.sign() + (dy == 0))
    orientation = angle.mul_(bins / math.pi).long().clamp_(max=bins - 1)
    cell_row = torch.arange(rows * cell, device=images.device) // cell
    cell_column = torch.arange(columns * cell, device=images.device) // cell
    slot = orientation.add_((cell_row[:, None] * columns + cell_column) * bins)
    magnitude = (dx * dx).addcmul_(dy, dy).sqrt_()
    cells = planes.new_zeros(len(planes), rows * columns * bins)
    cells.scatter_add_(1, slot.flatten(1), magnitude.flatten(1))
    cells = cells.view(len(planes), rows, columns, bins) / cell**2

    blocks = cells.unfold(1, block, 1).unfold(2, block, 1).movedim(3, -1).flatten(3)
    return _unit(_unit(blocks).clamp(max=_HYSTERESIS_CLIP)).flatten(1)


def _unit(blocks: Tensor) -> Tensor:
    return blocks * (blocks.square().sum(-1, keepdim=True) + _EPSILON**2).rsqrt()
