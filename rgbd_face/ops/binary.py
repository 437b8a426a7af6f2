"""Morphology and medians on (N, H, W) masks and 8-bit pictures, with OpenCV's borders.

kornia's versions take floats and unfold every window, which at 1080p is seconds and gigabytes.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad


def dilate(mask: Tensor, radius: int) -> Tensor:
    """With the disk x^2 + y^2 <= radius^2, as one ever wider row laid at ever nearer heights."""
    height, width = mask.shape[1:]
    padded = pad(mask.view(torch.uint8), (radius,) * 4)
    row = padded[:, :, radius : radius + width].clone()
    result, reach = torch.zeros_like(row[:, :height]), 0
    for rise in range(radius, -1, -1):
        while reach < math.isqrt(radius**2 - rise**2):
            reach += 1
            row |= padded[:, :, radius - reach : radius - reach + width]
            row |= padded[:, :, radius + reach : radius + reach + width]
        for top in {radius - rise, radius + rise}:
            result |= row[:, top : top + height]
    return result.view(torch.bool)


def erode(mask: Tensor, radius: int) -> Tensor:
    return _invert(dilate(_invert(mask), radius))


def closing(mask: Tensor, radius: int) -> Tensor:
    return erode(dilate(mask, radius), radius)


def opening(mask: Tensor, radius: int) -> Tensor:
    return dilate(erode(mask, radius), radius)


def majority(mask: Tensor, size: int) -> Tensor:
    """The median of each window of odd `size`, up to 15: a count, since there are two values."""
    counts = replicate(mask.view(torch.uint8), size // 2)
    return at_least(_window_sums(_window_sums(counts, size, 1), size, 2), size * size // 2 + 1)


def median_bytes(pictures: Tensor, size: int) -> Tensor:
    """The median of each window of odd `size` in uint8 pictures, settled one bit at a time."""
    height, width = pictures.shape[1:]
    padded, median = replicate(pictures, size // 2), torch.zeros_like(pictures)
    windows = [padded[:, y : y + height, x : x + width] for y in range(size) for x in range(size)]
    passed = torch.empty_like(pictures)
    for bit in range(7, -1, -1):
        trial, count = median + (1 << bit), torch.zeros_like(pictures)
        for window in windows:
            count += torch.ge(window, trial, out=passed)
        median.add_(at_least(count, size * size // 2 + 1).view(torch.uint8), alpha=1 << bit)
    return median


def at_least(values: Tensor, level: Tensor | int) -> Tensor:
    """`values >= level` for uint8. A CPU compares many times faster into the same type."""
    return torch.ge(values, level, out=torch.empty_like(values)).view(torch.bool)


def replicate(pictures: Tensor, margin: int) -> Tensor:
    """Repeat the outermost pixels `margin` times."""
    for axis in (1, 2):
        first, last = pictures.narrow(axis, 0, 1), pictures.narrow(axis, -1, 1)
        pictures = torch.cat([*[first] * margin, pictures, *[last] * margin], dim=axis)
    return pictures


def _invert(mask: Tensor) -> Tensor:
    return (mask.view(torch.uint8) ^ 1).view(torch.bool)


def _window_sums(values: Tensor, size: int, axis: int) -> Tensor:
    """Sums of `size` neighbours along `axis`, by doubling."""
    if size == 1:
        return values
    half, count = size // 2, values.shape[axis] - size + 1
    halves = _window_sums(values, half, axis)
    sums = halves.narrow(axis, 0, count) + halves.narrow(axis, half, count)
    return sums.add_(values.narrow(axis, size - 1, count)) if size % 2 else sums
