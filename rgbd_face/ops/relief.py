"""A face's depth as the maps that a network reads."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from rgbd_face.devices import can_antialias
from rgbd_face.structures.faces import FACE_DISTANCE

# In metres: how far a face stands out from its middle, and a feature from its surroundings.
_RELIEF, _DETAIL = 0.04, 0.004


def resize(pictures: Tensor, size: int) -> Tensor:
    """(N, C, S, S) float -> (N, C, size, size), bilinear, and averaged where it shrinks."""
    if pictures.shape[-1] == size:
        return pictures
    shrinks = pictures.shape[-1] > size and can_antialias(pictures)
    return interpolate(pictures, size, mode="bilinear", antialias=shrinks)


def resize_depth(depth: Tensor, size: int) -> Tensor:
    """Resize without blending the holes in.

    Args:
        depth: (N, 1, S, S), with 0 for missing.

    Returns:
        (N, 1, size, size).

    >>> resize_depth(torch.tensor([[[[2.0, 2], [2, 0]]]]), 1).item()
    2.0
    """
    total, share = resize(torch.cat([depth, (depth > 0).to(depth.dtype)], 1), size).chunk(2, 1)
    return torch.where(share > 0.5, total / share.clamp(min=0.5), 0)


def relief_maps(depth: Tensor) -> Tensor:
    """Relief, its fine detail, and where it was measured.

    Args:
        depth: (N, 1, S, S) as `Faces` holds it.

    Returns:
        (N, 3, S, S), of about unit size, and 0 in holes.

    >>> relief_maps(torch.ones(1, 1, 8, 8))[0, :, 4, 4].tolist()
    [0.0, 0.0, 1.0]
    """
    mask = (depth > 0).to(depth.dtype)
    relief = (depth - FACE_DISTANCE) * mask
    total, share = avg_pool2d(torch.cat([relief, mask], 1), 5, stride=1, padding=2).chunk(2, 1)
    detail = (relief - total / share.clamp(min=0.01)) * mask
    return torch.cat([(relief / _RELIEF).clamp(-3, 3), (detail / _DETAIL).tanh(), mask], 1)
