"""How dark and how blurred an aligned colour face is, and what can be mended."""

import torch
from kornia.filters import gaussian_blur2d
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

from rgbd_face.ops.relief import resize

_WELL_EXPOSED = 125
# Each measure's value on a face that is surely good, and on one that is surely poor.
_LEVEL, _NOISE, _DETAIL = (50, 25), (0.035, 0.06), (0.52, 0.46)
_SIDE = 56
# Shares of a face's level above which a pixel is lit, and below which it is black; and the width
# in pixels of the widest speck.
_LIT, _BLACK, _SPECK = 0.25, 0.05, 7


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


def fill_specks(rgb: Tensor) -> Tensor:
    """Fill the black specks that colour has where it was mapped onto holes in depth.

    Args:
        rgb: (N, 3, S, S) float from 0 to 255, of about 112 pixels.

    Returns:
        The same shape. A black backdrop, and whatever is merely dark, stay as they are.

    >>> face = torch.full((1, 3, 32, 32), 100.0)
    >>> face[..., 15:17, 15:17] = 0
    >>> fill_specks(face).min().round().item()
    100.0
    """

    def grown(mask: Tensor, side: int) -> Tensor:
        rows = max_pool2d(mask, (side, 1), 1, (side // 2, 0))
        return max_pool2d(rows, (1, side), 1, (0, side // 2))

    level = rgb.amax(1, keepdim=True) / face_level(rgb).clamp(min=1)
    lit, black = (level > _LIT).float(), (level < _BLACK).float()
    face = 1 - grown(1 - grown(lit, _SPECK), _SPECK)
    # Resampling has darkened a speck's rim too.
    specks = grown(face - lit, 3) * face * grown(black, 5)
    known = (1 - specks) * lit
    total, share = (avg_pool2d(x, _SPECK + 2, 1, _SPECK // 2 + 1) for x in (rgb * known, known))
    return rgb.lerp(total / share.clamp(min=1e-3), specks * (share > 0))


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
