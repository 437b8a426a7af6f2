"""The outlines of things in depth."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from rgbd_face.ops.depth_cleanup import FAR


def shrink(rgb: Tensor, depth: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Registered (N, 3, H, W) uint8 colour and (N, 1, H, W) depth, at most `width` wide."""
    if depth.shape[-1] <= width:
        return rgb, depth
    size = (max(1, round(depth.shape[-2] * width / depth.shape[-1])), width)
    rgb = interpolate(rgb.float(), size, mode="bilinear", antialias=True).round_().byte()
    return rgb, interpolate(depth, size, mode="nearest-exact")


def _largest(maps: Tensor, size: int) -> Tensor:
    """Dilation by an odd square, in steps that double, so that a wide one costs little more."""
    maps, covered = pad(maps, [size // 2] * 4, value=-torch.inf), 1
    while step := min(covered, size - covered):
        maps = maps[..., step:].maximum(maps[..., :-step])
        maps = maps[..., step:, :].maximum(maps[..., :-step, :])
        covered += step
    return maps


def outlines(depth: Tensor) -> Tensor:
    """The near side of each step in depth, and of each shadow or wide hole.

    Args:
        depth: (N, 1, H, W) metres; 0 is missing.

    Returns:
        (N, 1, H, W) bool.

    >>> outlines(torch.tensor([1.0, 1, 3, 3]).expand(1, 1, 2, 4))[0, 0, 0]
    tensor([False,  True, False, False])
    """
    narrow, wide = (depth.shape[-1] // parts * 2 + 1 for parts in (256, 16))
    behind = _largest(depth, narrow)
    farthest = _largest(depth.where(depth > 0, behind), 3)
    beside_wide_hole = _largest(1 - behind.sign(), narrow + 2) > 0
    nearest = -_largest(-depth.where(depth > 0, FAR), wide)
    rim = beside_wide_hole & (depth < nearest * 1.3)
    return ((farthest > depth * 1.05 + 0.05) | rim) & (depth > 0)
