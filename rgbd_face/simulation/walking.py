"""How people move in a room: round a shared course, or standing beside it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.random import Generator
from scipy.interpolate import CubicSpline

from rgbd_face.simulation.designs import idle_expression
from rgbd_face.simulation.heads import Poses
from rgbd_face.simulation.randomness import Key, floats, stream, wander

# x and distance from the camera. The way in weaves, so that whoever follows keeps passing behind
# whoever leads. The way back is along one side.
_WAYPOINTS = np.array(
    [
        (-0.9, 7.0),
        (0.5, 5.5),
        (-0.45, 3.9),
        (0.25, 2.3),
        (0.05, 1.25),
        (-0.6, 1.25),
        (-1.2, 2.6),
        (-1.75, 4.5),
        (-1.75, 6.5),
    ]
)
MAX_BYSTANDERS = 4
_STEP_LENGTH = 0.7

# Poses at any (N,) times in seconds. They do not depend on which other times are asked for.
Motion = Callable[[np.ndarray], Poses]


@dataclass(frozen=True, eq=False)
class Course:
    """A closed `path` from metres walked to x, z. Walkers return along the side opposite `side`."""

    path: CubicSpline
    side: int
    speed: float

    @classmethod
    def draw(cls, rng: Generator) -> Self:
        side = int(rng.choice([-1, 1]))
        points = _WAYPOINTS.copy()
        points[1:4] += rng.uniform(-0.15, 0.15, (3, 2))
        points = np.vstack([points, points[:1]]) * (side, -1)
        walked = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
        return cls(CubicSpline(walked, points, bc_type="periodic"), side, rng.uniform(1.05, 1.3))


def _poses(
    key: Key,
    time: np.ndarray,
    position: np.ndarray,
    heading: np.ndarray,
    stride: np.ndarray,
    device: torch.device,
) -> Poses:
    """Add a head that looks about, and towards the camera when that is somewhere ahead."""
    rng = stream(*key, "head")
    turn = np.stack([size * wander(rng, time, 4) for size in (0.2, 0.07, 0.04)], axis=1)
    to_camera = np.arctan2(-position[:, 0], -position[:, 2]) - heading
    turn[:, 0] += 0.8 * np.sin(to_camera) * (1 + np.cos(to_camera)) / 2
    columns = (position, heading, turn, idle_expression(rng, time), stride)
    return Poses(*(floats(column, device) for column in columns))


def walk(course: Course, at: float, height: float, key: Key, device: torch.device) -> Motion:
    """Round the course from `at` metres along it, with the middle of the head at `height`."""

    def poses(time: np.ndarray) -> Poses:
        walked = at + course.speed * time + 0.12 * wander(stream(*key, "pace"), time, 7)
        (x, z), (dx, dz) = course.path(walked).T, course.path(walked, 1).T
        swing = np.sin(np.pi * walked / _STEP_LENGTH)
        position = np.stack([x, height - 0.03 * swing**2, z], axis=1)
        return _poses(key, time, position, np.arctan2(dx, dz), 0.33 * swing, device)

    return poses


def stand(course: Course, at: float, height: float, key: Key, device: torch.device) -> Motion:
    """Sway `at` place 0, 1, ... of the `MAX_BYSTANDERS` beside the course, turning slowly."""

    def poses(time: np.ndarray) -> Poses:
        rng = stream(*key, "stance")
        x, z = course.side * rng.uniform(1.4, 1.9), -(3.3 + at + rng.uniform(-0.15, 0.15))
        sway = np.stack([wander(rng, time, 5), 0 * time, wander(rng, time, 5)], axis=1)
        heading = np.arctan2(-x, -z) + rng.normal(0, 0.8) + 0.4 * wander(rng, time, 15)
        return _poses(key, time, np.add((x, height, z), 0.015 * sway), heading, 0 * time, device)

    return poses
