"""Seeded random values. Each thing draws from its own stream, so nothing shifts anything else."""

import zlib

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from numpy.typing import ArrayLike
from torch import Tensor

Key = tuple[int | str, ...]


def stream(*key: int | str) -> Generator:
    """The same numbers for the same key, on any machine."""
    return np.random.default_rng([zlib.crc32(str(word).encode()) for word in key])


def noise_source(rng: Generator, device: torch.device) -> torch.Generator:
    """For per-pixel noise, which is too much to draw on the host."""
    return torch.Generator(device).manual_seed(int(rng.integers(2**32)))


def floats(values: ArrayLike, device: torch.device) -> Tensor:
    return torch.as_tensor(np.array(values, dtype=np.float32), device=device)


def wander(rng: Generator, time: np.ndarray, period: float) -> np.ndarray:
    """A smooth curve over `time` with unit variance, that turns about once per `period`."""
    rates = 2 * np.pi / (period * rng.uniform(0.6, 1.8, 3))
    return np.sqrt(2 / 3) * np.sin(time[:, None] * rates + rng.uniform(0, 2 * np.pi, 3)).sum(1)


def blotches(
    rng: Generator, cells: tuple[int, int, int], size: tuple[int, int], device: torch.device
) -> Tensor:
    """(channels, *size) smooth noise from (channels, rows, columns) independent normal values."""
    coarse = floats(rng.normal(size=cells), device)
    return F.interpolate(coarse[None], size, mode="bilinear", align_corners=True)[0]
