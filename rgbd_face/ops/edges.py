"""Canny's edges in 8-bit pictures, equal to OpenCV's: 3x3 Sobel, summed magnitudes, no blur."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from rgbd_face.ops.rank_filters import at_least, replicate

_TAN_22, _TAN_67 = math.tan(math.pi / 8), math.tan(3 * math.pi / 8)


def canny(pictures: Tensor, low: int, high: int) -> Tensor:
    """Canny's (1986) edges. Only pixels that could be steep are visited.

    Args:
        pictures: (N, H, W) uint8.
        low, high: an edge starts at a gradient above `high`, and goes on while it is above `low`.

    Returns:
        (N, H, W) bool.

    >>> step = torch.tensor([0, 0, 200, 200], dtype=torch.uint8).repeat(1, 3, 1)
    >>> canny(step, 50, 150)[0, 1].tolist()
    [False, True, False, False]
    """
    framed = replicate(pictures, 1)
    shape, width = framed.shape, framed.shape[2]
    # The summed magnitude is at most six times the range of a pixel's neighbourhood.
    spread = _over_3x3(torch.maximum, framed).sub_(_over_3x3(torch.minimum, framed))
    steep = _positions(pad(at_least(spread, low // 6 + 1), (1, 1, 1, 1)))
    del spread

    values, corner = framed.flatten(), steep - width - 1
    (a, b, c), (d, _, f), (g, h, i) = (
        [values[y * width + x :].index_select(0, corner).short() for x in range(3)]
        for y in range(3)
    )
    x, y = c + 2 * f + i - a - 2 * d - g, g + 2 * h + i - a - 2 * b - c
    across, down = x.abs(), y.abs()
    own = across + down
    strength = torch.zeros_like(values, dtype=torch.int16).index_copy_(0, steep, own)
    level, upright = down < _TAN_22 * across, down > _TAN_67 * across
    step = torch.where(level, 1, torch.where(upright, width, width + (x.sign() * y.sign()).long()))
    before, after = (strength.index_select(0, steep + way) for way in (-step, step))
    del strength
    ridge = (own > before) & ((own > after) | ((own == after) & (level | upright)))
    strong, weak = ridge & (own > high), steep[ridge & (own > low) & (own <= high)]

    edges = torch.zeros_like(values, dtype=torch.bool).index_copy_(0, steep, strong)
    return edges.index_copy_(0, weak, _joined(weak, edges, width)).view(shape)[:, 1:-1, 1:-1]


def _over_3x3(op: Callable[..., Tensor], framed: Tensor) -> Tensor:
    for axis in (1, 2):
        first, second, third = framed.unfold(axis, 3, 1).unbind(-1)
        framed = op(first, second)
        op(framed, third, out=framed)
    return framed


def _positions(masks: Tensor) -> Tensor:
    """The flat positions of a sparse mask's pixels, sought eight at a time."""
    flat = masks.flatten()
    words = (pad(flat, (0, -len(flat) % 8)) if len(flat) % 8 else flat).view(torch.int64)
    occupied = words.nonzero()[:, 0]
    within = words.index_select(0, occupied).view(torch.bool).nonzero()[:, 0]
    return occupied.index_select(0, within >> 3).mul_(8).add_(within & 7)


def _joined(weak: Tensor, strong: Tensor, width: int) -> Tensor:
    """Which of the sorted flat positions `weak` are chained to a pixel set in `strong`."""
    if not len(weak):
        return weak.bool()
    later = weak.new_tensor([1, width - 1, width, width + 1])[:, None]
    after, before = weak + later, weak - later
    nearest = torch.searchsorted(weak, after).clamp_(max=len(weak) - 1)
    way, first = (weak.take(nearest) == after).nonzero().unbind(1)
    links = torch.stack([first, nearest[way, first]]) + 1
    # Label 0 is every strong pixel. Chains merge and shorten by halves, so few rounds are needed.
    labels = torch.arange(len(weak) + 1, device=weak.device)
    labels[1:].masked_fill_((strong.take(after) | strong.take(before)).any(0), 0)
    while True:
        one, other = labels.take(links)
        if one.equal(other):
            return labels[1:] == 0
        labels.scatter_reduce_(0, one.maximum(other), one.minimum(other), "amin")
        labels = labels.take(labels)
