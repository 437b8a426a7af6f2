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
    """Metres of any shape to uint8, near bright; 0 stays 0.

    >>> normalise(torch.tensor([0, NEAR, FAR])).tolist()
    [0, 255, 1]
    """
    levels = (FAR - depth).mul_(254 / (FAR - NEAR)).round_().clamp_(0, 254).add_(1)
    return levels.mul_(depth.sign()).byte()


def outlined_depth(depth: Tensor, pitch: int = 1) -> Tensor:
    """Lines 7 to 11: a median, and Canny's edges drawn in.

    Args:
        depth: (N, 1, H, W) registered metres.
        pitch: the thesis takes its first median on the sensor's pixels. Here they are recovered
            as every `pitch`-th pixel of the registered map, and scaled up again afterwards.

    Returns:
        (N, H, W) uint8, near bright, with edges at 255.

    >>> outlined_depth(torch.full((1, 1, 16, 16), FAR)).unique().tolist()
    [1]
    """
    height, width = depth.shape[2:]
    levels = median(normalise(depth[:, 0, ::pitch, ::pitch].contiguous()), 5)
    if pitch > 1:
        for axis, count in ((2, width), (1, height)):
            nearest = (torch.arange(count, device=depth.device) + pitch // 2) // pitch
            levels = levels.index_select(axis, nearest.clamp_(max=levels.shape[axis] - 1))
    return canny(levels, CANNY_LOW, CANNY_HIGH).view(torch.uint8).mul(255).bitwise_or_(levels)


def nearer_than(outlined: Tensor, cuts: Tensor) -> Tensor:
    """Lines 12 to 18: a threshold, and the morphology that makes whole bodies of it.

    Args:
        outlined: (N, H, W) from `outlined_depth`.
        cuts: (N,) metres.

    Returns:
        (N, H, W) bool: what is within the cut.

    >>> wall = normalise(torch.full((2, 32, 32), 2.0))
    >>> nearer_than(wall, torch.tensor([1.0, 3.0]))[:, 16, 16].tolist()
    [False, True]
    """
    masks = PackedMasks.of(at_least(outlined, normalise(cuts)[:, None, None]))
    return masks.closing(3).majority(5).opening(5).closing(3).majority(15).dilate(4).unpack()
