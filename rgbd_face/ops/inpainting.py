"""Bridging holes of any width, so that their rims are not taken for edges."""

from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate


def inpaint(images: Tensor, valid: Tensor) -> Tensor:
    """Fill holes smoothly, from a copy of half the size whose own were filled the same way.

    Args:
        images: (N, C, H, W).
        valid: (N, C, H, W) bool. These pixels stay. With none, an image is 0.

    Returns:
        (N, C, H, W).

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
