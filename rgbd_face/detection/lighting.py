"""Patches in which a face can be seen whatever the light."""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from rgbd_face.detection.base import require
from rgbd_face.ops.padding import put, rows_where
from rgbd_face.ops.roi import roi_align
from rgbd_face.structures import Frames

# Grey levels of the middle of a patch: what a dim one is raised to, and below which it is dark.
_WELL_LIT, _DARK = 80.0, 25.0
_INFRARED_LEVEL = 150.0
# The mean level below which a whole picture is dim.
_DIM = 35.0
# The blur that hides the noise of the dark: in a picture's pixels, and as a share of a patch.
_PICTURE_GRAIN, _PATCH_GRAIN = 1.0, 0.01


def whole_pictures(frames: Frames, detector: str) -> Tensor:
    """(N, 3, H, W) from 0 to 255: colour, or infrared where there is no colour."""
    if frames.rgb is not None or frames.ir is None:
        return require(frames, "rgb", detector)
    # The sensor's own lamp lights the nearest person best, so the brightest tenth sets the level.
    grey = frames.ir.clamp(min=0).sqrt()
    samples = grey[..., ::4, ::4].flatten(1)
    level = samples.where(samples > 0, torch.nan).nanquantile(0.9, dim=1).nan_to_num(1)
    grey *= _INFRARED_LEVEL / level[:, None, None, None]
    return grey.clamp_(max=255).expand(-1, 3, -1, -1)


def dim_pictures(rgb: Tensor) -> tuple[Tensor, Tensor]:
    """(D,) which of (N, 3, H, W) pictures are dim, and those, brightened."""
    level = rgb[..., ::8, ::8].float().mean((1, 2, 3))
    rows = rows_where((level < _DIM) & (level > 0))
    return rows, _brightened(
        rgb[rows].to(torch.float32, memory_format=torch.contiguous_format),
        level[rows],
        _PICTURE_GRAIN,
    )


def colour_patches(rgb: Tensor, frame: Tensor, boxes: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """(K, 3, size, size) from 0 to 255, brightened where dim, and (K,) which were dark."""
    return lit_patches(roi_align(rgb, frame, boxes, size, antialias=False))


def lit_patches(patches: Tensor) -> tuple[Tensor, Tensor]:
    """As `colour_patches`, of patches that are cut already. They may be overwritten."""
    level = _middle_level(patches).flatten()
    return _brightened(patches, level, patches.shape[-1] * _PATCH_GRAIN), level < _DARK


def _brightened(pictures: Tensor, level: Tensor, grain: float) -> Tensor:
    """Gain raises noise too, so dark pictures are blurred by `grain` pixels, and their hue more."""
    pictures *= (_WELL_LIT / level.clamp(min=1)).clamp(min=1)[:, None, None, None]
    if len(dark := rows_where(level < _DARK)):
        noisy = pictures[dark]
        grey = _blur(noisy.mean(1, keepdim=True), grain)
        coarse = avg_pool2d(noisy, max(1, round(3 * grain)), ceil_mode=True)
        hue = _blur(coarse - coarse.mean(1, keepdim=True), 1.5)
        pictures = put(pictures, dark, grey + interpolate(hue, noisy.shape[2:], mode="bilinear"))
    return pictures.clamp_(0, 255)


def _blur(pictures: Tensor, sigma: float) -> Tensor:
    """A Gaussian, as shifted sums. A CPU is slow at convolving one channel."""
    reach = round(2 * sigma)
    taps = [math.exp(-0.5 * (step / sigma) ** 2) for step in range(-reach, reach + 1)]
    blurred = pad(pictures, (reach,) * 4, "replicate")
    for axis in (2, 3):
        shifted = [blurred.narrow(axis, start, pictures.shape[axis]) for start in range(len(taps))]
        blurred = shifted[0] * (taps[0] / sum(taps))
        for view, tap in zip(shifted[1:], taps[1:], strict=True):
            blurred.add_(view, alpha=tap / sum(taps))
    return blurred


def infrared_patches(frames: Frames, frame: Tensor, boxes: Tensor, size: int) -> Tensor:
    """(K, 3, size, size) grey from 0 to 255, with a camera's gamma, alike at every distance."""
    assert frames.ir is not None
    patches = roi_align(frames.ir, frame, boxes / frames.depth_step, size, antialias=False)
    patches = patches.clamp_(min=0).sqrt_()
    patches *= _INFRARED_LEVEL / _middle_level(patches).clamp(min=1e-6)
    return patches.clamp_(max=255).expand(-1, 3, -1, -1)


def _middle_level(patches: Tensor) -> Tensor:
    third = patches.shape[-1] // 3
    return patches[..., third:-third, third:-third].mean((1, 2, 3), keepdim=True)
