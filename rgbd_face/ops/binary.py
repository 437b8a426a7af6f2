"""Morphology and medians on masks, eight pixels to a byte, with OpenCV's borders.

kornia's versions take floats and unfold every window, which at 1080p is seconds and gigabytes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from rgbd_face.ops.rank_filters import at_least, replicate, window_sums

# The largest radius. A strip is at least this tall, and a window's count fits in a byte.
_REACH = 7


@dataclass(frozen=True, eq=False)
class PackedMasks:
    """Masks cut into level strips, one to each bit, so that moving all pixels is only a view.

    bits: (N, H / strips, W) uint8. Bit 0 is the top strip.

    >>> dot = torch.arange(9).view(1, 3, 3) == 4
    >>> PackedMasks.of(dot).dilate(1).unpack().sum()
    tensor(5)
    """

    bits: Tensor
    strips: int

    @classmethod
    def of(cls, masks: Tensor) -> Self:
        """From (N, H, W) bool."""
        strips = math.gcd(masks.shape[1], 8) if masks.shape[1] >= 8 * _REACH else 1
        return cls(_pack(masks.unflatten(1, (strips, -1))), strips)

    def unpack(self) -> Tensor:
        """(N, H, W) bool."""
        return self._split(self.bits).flatten(1, 2).view(torch.bool)

    def dilate(self, radius: int) -> Self:
        """With the disk x^2 + y^2 <= radius^2, for a radius of 1 to 7."""
        return self._over_disk(torch.bitwise_or, radius)

    def erode(self, radius: int) -> Self:
        return self._over_disk(torch.bitwise_and, radius)

    def closing(self, radius: int) -> Self:
        return self.dilate(radius).erode(radius)

    def opening(self, radius: int) -> Self:
        return self.erode(radius).dilate(radius)

    def majority(self, size: int) -> Self:
        """The median of each window of odd `size`, up to 15: a count, as there are two values."""
        counts = window_sums(window_sums(self._split(self._framed(size // 2)), size, 2), size, 3)
        return replace(self, bits=_pack(at_least(counts, size * size // 2 + 1)))

    def _over_disk(self, op: Callable[[Tensor, Tensor], Tensor], radius: int) -> Self:
        """The disk is one ever wider row, laid at ever nearer heights."""
        height, width = self.bits.shape[1:]
        columns = self._framed(radius).unfold(2, width, 1).unbind(2)
        row, reach, result = columns[radius], 0, None
        for rise in range(radius, -1, -1):
            while reach < math.isqrt(radius**2 - rise**2):
                reach += 1
                row = op(op(row, columns[radius - reach]), columns[radius + reach])
            for top in {radius - rise, radius + rise}:
                laid = row.narrow(1, top, height)
                result = laid if result is None else op(result, laid)
        assert result is not None
        return replace(self, bits=result)

    def _framed(self, margin: int) -> Tensor:
        """Each strip with its neighbours' rows round it. The mask's own border is repeated."""
        if margin > _REACH:
            raise ValueError(f"A mask's filters reach at most {_REACH} pixels, not {margin}.")
        framed, height, last = replicate(self.bits, margin), self.bits.shape[1], self.strips - 1
        above, below = framed.narrow(1, height, margin) << 1, framed.narrow(1, margin, margin) >> 1
        framed[:, :margin].bitwise_and_(1).bitwise_or_(above)
        framed[:, height + margin :].bitwise_and_(1 << last).bitwise_or_(below & (1 << last) - 1)
        return framed

    def _split(self, bits: Tensor) -> Tensor:
        """(N, h, w) -> (N, strips, h, w) uint8, 0 or 1."""
        places = 1 << torch.arange(self.strips, dtype=torch.uint8, device=bits.device)
        return (bits[:, None] & places[:, None, None]).clamp_(max=1)


def _pack(strips: Tensor) -> Tensor:
    """(N, strips, h, w) bool -> (N, h, w) uint8."""
    first, *others = strips.view(torch.uint8).unbind(1)
    bits = first.clone()
    for place, strip in enumerate(others, start=1):
        bits.add_(strip, alpha=1 << place)
    return bits
