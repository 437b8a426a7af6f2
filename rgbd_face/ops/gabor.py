"""A Gabor filter bank as matrix products.

A wave under a round Gaussian is a column filter times a row filter. On a picture as small as a
face, each of those is best applied as a matrix, which holds only the outputs that are wanted.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

# The Gaussian's deviation in wavelengths (one octave of bandwidth), and its reach in deviations.
SPREAD, REACH = 0.56, 3
# Responses per pass. On a CPU they must stay in its cache.
_CPU_CHUNK, _GPU_CHUNK = 2**18, 2**26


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
    down, across = _bank(height, width, wavelengths, orientations, stride, images.device)
    filters, rows, columns = len(across), down.shape[1], across.shape[2] // 2
    magnitudes = down.new_empty(count, filters, rows, columns)
    chunk = max(1, (_GPU_CHUNK if images.is_cuda else _CPU_CHUNK) // (filters * rows * width))
    for part, out in zip(images[:, 0].float().split(chunk), magnitudes.split(chunk), strict=True):
        halfway = torch.einsum("fycj,njx->fnycx", down, part)
        both = halfway.reshape(filters, len(part) * rows, 2 * width) @ across
        real, imaginary = both.view(filters, len(part), rows, 2, columns).transpose(0, 1).unbind(3)
        torch.mul(real, real, out=out).addcmul_(imaginary, imaginary).sqrt_()
    return magnitudes


@lru_cache(maxsize=8)
def _bank(
    height: int,
    width: int,
    wavelengths: tuple[float, ...],
    orientations: int,
    stride: int,
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    """(F, h, 2, H) from real to complex columns, and (F, 2 W, 2 w) from complex to complex rows."""
    angles = torch.arange(orientations, dtype=torch.float64) * math.pi / orientations
    down, across = (
        torch.cat([_axis_filters(side, length, share, stride) for length in wavelengths])
        for side, share in ((height, angles.sin()), (width, angles.cos()))
    )
    down = torch.stack([down.real, down.imag], dim=2)
    across = torch.cat([across, 1j * across], dim=2).mT
    across = torch.cat([across.real, across.imag], dim=2)
    return down.to(device, torch.float32), across.to(device, torch.float32)


def _axis_filters(side: int, wavelength: float, shares: Tensor, stride: int) -> Tensor:
    """(K, outputs, side) complex, for waves with (K,) `shares` of their direction on this axis."""
    deviation = SPREAD * wavelength
    reach = math.ceil(REACH * deviation)
    offsets = torch.arange(-reach, reach + 1)
    envelope = (-0.5 * (offsets.double() / deviation) ** 2).softmax(0)
    taps = envelope * (1j * math.tau / wavelength * shares[:, None] * offsets).exp()
    sources = (torch.arange(stride // 2, side, stride)[:, None] + offsets).clamp(0, side - 1)
    picks = torch.nn.functional.one_hot(sources, side).to(taps.dtype)
    return torch.einsum("kt,ots->kos", taps, picks)
