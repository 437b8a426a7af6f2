"""Bridging holes of any width, so that their rims are not taken for edges."""

from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate


def inpaint(images: Tensor, valid: Tensor) -> Tensor:
    """Fill (N, C, H, W) smoothly from its `valid` pixels, which stay. With none, an image is 0.

    A hole takes its value from a copy of half the size, whose own holes were filled the same way.

    >>> import torch
    >>> row = torch.tensor([[[[3.0, 0, 0, 3]]]])
    >>> inpaint(row, row > 0)
    tensor([[[[3., 3., 3., 3.]]]])
    """
    known = images.where(valid, 0)
    if max(images.shape[-2:]) == 1:
        return known
    total, share = (avg_pool2d(x, 2, ceil_mode=True) for x in (known, valid.to(images.dtype)))
    coarse = inpaint(total / share.clamp(min=0.25), share > 0)
    return known.where(valid, interpolate(coarse, images.shape[-2:], mode="bilinear"))
