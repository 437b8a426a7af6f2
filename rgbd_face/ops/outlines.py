"""The outlines of things in depth, and how well they lie on the edges in colour."""

import torch
from kornia.filters import sobel
from kornia.morphology import dilation, erosion
from torch import Tensor
from torch.nn.functional import conv2d, interpolate

from rgbd_face.ops.depth_cleanup import FAR, over_square

_SCORING_WIDTH = 320


def shrink(rgb: Tensor, depth: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Registered (N, 3, H, W) uint8 colour and (N, 1, H, W) depth, at most `width` wide."""
    if depth.shape[-1] <= width:
        return rgb, depth
    size = (max(1, round(depth.shape[-2] * width / depth.shape[-1])), width)
    rgb = interpolate(rgb.float(), size, mode="bilinear", antialias=True).round_().byte()
    return rgb, interpolate(depth, size, mode="nearest-exact")


def outlines(depth: Tensor) -> Tensor:
    """(N, 1, H, W) bool: the near side of each step in depth, and of each shadow or wide hole."""
    narrow, wide = (depth.shape[-1] // parts * 2 + 1 for parts in (256, 48))
    behind = over_square(dilation, depth, narrow)
    farthest = over_square(dilation, depth.where(depth > 0, behind), 3)
    beside_wide_hole = over_square(dilation, 1 - behind.sign(), narrow + 2) > 0
    nearest = over_square(erosion, depth.where(depth > 0, FAR), wide)
    rim = beside_wide_hole & (depth < nearest * 1.1)
    return ((farthest > depth * 1.05 + 0.05) | rim) & (depth > 0)


def outline_contrast(rgb: Tensor, depth: Tensor, slack: float = 0.0) -> Tensor:
    """Colour's edge strength on the depth outlines, over its mean: about 1 if they are unrelated.

    One figure for the whole batch, at the best shift within `slack` of the picture's width. It is
    0 without outlines.
    """
    rgb, depth = shrink(rgb, depth, _SCORING_WIDTH)
    strength = sobel(rgb.float()).mean(1, keepdim=True).sqrt_()
    marked = outlines(depth).float()
    reach = round(slack * depth.shape[-1])
    sums = conv2d(strength.transpose(0, 1), marked.transpose(0, 1), padding=reach)
    return torch.nan_to_num(sums.max() / marked.sum() / strength.mean())
