"""Histograms over a grid of cells."""

import torch
from torch import Tensor


def cell_histograms(labels: Tensor, weights: Tensor, grid: tuple[int, int], bins: int) -> Tensor:
    """Add up the weights of each label in each cell.

    Args:
        labels: (N, H, W) integers below `bins`.
        weights: (N, H, W) float.
        grid: rows and columns of cells, which differ in size by at most a pixel.

    Returns:
        (N, rows, columns, bins).

    >>> cell_histograms(torch.tensor([[[0, 1, 1, 1]]]), torch.ones(1, 1, 4), (1, 2), 2)
    tensor([[[[1., 1.],
              [0., 2.]]]])
    """
    (count, height, width), (rows, columns) = labels.shape, grid
    row = torch.arange(height, device=labels.device) * rows // height
    column = torch.arange(width, device=labels.device) * columns // width
    slots = labels + (row[:, None] * columns + column) * bins
    totals = weights.new_zeros(count, rows * columns * bins)
    totals.scatter_add_(1, slots.flatten(1), weights.flatten(1))
    return totals.view(count, rows, columns, bins)
