"""Canny's edges in 8-bit pictures, equal to OpenCV's: 3x3 Sobel, summed magnitudes, no blur."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from rgbd_face.ops.binary import at_least, replicate

_TAN_22, _TAN_67 = math.tan(math.pi / 8), math.tan(3 * math.pi / 8)


def canny(pictures: Tensor, low: int, high: int) -> Tensor:
    """(N, H, W) uint8 -> (N, H, W) bool. Only pixels that could be steep are visited."""
    framed = replicate(pictures, 1)
    shape, width = framed.shape, framed.shape[2]
    # The summed magnitude is at most six times the range of a pixel's neighbourhood.
    spread = _over_3x3(torch.maximum, framed) - _over_3x3(torch.minimum, framed)
    steep = pad(at_least(spread, low // 6 + 1), (1, 1, 1, 1)).flatten().nonzero()[:, 0]

    values, corner = framed.flatten(), steep - width - 1
    (a, b, c), (d, _, f), (g, h, i) = (
        [values[y * width + x :].index_select(0, corner).short() for x in range(3)]
        for y in range(3)
    )
    x, y = c + 2 * f + i - a - 2 * d - g, g + 2 * h + i - a - 2 * b - c
    own = x.abs() + y.abs()
    strength = torch.zeros_like(values, dtype=torch.int16).index_copy_(0, steep, own)
    level, upright = y.abs() < _TAN_22 * x.abs(), y.abs() > _TAN_67 * x.abs()
    step = torch.where(level, 1, torch.where(upright, width, width + (x.sign() * y.sign()).long()))
    before, after = (strength.index_select(0, steep + way) for way in (-step, step))
    ridge = (own > before) & ((own > after) | ((own == after) & (level | upright)))
    strong, weak = steep[ridge & (own > high)], steep[ridge & (own > low) & (own <= high)]

    edges = torch.zeros_like(strength, dtype=torch.bool)
    edges[strong] = True
    edges[weak] = _joined(weak, edges, width)
    return edges.view(shape)[:, 1:-1, 1:-1]


def _over_3x3(op: Callable[[Tensor, Tensor], Tensor], framed: Tensor) -> Tensor:
    rows = op(op(framed[:, :-2], framed[:, 1:-1]), framed[:, 2:])
    return op(op(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:])


def _joined(weak: Tensor, strong: Tensor, width: int) -> Tensor:
    """Which of the sorted flat positions `weak` are chained to a pixel set in `strong`."""
    if not len(weak):
        return weak.bool()
    around = weak[:, None] + weak.new_tensor(
        [y * width + x for y in (-1, 0, 1) for x in (-1, 0, 1)]
    )
    own = torch.arange(len(weak), device=weak.device)[:, None]
    nearest = torch.searchsorted(weak, around).clamp_(max=len(weak) - 1)
    # Label 0 is every strong pixel. Chains merge and shorten by halves, so few rounds are needed.
    neighbours = (nearest.where(weak[nearest] == around, own) + 1).masked_fill_(strong[around], 0)
    labels = torch.arange(len(weak) + 1, device=weak.device)
    while True:
        merged = labels.scatter_reduce(0, labels[1:], labels[neighbours].amin(1), "amin")
        merged = merged[merged]
        if merged.equal(labels):
            return labels[1:] == 0
        labels = merged
