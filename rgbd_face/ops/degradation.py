"""What distance, poor light and a coarse sensor do to a face crop, drawn from wide ranges."""

import math
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from rgbd_face.ops.regions import crop_grid
from rgbd_face.structures.faces import FACE_DISTANCE

# Sensor pixels across a crop, which is about 1.4 faces wide.
_FEW_PIXELS, _MANY_PIXELS = (15, 40), (36, 112)
# Exposure, where 1 is as captured, and noise in levels of 255.
_DIM, _BRIGHT, _NOISE = (0.04, 0.3), (0.4, 1.3), (1, 5)
_DEPTH_PIXELS, _DEPTH_STEP, _DEPTH_NOISE = (24, 128), (0.0005, 0.014), (0.0001, 0.003)


class Draws:
    """A random value for each of `count` pictures, shaped (count, 1, 1, 1)."""

    def __init__(self, count: int, generator: torch.Generator) -> None:
        self.count, self.generator = count, generator

    @classmethod
    def seeded(cls, count: int, device: torch.device, host: torch.Generator | None = None) -> Self:
        """On `device`, since noise for every pixel is too much to draw on the `host`."""
        seed = int(torch.randint(2**62, (), generator=host))
        return cls(count, torch.Generator(device).manual_seed(seed))

    def uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        empty = torch.empty(self.count, channels, 1, 1, device=self.generator.device)
        return empty.uniform_(low, high, generator=self.generator)

    def between(self, low: float, high: float, channels: int = 1) -> Tensor:
        """Each doubling is as likely as any other."""
        return self.uniform(math.log(low), math.log(high), channels).exp()

    def noise(self, like: Tensor) -> Tensor:
        return torch.empty_like(like).normal_(generator=self.generator)


def misalignment(size: int, draws: Draws) -> Tensor:
    """(N, size, size, 2) where to sample crops so that they are a little off, and half mirrored."""
    zoom, roll = draws.between(0.94, 1.06), draws.uniform(-0.08, 0.08)
    x, y = crop_grid(size, zoom.device).unbind(-1)
    across = (zoom * x - roll * y + draws.uniform(-0.04, 0.04)) * draws.uniform(-1, 1).sign()
    return torch.cat([across, zoom * y + roll * x + draws.uniform(-0.04, 0.04)], 1).movedim(1, 3)


def relight(rgb: Tensor, draws: Draws) -> Tensor:
    """(N, 3, S, S) from 0 to 255 under another lamp and tone curve."""
    x, y = crop_grid(rgb.shape[-1], rgb.device).unbind(-1)
    slope = (draws.uniform(-0.3, 0.3) * x + draws.uniform(-0.3, 0.3) * y).exp()
    toned = (rgb / 128).clamp(min=1e-6).log().mul(draws.between(0.8, 1.5)).exp() * 128
    coloured = toned.mean(1, keepdim=True).lerp(toned, draws.between(0.7, 1.4))
    lit = coloured * slope * draws.between(0.95, 1.05, channels=3)
    return lit.clamp(0, 255) * (rgb > 0).any(1, keepdim=True)


def blend_faces(rgb: Tensor, draws: Draws) -> Tensor:
    """(N, 3, S, S) aligned faces -> new ones, each made of patches of itself and the one before."""
    size = rgb.shape[-1]
    patches = draws.noise(rgb.new_empty(len(rgb), 1, 4, 2))
    patches = interpolate(torch.cat([patches, patches.flip(3)], dim=3), size, mode="bilinear")
    return rgb.lerp(rgb.roll(1, dims=0), (1.5 * patches).sigmoid())


def degrade_colour(rgb: Tensor, draws: Draws) -> Tensor:
    """(N, 3, S, S) from 0 to 255 as a small or a dark picture; one in ten is both."""
    kind = draws.uniform()
    is_small, is_dark = kind < 0.6, kind > 0.5
    pixels = draws.between(*_FEW_PIXELS).where(is_small, draws.between(*_MANY_PIXELS))
    gain = draws.between(*_DIM).where(is_dark, draws.between(*_BRIGHT))
    step = (rgb.shape[-1] / pixels).clamp(min=1)
    down, across = (_shrinking(rgb, step, step * draws.between(0.2, 0.65)) for _ in range(2))
    sensed = down @ rgb @ across.mT * gain
    # Demosaicing and compression leave noise that the channels partly share.
    shared = draws.uniform(-1, 0.8).relu()
    noise = draws.noise(sensed) * (1 - shared).sqrt() + draws.noise(sensed[:, :1]) * shared.sqrt()
    levels = (sensed + noise * draws.between(*_NOISE)).round().clamp(0, 255)
    enlarge = _enlarging(rgb, step)
    return enlarge @ levels @ enlarge.mT


def blur_colour(rgb: Tensor, step: Tensor, draws: Draws) -> Tensor:
    """(N, 3, S, S) as seen by noisy pixels that are (N, 1, 1, 1) `step` times as large."""
    shrink, enlarge = _shrinking(rgb, step, step * draws.between(0.3, 0.8)), _enlarging(rgb, step)
    blurred = enlarge @ (shrink @ rgb @ shrink.mT) @ enlarge.mT
    return blurred + draws.noise(rgb) * draws.between(0.3, 3)


def degrade_depth(depth: Tensor, draws: Draws) -> Tensor:
    """(N, 1, S, S) as `Faces` holds it, smoothed, coarser and in steps. 0 stays missing."""
    step = (depth.shape[-1] / draws.between(*_DEPTH_PIXELS)).clamp(min=1)
    shrink = _shrinking(depth, step, step * draws.between(0.3, 1.0))
    enlarge = _enlarging(depth, step)
    valid = (depth > 0).to(depth.dtype)
    total, share = (shrink @ x @ shrink.mT for x in ((depth - FACE_DISTANCE) * valid, valid))
    relief = total / share.clamp(min=1e-3) + draws.noise(total) * draws.between(*_DEPTH_NOISE)
    unit, offset = draws.between(*_DEPTH_STEP), draws.uniform()
    relief = ((relief / unit + offset).round() - offset) * unit
    kept = (share * (1 + 0.12 * draws.noise(share)) > draws.uniform(0.35, 0.65)).to(depth.dtype)
    total, share = (enlarge @ x @ enlarge.mT for x in (relief * kept, kept))
    return torch.where(share >= 0.5, total / share + FACE_DISTANCE, 0)


def _offsets(pictures: Tensor, step: Tensor) -> Tensor:
    """(N, 1, S, S): from each crop pixel (columns) to each sensor pixel (rows).

    The sensor's pixels fill a corner of a tensor of the crop's size, so any mix stays one batch.
    """
    centres = torch.arange(pictures.shape[-1], device=pictures.device) + 0.5
    return centres[:, None] * step - centres


def _shrinking(pictures: Tensor, step: Tensor, blur: Tensor) -> Tensor:
    exponent = -0.5 * (_offsets(pictures, step) / blur).square()
    # The floor keeps denormal numbers out, on which a CPU is many times slower.
    return (exponent - exponent.amax(-1, keepdim=True)).clamp(min=-20).softmax(-1)


def _enlarging(pictures: Tensor, step: Tensor) -> Tensor:
    weights = (1 - _offsets(pictures, step).mT.abs() / step).relu()
    return weights / weights.sum(-1, keepdim=True)
