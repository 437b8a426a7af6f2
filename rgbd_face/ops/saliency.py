"""Visual saliency (Itti, Koch and Niebur 1998), with its scales brought down to a face crop."""

import math
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import conv2d, interpolate, pad

from rgbd_face.devices import can_antialias

# Pyramid levels, where level n is 2^n times smaller. The paper's 2 to 4, with surrounds 3 or 4
# below, need at least 256 pixels.
_CENTRES, _SURROUNDS = (1, 2), (2, 3)
_GABOR_RADIUS, _GABOR_SIGMA, _GABOR_WAVELENGTH = 3, 1.5, 4.0
# Intensity, the two colour opponencies, and the four orientations.
_GROUPS = (1, 2, 4)
# Contrast below this is rounding error, which must not be scaled up into peaks.
_ROUNDING = 1e-5


def saliency(rgb: Tensor) -> Tensor:
    """How much each place stands out from its surroundings in brightness, colour and direction.

    Args:
        rgb: (N, 3, H, W) uint8.

    Returns:
        (N, 1, H/2, W/2) float32 from 0 to 1.

    >>> saliency(torch.zeros(2, 3, 64, 64, dtype=torch.uint8)).shape
    torch.Size([2, 1, 32, 32])
    """
    image, bank, levels = rgb / 255, _gabor_bank(rgb.device), {}
    for level in range(1, max(_CENTRES) + max(_SURROUNDS) + 1):
        size = [max(1, side // 2) for side in image.shape[-2:]]
        image = interpolate(image, size, mode="bilinear", antialias=can_antialias(image))
        levels[level] = _early_features(image, bank)

    total = torch.zeros_like(levels[min(_CENTRES)])
    for centre, gap in product(_CENTRES, _SURROUNDS):
        contrast = (levels[centre] - _resize_like(levels[centre + gap], levels[centre])).abs()
        total += _resize_like(_promote_lone_peaks((contrast - _ROUNDING).relu()), total)
    conspicuity = torch.stack([maps.sum(1) for maps in total.split(list(_GROUPS), dim=1)], dim=1)
    return _promote_lone_peaks(conspicuity).mean(1, keepdim=True)


def _resize_like(maps: Tensor, other: Tensor) -> Tensor:
    size = other.shape[-2:]
    if maps.shape[-2:] == size:
        return maps
    if not (maps.is_cuda and len(maps)):
        return interpolate(maps, size, mode="bilinear")
    # A GPU works through a batch one map after another, unless the maps are the last axis.
    stacked = maps.flatten(0, 1)[None].contiguous(memory_format=torch.channels_last)
    return interpolate(stacked, size, mode="bilinear").contiguous().view(*maps.shape[:2], *size)


def _early_features(image: Tensor, bank: Tensor) -> Tensor:
    """(N, 3, H, W) in 0 to 1 -> (N, 7, H, W)."""
    intensity = image.mean(1, keepdim=True)
    lit = intensity > intensity.amax((2, 3), keepdim=True) / 10  # Hue is noise in the dark.
    r, g, b = (image * lit / intensity.clamp(min=1e-6)).split(1, dim=1)
    red, green = (r - (g + b) / 2).relu(), (g - (r + b) / 2).relu()
    blue, yellow = (b - (r + g) / 2).relu(), ((r + g) / 2 - (r - g).abs() / 2 - b).relu()
    padded = pad(intensity, (_GABOR_RADIUS,) * 4, mode="replicate")
    # As groups of one, since a GPU rounds other convolutions' inputs to three digits.
    even, odd = conv2d(padded.expand(-1, len(bank), -1, -1), bank, groups=len(bank)).chunk(2, dim=1)
    energy = (even * even + odd * odd).sqrt()
    return torch.cat([intensity, red - green, blue - yellow, energy], dim=1)


def _gabor_bank(device: torch.device) -> Tensor:
    """(8, 1, k, k): even filters at 0, 45, 90 and 135 degrees, then the odd ones."""
    offsets = torch.arange(-_GABOR_RADIUS, _GABOR_RADIUS + 1.0, device=device)
    x, y = offsets[None, None, :], offsets[None, :, None]
    angles = torch.arange(4, device=device)[:, None, None] * math.pi / 4
    phase = (x * angles.cos() + y * angles.sin()) * 2 * math.pi / _GABOR_WAVELENGTH
    envelope = torch.exp(-(x**2 + y**2) / (2 * _GABOR_SIGMA**2))
    bank = torch.cat([phase.cos(), phase.sin()]) * envelope / envelope.sum()
    return (bank - bank.mean((1, 2), keepdim=True))[:, None]


def _promote_lone_peaks(maps: Tensor) -> Tensor:
    """The paper's N(): scale to a peak of 1, then by (1 - mean of the other local maxima)^2."""
    maps = maps / maps.amax((2, 3), keepdim=True).clamp(min=1e-12)
    padded = pad(maps, (1, 1, 1, 1))
    across = torch.maximum(padded[..., 1:-1, :-2], padded[..., 1:-1, 2:])
    around = torch.maximum(across, torch.maximum(padded[..., :-2, 1:-1], padded[..., 2:, 1:-1]))
    other_peaks = ((maps >= around) & (maps > 0.1) & (maps < 1)).float()
    count = other_peaks.sum((2, 3), keepdim=True).clamp(min=1)
    return maps * (1 - (maps * other_peaks).sum((2, 3), keepdim=True) / count) ** 2
