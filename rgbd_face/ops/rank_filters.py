"""Sums and medians over the sliding windows of (N, H, W) pictures.

kornia's median takes only floats, and is 20 times slower for a 9x9 window.
"""

from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import pad

# Pixels per pass of a median. On a CPU its sorted copies must stay in the cache.
_CPU_BAND, _GPU_BAND = 2**18, 2**24


def replicate(pictures: Tensor, margin: int) -> Tensor:
    """Repeat the outermost pixels `margin` times."""
    return pad(pictures[:, None], (margin,) * 4, "replicate")[:, 0]


def at_least(values: Tensor, level: Tensor | int) -> Tensor:
    """`values >= level` for uint8. A CPU compares many times faster into the same type."""
    return torch.ge(values, level, out=torch.empty_like(values)).view(torch.bool)


def window_sums(values: Tensor, size: int, axis: int) -> Tensor:
    """Sums of `size` neighbours along `axis`, by doubling."""
    if size == 1:
        return values
    half, count = size // 2, values.shape[axis] - size + 1
    halves = window_sums(values, half, axis)
    sums = halves.narrow(axis, 0, count) + halves.narrow(axis, half, count)
    return sums.add_(values.narrow(axis, size - 1, count)) if size % 2 else sums


def median(pictures: Tensor, size: int) -> Tensor:
    """The median of each window. The border is repeated outwards.

    Args:
        pictures: (N, H, W).
        size: the window's odd side, from 3 up.

    Returns:
        (N, H, W) of the same type.

    >>> median(torch.tensor([[[1, 9, 1, 1]]], dtype=torch.uint8), 3).tolist()
    [[[1, 1, 1, 1]]]
    """
    framed, (count, height, width) = replicate(pictures, size // 2), pictures.shape
    rows = max(size, (_GPU_BAND if pictures.is_cuda else _CPU_BAND) // max(1, count * width))
    bands = (framed[:, top : top + rows + size - 1] for top in range(0, height, rows))
    return torch.cat([_median_within(band, size) for band in bands], dim=1)


def _median_within(framed: Tensor, size: int) -> Tensor:
    """Neighbouring windows share their sorted columns, and the merges of those."""
    columns = _sorted_runs([framed], size, 1)
    middle = size**2 // 2
    # Of the other columns' pixels, the last column can move only these ranks to the middle.
    kept = range(middle - size, middle + 1)
    others = _sorted_runs([rank[..., :-1] for rank in columns], size - 1, 2, kept)
    last = [rank[..., size - 1 :] for rank in reversed(columns)]
    return reduce(torch.minimum, map(torch.maximum, others, last), others[-1])


def _sorted_runs(
    ranks: list[Tensor], size: int, axis: int, kept: range | None = None
) -> list[Tensor]:
    """Each pixel has a sorted list, `ranks`. Merge those of `size` neighbours along `axis`."""
    if size == 1:
        return ranks
    half, count = size // 2, ranks[0].shape[axis] - size + 1
    if size % 2:
        first, second, gap = _sorted_runs(ranks, size - 1, axis), ranks, size - 1
    else:
        first = second = _sorted_runs(ranks, half, axis)
        gap = half
    return _merge(
        [rank.narrow(axis, 0, count) for rank in first],
        [rank.narrow(axis, gap, count) for rank in second],
        kept or range(size * len(ranks)),
    )


def _merge(a: list[Tensor], b: list[Tensor], kept: range) -> list[Tensor]:
    """The `kept` ranks of two sorted lists together, by Batcher's odd-even network."""
    if not (a and b and kept):
        return (a + b)[kept.start : kept.stop]
    if len(a) == len(b) == 1:
        return [(torch.minimum, torch.maximum)[rank](a[0], b[0]) for rank in kept]
    # Ranks 2i - 1 and 2i are the lesser and the greater of even rank i and odd rank i - 1.
    needed = range((kept.start + 1) // 2, kept.stop // 2 + 1)
    pairs: dict[int, list[Tensor]] = {i: [] for i in needed}
    for odd in (0, 1):
        x, y = a[odd::2], b[odd::2]
        wanted = range(max(needed.start - odd, 0), min(needed.stop - odd, len(x) + len(y)))
        for i, rank in zip(wanted, _merge(x, y, wanted), strict=True):
            pairs[i + odd].append(rank)
    return [
        reduce(torch.minimum if rank % 2 else torch.maximum, pairs[(rank + 1) // 2])
        for rank in kept
    ]
