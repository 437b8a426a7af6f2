"""Colour pictures in the forms that people hold them in Python."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.images import read_rgb

_CHANNELS = (3, 1, 4)
# Resampling overshoots 1 a little, and no picture from 0 to 255 is this dark.
_UNIT_RANGE = 1.5


def as_pictures(pictures: Any) -> list[Tensor]:
    """One picture, a batch or a list, as (3, H, W) uint8 tensors on the device that each was on.

    Args:
        pictures: paths, PIL images, arrays or tensors. They may be grey, RGB or RGBA, with the
            channels first or last, and hold integers to 255, or floats to 1 or to 255.

    >>> [tuple(picture.shape) for picture in as_pictures(np.ones((2, 8, 6, 3)))]
    [(3, 8, 6), (3, 8, 6)]
    """
    if isinstance(pictures, list | tuple):
        return [picture for each in pictures for picture in as_pictures(each)]
    if isinstance(pictures, str | PathLike):
        return [read_rgb(Path(pictures).expanduser())]
    if isinstance(pictures, Image.Image):
        upright = ImageOps.exif_transpose(pictures)
        pictures = np.asarray(upright if upright.mode[0] in "IF" else upright.convert("RGB"))
    if isinstance(pictures, np.ndarray):
        pictures = torch.from_numpy(pictures.copy())
    if not isinstance(pictures, Tensor):
        raise UserError(
            f"A picture must be a path, a PIL image, an array or a tensor, not {type(pictures)}."
        )
    batch = _channels_first(pictures.detach())
    return list(as_levels(batch[:, :3]).expand(-1, 3, -1, -1))


def as_levels(pictures: Tensor) -> Tensor:
    """Pictures of any shape as uint8. Floats that stay below 1.5 are taken to run from 0 to 1."""
    if pictures.dtype == torch.uint8 or not pictures.numel():
        return pictures.byte()
    values = pictures.float()
    low, high = float(values.min()), float(values.max())
    top = 1 if pictures.is_floating_point() and high < _UNIT_RANGE else 255
    if not (low > -high / 4 - 1e-6 and high < top * _UNIT_RANGE):
        raise UserError(
            f"A picture's values run from {low:g} to {high:g}. Give them from 0 to 255, or as "
            "floats from 0 to 1, before any normalisation."
        )
    return (values * (255 / top)).round().clamp(0, 255).byte()


def _channels_first(pictures: Tensor) -> Tensor:
    """(N, C, H, W). Three axes with no room for channels are a batch of grey pictures."""
    if pictures.ndim in (2, 3, 4):
        batch = pictures.reshape(*[1] * (4 - pictures.ndim), *pictures.shape)
        for channels in _CHANNELS:
            for axis in (1, 3):
                if batch.shape[axis] == channels:
                    return batch.movedim(axis, 1)
        if pictures.ndim == 3:
            return pictures[:, None]
    raise UserError(
        f"An array of shape {tuple(pictures.shape)} is no picture. Give (H, W), (H, W, C) or "
        "(C, H, W) with 1, 3 or 4 channels, or a batch of those."
    )
