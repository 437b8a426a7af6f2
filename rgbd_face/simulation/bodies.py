"""Clothed bodies: a trunk and four limbs, each a tube of level slices."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rgbd_face.simulation.heads import Poses
from rgbd_face.simulation.randomness import blotches, floats
from rgbd_face.simulation.rendering import GAMMA, Surface

# Height of the middle of the head above the floor, for a body of scale 1.
HEAD_HEIGHT = 1.58
# Each slice is x, y, z of its centre, half width and half depth, from the middle of the head.
_TRUNK = (
    (0, -0.1, -0.012, 0.045, 0.04),
    (0, -0.122, -0.012, 0.072, 0.066),
    (0, -0.15, -0.015, 0.14, 0.078),
    (0, -0.185, -0.015, 0.195, 0.092),
    (0, -0.3, 0, 0.175, 0.118),
    (0, -0.5, 0, 0.155, 0.11),
    (0, -0.64, 0, 0.17, 0.115),
    (0, -0.74, 0, 0.175, 0.112),
    (0, -0.76, 0, 0.001, 0.001),
)
_ARM = (
    (0.17, -0.17, -0.015, 0.001, 0.001),
    (0.18, -0.19, -0.015, 0.04, 0.045),
    (0.2, -0.26, -0.015, 0.05, 0.055),
    (0.225, -0.47, -0.02, 0.041, 0.044),
    (0.235, -0.58, 0.01, 0.038, 0.04),
    (0.24, -0.71, 0.04, 0.026, 0.03),
    (0.24, -0.78, 0.055, 0.02, 0.045),
    (0.235, -0.86, 0.065, 0.014, 0.035),
    (0.23, -0.88, 0.065, 0.001, 0.001),
)
_LEG = (
    (0.08, -0.66, 0, 0.06, 0.07),
    (0.088, -0.78, 0, 0.088, 0.098),
    (0.092, -0.95, 0.01, 0.074, 0.08),
    (0.095, -1.1, 0.015, 0.056, 0.06),
    (0.095, -1.25, -0.01, 0.056, 0.062),
    (0.095, -1.49, -0.01, 0.04, 0.045),
    (0.1, -1.53, 0.04, 0.046, 0.11),
    (0.1, -HEAD_HEIGHT + 0.002, 0.05, 0.048, 0.13),
    (0.1, -HEAD_HEIGHT, 0.05, 0.001, 0.001),
)
# For the trunk, arms and legs: the height of the joint, and the share of the stride it swings.
_JOINTS = ((0, 0), (-0.2, 0.7), (-0.2, -0.7), (-0.7, -1), (-0.7, 1))
_PAINT_SIZE = (65, 48)


def tubes(slices: Tensor) -> Tensor:
    """(P, R, 5) slices to (P, R, 17, 3) points."""
    angle = torch.linspace(-torch.pi, torch.pi, 17, device=slices.device)
    x, y, z, width, depth = slices[..., None].unbind(-2)
    around = (x + width * angle.sin(), y, z + depth * angle.cos())
    return torch.stack(torch.broadcast_tensors(*around), dim=-1)


def _cloth(rng: Generator, brightest: float, device: torch.device) -> Tensor:
    """(4, h, w) linear reflectance: one colour with creases, and sometimes stripes."""
    grey = rng.uniform(0.12, brightest)
    colour = floats([*(grey * rng.uniform(0.55, 1.25, 3)), rng.uniform(0.5, 0.85)], device)
    rows = torch.arange(_PAINT_SIZE[0], device=device)[:, None]
    stripes = (rng.random() < 0.3) * 0.3 * (rows * rng.uniform(1, 2.5)).sin().sign()
    pattern = 1 + stripes + 0.07 * blotches(rng, (1, 14, 20), _PAINT_SIZE, device)
    return (colour[:, None, None] * pattern).clamp(0, 0.95) ** GAMMA


@dataclass(frozen=True, eq=False)
class Body:
    """(5, R, C, 3) `points` of the trunk, arms and legs at rest, and (5, 4, h, w) `paint`."""

    points: Tensor
    paint: Tensor

    @classmethod
    def draw(cls, rng: Generator, skin: Tensor, height: float = HEAD_HEIGHT) -> Self:
        """`skin` is the (4,) paint of the hands, and `height` that of the middle of the head."""
        mirror = (-1, 1, 1, 1, 1)
        slices = np.array(
            [_TRUNK, np.multiply(_ARM, mirror), _ARM, np.multiply(_LEG, mirror), _LEG]
        )
        slices[..., [0, 3, 4]] *= rng.uniform(0.9, 1.15)
        slices[..., 1] *= height / HEAD_HEIGHT
        top, trousers = _cloth(rng, 0.8, skin.device), _cloth(rng, 0.45, skin.device)
        paint = torch.stack([top, top, top, trousers, trousers])
        paint[1:3, :, rng.choice([22, 40]) :] = skin[:, None, None]
        paint[3:, :3, 42:] = rng.uniform(0.01, 0.2)
        return cls(tubes(floats(slices, skin.device)), paint)

    def trunk(self, poses: Poses) -> Surface:
        points = self.points[:1].repeat(len(poses), 1, 1, 1, 1)
        return Surface(poses.place(points, poses.body_rotation), self.paint[:1])

    def surface(self, poses: Poses) -> Surface:
        joint, share = self.points.new_tensor(_JOINTS).T[..., None, None]
        swing = poses.stride[:, None, None, None] * share
        x, y, z = self.points.unbind(-1)
        below = (joint - y).clamp(min=0)
        swung = (x, y + below * (1 - swing.cos()), z + below * swing.sin())
        points = torch.stack(torch.broadcast_tensors(*swung), dim=-1)
        return Surface(poses.place(points, poses.body_rotation), self.paint)
