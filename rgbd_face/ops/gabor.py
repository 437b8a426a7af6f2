"""A Gabor filter bank as matrix products.

A wave under a round Gaussian is a column filter times a row filter. On a picture as small as a
face, each of those is best applied as a matrix, which holds only the outputs that are wanted.
A direction and its mirror image are made of the same four real products, so those are shared.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

# The Gaussian's deviation in wavelengths (one octave of bandwidth), and its reach in deviations.
SPREAD, REACH = 0.56, 3
# Responses per pass. On a CPU they must stay in its cache.
_CPU_CHUNK, _GPU_CHUNK = 2**17, 2**25


def gabor_magnitudes(
    images: Tensor, wavelengths: tuple[float, ...], orientations: int, stride: int = 1
) -> Tensor:
    """The magnitude of each complex filter's response. The border is repeated outwards.

    Args:
        images: (N, 1, H, W).
        wavelengths: in pixels. Each filter's Gaussian sums to 1.
        orientations: directions of the wave over half a turn, from rightwards towards downwards.
        stride: keep the pixels `stride // 2 :: stride` of each axis.

    Returns:
        (N, wavelengths * orientations, h, w) float32.

    >>> gabor_magnitudes(torch.rand(2, 1, 64, 64), (4, 8), 8, stride=4).shape
    torch.Size([2, 16, 16, 16])
    """
    count, _, height, width = images.shape
    bank = [
        [torch.as_tensor(matrices, device=images.device) for matrices in pair]
        for pair in _bank(height, width, wavelengths, orientations, stride)
    ]
    scales, rows, columns = len(wavelengths), bank[0][0].shape[2], bank[0][1].shape[3]
    result = bank[0][0].new_empty(count, scales, orientations, rows, columns)
    chunk = max(1, (_GPU_CHUNK if images.is_cuda else _CPU_CHUNK) // (scales * rows * width))
    for start in range(0, count, chunk):
        # With the pictures side by side, neither product needs a copy.
        strip = images[start : start + chunk, 0].float().transpose(0, 1).flatten(1)
        out = result[start : start + chunk].permute(2, 1, 3, 0, 4)
        for turn, (down, across) in enumerate(bank):
            products = (down @ strip).view(scales, -1, width) @ across.flatten(2)
            products = products.view(*down.shape[:3], -1, *across.shape[2:])
            terms = [term for half in products.unbind(1) for term in half.unbind(3)]
            if len(terms) == 2:
                _power(terms[0], terms[1], out[turn])
            else:
                cos_cos, cos_sin, sin_cos, sin_sin = terms
                _power(cos_cos - sin_sin, sin_cos + cos_sin, out[turn])
                _power(cos_cos + sin_sin, sin_cos - cos_sin, out[-turn])
        out.sqrt_()
    return result.flatten(1, 2)


def _power(real: Tensor, imaginary: Tensor, out: Tensor) -> None:
    torch.addcmul(real * real, imaginary, imaginary, out=out)


# Arrays are cached, since a tensor made while a model is traced cannot be used afterwards.
@lru_cache(maxsize=8)
def _bank(
    height: int, width: int, wavelengths: tuple[float, ...], orientations: int, stride: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Per direction up to a quarter turn: (scales, parts, h, H) and (scales, W, parts, w)."""
    bank = []
    for turn in range(orientations // 2 + 1):
        angle = math.pi * turn / orientations
        down, across = (
            np.stack([_axis_filter(side, length, share, stride) for length in wavelengths])
            for side, share in ((height, math.sin(angle)), (width, math.cos(angle)))
        )
        bank.append((down.copy(), across.transpose(0, 3, 1, 2).copy()))
    return bank


def _axis_filter(side: int, wavelength: float, share: float, stride: int) -> np.ndarray:
    """(parts, outputs, side): a cosine, and a sine unless the wave has no `share` in this axis."""
    deviation = SPREAD * wavelength
    reach = math.ceil(REACH * deviation)
    offsets = np.arange(-reach, reach + 1)
    phase = math.tau * share / wavelength * offsets
    waves = np.stack([np.cos(phase), np.sin(phase)] if share > 1e-9 else [np.cos(phase)])
    envelope = np.exp(-0.5 * (offsets / deviation) ** 2)
    sources = (np.arange(stride // 2, side, stride)[:, None] + offsets).clip(0, side - 1)
    taps = waves * envelope / envelope.sum()
    return np.einsum("pt,ots->pos", taps, np.eye(side)[sources]).astype(np.float32)
