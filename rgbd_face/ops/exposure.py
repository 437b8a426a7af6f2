"""How dark and how blurred an aligned colour face is."""

import torch
from kornia.filters import gaussian_blur2d
from torch import Tensor

from rgbd_face.ops.relief import resize

_WELL_EXPOSED = 125
# Each measure's value on a face that is surely good, and on one that is surely poor.
_LEVEL, _NOISE, _DETAIL = (50, 25), (0.035, 0.06), (0.56, 0.46)
_SIDE = 56


def _middle(pictures: Tensor) -> Tensor:
    """From the brows to the mouth."""
    size = pictures.shape[-1]
    return pictures[..., size // 3 : size * 3 // 4, size // 3 : size * 2 // 3]


def face_level(rgb: Tensor) -> Tensor:
    """(N, 3, S, S) from 0 to 255 -> (N, 1, 1, 1), how bright each face is."""
    grey = _middle(rgb).mean(1, keepdim=True)
    # Weighting pixels by their own level keeps a black backdrop behind a profile from counting.
    total, power = (x.mean((2, 3), keepdim=True) for x in (grey, grey.square()))
    return power / total.clamp(min=0.1)


def expose(rgb: Tensor) -> Tensor:
    """Make every face equally bright.

    Args:
        rgb: (N, 3, S, S) float from 0 to 255.

    Returns:
        The same shape and range.

    >>> expose(torch.full((1, 3, 8, 8), 10.0)).mean().item()
    125.0
    """
    return (rgb * (_WELL_EXPOSED / face_level(rgb).clamp(min=1))).clamp(max=255)


def darkness_and_blur(rgb: Tensor) -> tuple[Tensor, Tensor]:
    """Judge faces by their pixels, since a small face may have been enlarged before it came.

    Args:
        rgb: (N, 3, S, S) float from 0 to 255.

    Returns:
        Two (N, 1) from 0, for good, to 1: how dim or noisy each is, and how lacking in detail.

    >>> [round(value.item()) for value in darkness_and_blur(torch.full((1, 3, 64, 64), 9.0))]
    [1, 1]
    """

    def strength(bands: Tensor) -> Tensor:
        return _middle(bands).square().mean((2, 3)).sqrt()

    def between(value: Tensor, good: float, poor: float) -> Tensor:
        return ((value - good) / (poor - good)).clamp(0, 1)

    level = face_level(rgb).clamp(min=1)
    small = resize(rgb, _SIDE) / level
    # A face has little fine detail in colour, so what there is is noise.
    bands = torch.cat([small.mean(1, keepdim=True), small[:, :1] - small[:, 2:]], dim=1)
    fine = gaussian_blur2d(bands, 5, (1.0, 1.0))
    coarse = gaussian_blur2d(bands[:, :1], 11, (2.5, 2.5))
    detail, noise = strength(bands - fine).split(1, dim=1)
    detail = detail / (strength(fine[:, :1] - coarse) + 1e-4)
    dark = between(level.flatten(1), *_LEVEL).maximum(between(noise, *_NOISE))
    return dark, between(detail, *_DETAIL)
