"""The depth chain of KarPOV's Algorithm 1 (Chowdhury 2016, lines 7 to 18).

Flat morphology and medians commute with a threshold. So line 18's threshold is taken first, and
lines 12 to 17 run on a mask, with the same result.
"""

import torch
from torch import Tensor

from rgbd_face.ops.binary import PackedMasks
from rgbd_face.ops.edges import canny
from rgbd_face.ops.rank_filters import at_least, median

# The thesis gives neither: the metres that are mapped to 255 and to 1, and Canny's thresholds.
NEAR, FAR = 0.5, 8.0
CANNY_LOW, CANNY_HIGH = 50, 150


def normalise(depth: Tensor) -> Tensor:
    """Metres to uint8, near bright; 0 stays 0."""
    levels = (FAR - depth).mul_(254 / (FAR - NEAR)).round_().clamp_(0, 254).add_(1)
    return levels.mul_(depth.sign()).byte()


def outlined_depth(depth: Tensor, pitch: int = 1) -> Tensor:
    """Lines 7 to 11: registered (N, 1, H, W) metres -> (N, H, W) uint8 with its edges at 255.

    The thesis takes its first median on the sensor's pixels. Here they are recovered as every
    `pitch`-th pixel of the registered map, and scaled up again afterwards.
    """
    height, width = depth.shape[2:]
    levels = median(normalise(depth[:, 0, ::pitch, ::pitch].contiguous()), 5)
    if pitch > 1:
        for axis, count in ((2, width), (1, height)):
            nearest = (torch.arange(count, device=depth.device) + pitch // 2) // pitch
            levels = levels.index_select(axis, nearest.clamp_(max=levels.shape[axis] - 1))
    return canny(levels, CANNY_LOW, CANNY_HIGH).view(torch.uint8).mul(255).bitwise_or_(levels)


def nearer_than(outlined: Tensor, cuts: Tensor) -> Tensor:
    """Lines 12 to 18: (N, H, W) bool, what in each `outlined_depth` is within its (N,) metres."""
    masks = PackedMasks.of(at_least(outlined, normalise(cuts)[:, None, None]))
    return masks.closing(3).majority(5).opening(5).closing(3).majority(15).dilate(4).unpack()
