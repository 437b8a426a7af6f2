"""Painting skin and features. Paint is laid out on the mean head, and follows each shape."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rgbd_face.simulation.head_shape import EYE_X, EYE_Y, MOUTH_X, MOUTH_Y, blob, ramp
from rgbd_face.simulation.randomness import blotches, floats

# Colours are display values from 0 to 1 of red, green, blue and infrared.
_SKIN_TONES = np.array([[0.93, 0.77, 0.68, 0.8], [0.78, 0.58, 0.45, 0.78], [0.4, 0.27, 0.2, 0.68]])
_IRISES = np.array([[0.16, 0.1, 0.07, 0.4], [0.33, 0.22, 0.12, 0.4], [0.33, 0.43, 0.5, 0.35]])
_HAIR_COLOURS = np.array(
    [
        [0.09, 0.08, 0.08, 0.36],
        [0.2, 0.14, 0.1, 0.42],
        [0.36, 0.24, 0.15, 0.5],
        [0.66, 0.53, 0.34, 0.62],
        [0.5, 0.25, 0.13, 0.55],
        [0.58, 0.57, 0.56, 0.62],
    ]
)


@dataclass(frozen=True, eq=False)
class Colouring:
    """A person's (4,) skin and hair colours."""

    skin: np.ndarray
    hair: np.ndarray

    @classmethod
    def draw(cls, rng: Generator) -> Self:
        tone = 2 * rng.beta(1.3, 2)
        skin = np.array([np.interp(tone, [0, 1, 2], channel) for channel in _SKIN_TONES.T])
        odds = [0.2, 0.28, 0.22, 0.15, 0.06, 0.09] if tone < 1 else [0.65, 0.28, 0, 0, 0, 0.07]
        hair = rng.choice(_HAIR_COLOURS, p=odds) * rng.uniform(0.85, 1.15)
        return cls(skin * rng.normal(1, 0.015, 4), hair)


class Painter:
    """A (4, h, w) `picture` whose texels lie at (3, h, w) `places` on the mean head, in mm."""

    def __init__(self, places: Tensor, colour: np.ndarray) -> None:
        self.x, self.y, self.z = places
        self.side = self.x.abs()
        self.front = ramp(self.z, 20, 50)
        self.picture = floats(colour, places.device)[:, None, None].repeat(1, *self.x.shape)

    def coat(self, colour: np.ndarray | tuple[float, ...] | Tensor, cover: Tensor) -> None:
        if not isinstance(colour, Tensor):
            colour = floats(colour, cover.device)[:, None, None]
        self.picture.lerp_(colour, cover)

    def shade(self, amount: Tensor) -> None:
        self.picture.mul_(1 - amount)

    def spot(self, x: float, y: float, rx: float, ry: float) -> Tensor:
        """A soft patch on both halves of the face."""
        return blob(self.side, self.y, x, y, rx, ry) * self.front

    def grain(self, rng: Generator, rows: int, columns: int) -> Tensor:
        height, width = self.x.shape
        return blotches(rng, (1, rows, columns), (height, width), self.x.device)[0]


def _paint_skin(painter: Painter, rng: Generator, skin: np.ndarray) -> None:
    painter.shade(0.018 * painter.grain(rng, 12, 14) + 0.012 * painter.grain(rng, 45, 50))
    flush = painter.spot(44, -2, 20, 20) + painter.spot(0, 3, 12, 12)
    painter.coat(skin * (1, 0.8, 0.82, 1), rng.uniform(0.1, 0.6) * flush)
    age = rng.beta(1.5, 2.5)
    fold = painter.side - (20 + 15 * ramp(painter.y, 5, -45))
    furrows = (painter.y * rng.uniform(0.5, 0.8) + rng.uniform(0, 6)).sin().clamp_(min=0)
    painter.shade(
        rng.uniform(0.08, 0.26) * painter.spot(26, 38, 18, 11)  # the sockets get little light
        + (0.03 + 0.16 * age) * painter.spot(30, 23, 14, 4)
        + (0.04 + 0.2 * age) * blob(fold, painter.y, 0, -18, 3, 20) * painter.front
        + 0.1 * age * furrows * painter.spot(0, 80, 45, 14)
        + 0.16 * painter.spot(0, -10, 15, 5)
        + 0.14 * painter.spot(18, -3, 3, 8)
        + 0.13 * painter.spot(0, -50, 17, 4)
        + 0.2 * blob(painter.z, painter.y, 55, -90, 40, 20)
    )
    painter.shade(0.7 * painter.spot(9, -6.5, 4.6, 2.6))  # nostrils
    for _ in range(rng.poisson(1.5)):
        size = rng.uniform(1.3, 3)
        mole = blob(painter.x, painter.y, rng.uniform(-58, 58), rng.uniform(-65, 85), size, size)
        painter.shade(rng.uniform(0.3, 0.6) * mole * painter.front)


def _paint_eyes(painter: Painter, rng: Generator) -> None:
    width, height = rng.normal(14, 0.9), rng.uniform(3.6, 6)
    across = painter.side - EYE_X
    up = painter.y - EYE_Y - rng.normal(0.05, 0.06) * across
    arch = height * (1 - (across / width) ** 2)
    opening = ramp(torch.minimum(arch - up, 0.8 * arch + up), -0.7, 0.7) * painter.front
    lid = ramp(across.abs(), width + 3, width - 2) * painter.front
    painter.shade(
        rng.uniform(0.05, 0.3) * ramp((up - arch - rng.uniform(3, 6)).abs(), 2, 0.3) * lid
    )
    radius = torch.hypot(across, painter.y - EYE_Y - 0.6)
    painter.coat((0.8, 0.76, 0.73, 0.65), opening)
    painter.coat(rng.choice(_IRISES, p=(0.5, 0.3, 0.2)), ramp(radius, 6.8, 5.4) * opening)
    painter.shade(0.85 * ramp(radius, 3.2, 1.8) * opening)
    painter.shade(0.75 * ramp((up - arch).abs(), rng.uniform(1.6, 3), 0.4) * lid)
    painter.shade(0.2 * ramp((up + 0.8 * arch).abs(), 1.6, 0.3) * lid)


def _paint_brows(painter: Painter, rng: Generator, hair: np.ndarray) -> None:
    inner, outer = rng.uniform(6, 16), rng.uniform(52, 61)
    along = (painter.side - inner) / (outer - inner)
    line = rng.normal(52, 2.2) + rng.normal(0, 3) * along
    line = line + rng.uniform(1, 6) * (1 - 4 * (along - 0.55) ** 2)
    thickness = rng.uniform(2.4, 6) * (1 - 0.55 * along.clamp(0, 1) ** 2)
    cover = ramp((painter.y - line).abs() - thickness, 1.5, -1.5)
    cover *= ramp((along - 0.5).abs(), 0.58, 0.4) * painter.front
    density = rng.uniform(0.6, 0.95) + 0.1 * painter.grain(rng, 60, 110)
    painter.coat(0.75 * hair, cover * density.clamp_(0, 1))


def _paint_mouth(painter: Painter, rng: Generator, skin: np.ndarray) -> None:
    fullness, redness = rng.uniform(0.7, 1.35), rng.uniform(0.66, 0.85)
    taper, up = 1 - (painter.side / (MOUTH_X + 1)) ** 2, painter.y - MOUTH_Y
    upper = fullness * (8 * taper - 2 * painter.spot(0, MOUTH_Y, 4, 100)) - up
    lips = ramp(torch.minimum(upper, 10 * fullness * taper + up), -1, 1) * painter.front
    painter.coat(skin * (0.93, redness, redness + 0.06, 1) * rng.uniform(0.85, 1), lips)
    between = ramp(painter.side, MOUTH_X + 3, MOUTH_X - 1) * painter.front
    painter.shade(0.35 * ramp(up.abs(), 2.5, 0.5) * between)
    painter.coat((0.2, 0.08, 0.08, 0.25), ramp(up.abs(), 0.7, 0.3) * between)


def paint_face(painter: Painter, rng: Generator, colouring: Colouring) -> None:
    """What stays the same from day to day: skin, lines, moles, eyes, brows and lips."""
    _paint_skin(painter, rng, colouring.skin)
    _paint_eyes(painter, rng)
    _paint_brows(painter, rng, colouring.hair)
    _paint_mouth(painter, rng, colouring.skin)
