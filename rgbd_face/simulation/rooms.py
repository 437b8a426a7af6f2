"""Furnished rooms. The floor is y = 0, and the camera stands over the origin and looks along -z."""

import numpy as np
import torch
from numpy.random import Generator

from rgbd_face.simulation.bodies import tubes
from rgbd_face.simulation.randomness import blotches, floats
from rgbd_face.simulation.rendering import GAMMA, Surface

# Furniture keeps this many metres from the middle of the room, which is left to the people.
CLEAR_HALF_WIDTH = 2.5
_PAINT_SIZE = (48, 48)
# For each side of the unit cube: a corner, and the directions down its rows and along them.
_SIDES = np.array(
    [
        [(0, 1, 1), (0, -1, 0), (1, 0, 0)],
        [(1, 1, 0), (0, -1, 0), (-1, 0, 0)],
        [(1, 1, 1), (0, -1, 0), (0, 0, -1)],
        [(0, 1, 0), (0, -1, 0), (0, 0, 1)],
        [(0, 1, 0), (0, 0, 1), (1, 0, 0)],
        [(0, 0, 1), (0, 0, -1), (1, 0, 0)],
    ]
)
# A box is its extent along the wall, its height range, and its reach from the wall.
Box = tuple[float, float, float, float, float, float]


def _box_points(low: np.ndarray, high: np.ndarray, points: int) -> np.ndarray:
    """(B, 3) opposite corners to (6 B, points, points, 3) sheets."""
    corner, down, along = _SIDES.transpose(1, 0, 2)[:, :, None, None]
    steps = np.linspace(0, 1, points)[:, None]
    cube = corner + down * steps[:, None] + along * steps
    boxes = low[:, None, None, None] + (high - low)[:, None, None, None] * cube
    return boxes.reshape(-1, points, points, 3)


def _finish(
    rng: Generator, colours: np.ndarray, mottle: np.ndarray, device: torch.device
) -> torch.Tensor:
    """(P, 4, h, w) paint from (P, 4) colours and (P,) strengths of pattern."""
    pattern = blotches(rng, (4 * len(colours), 7, 7), _PAINT_SIZE, device).unflatten(0, (-1, 4))
    pattern = (0.4 * pattern + pattern[:, :1]) * floats(mottle, device)[:, None, None, None]
    return (floats(colours, device)[..., None, None] * (1 + pattern)).clamp(0.03, 0.95) ** GAMMA


def _colours(rng: Generator, count: int, low: float, high: float, tint: float) -> np.ndarray:
    rgb = rng.uniform(low, high, (count, 1)) * rng.lognormal(
        (tint / 2, 0, -tint / 2), tint, (count, 3)
    )
    return np.column_stack([rgb, rng.uniform(0.55, 0.9, count)])


def _piece(rng: Generator, width: float) -> list[Box]:
    """One piece of furniture, from 0 to `width` along a wall."""
    depth, kind = rng.uniform(0.35, 0.6), rng.integers(5)
    picture = (0.15, width - 0.15, rng.uniform(1.2, 1.5), rng.uniform(1.8, 2.2), 0, 0.04)
    if kind == 0:  # A wardrobe with a carton on it.
        top = rng.uniform(1.2, 2)
        return [(0, width, 0, top, 0, depth), (0.1, 0.4, top, top + 0.25, 0.05, 0.3)]
    if kind == 1:  # A desk with a screen.
        legs = [(x, x + 0.05, 0, 0.72, z, z + 0.05) for x in (0, width - 0.05) for z in (0, 0.55)]
        stand = (width / 2 - 0.03, width / 2 + 0.03, 0.76, 0.9, 0.18, 0.22)
        screen = (width / 2 - 0.27, width / 2 + 0.27, 0.9, 1.22, 0.2, 0.24)
        return [(0, width, 0.72, 0.76, 0, 0.6), *legs, stand, screen]
    if kind == 2:  # Shelves with things on them.
        boxes: list[Box] = [(x, x + 0.03, 0, 1.9, 0, 0.32) for x in (0, width - 0.03)]
        for y in np.arange(0.1, 1.9, 0.42):
            x, size = rng.uniform(0.04, width - 0.4), rng.uniform(0.12, 0.33, 2)
            boxes.append((0.03, width - 0.03, y, y + 0.03, 0, 0.31))
            boxes.append((x, x + size[0], y + 0.03, y + 0.03 + size[1], 0.03, 0.27))
        return boxes
    if kind == 3:  # A sofa.
        return [(0, width, 0, 0.45, 0.2, 0.6), (0, width, 0, 0.9, 0, 0.2), picture]
    return [(0.1, min(width, 1), 0, 2.05, 0, 0.05)]  # A door.


def _along_wall(rng: Generator, start: float, end: float) -> np.ndarray:
    """(B, 3, 2) boxes: along the wall, up, and out from it."""
    boxes = []
    while (start := start + rng.uniform(0.1, 0.6)) + (width := rng.uniform(0.8, 1.5)) < end:
        boxes += [np.add(box, (start, start, 0, 0, 0, 0)) for box in _piece(rng, width)]
        start += width
    return np.reshape(boxes, (-1, 3, 2))


def _lamps(rng: Generator, length: float, device: torch.device) -> Surface:
    """Globes on poles, about as large and as high as heads, to tempt detectors."""
    lamps = []
    for side in (-1, 1):
        x, z = side * (CLEAR_HALF_WIDTH - 0.05), -rng.uniform(3, length - 1)
        y, radius = rng.uniform(1.1, 1.9), rng.uniform(0.09, 0.2)
        arc = np.linspace(0.01, np.pi - 0.1, 8)
        outline = [*zip(y + radius * np.cos(arc), radius * np.sin(arc), strict=True)]
        outline += [*((height, 0.015) for height in np.linspace(y - radius, 0.04, 5)), (0, 0.15)]
        lamps.append([(x, height, z, reach, reach) for height, reach in outline])
    paint = _finish(rng, _colours(rng, 2, 0.4, 0.85, 0.15), np.full(2, 0.04), device)
    return Surface(tubes(floats(lamps, device))[None], paint)


def furnish(rng: Generator, device: torch.device) -> list[Surface]:
    """Walls, furniture and lamps, each for one frame."""
    left, right = CLEAR_HALF_WIDTH + rng.uniform(0.6, 1.3, 2)
    length, height = rng.uniform(8.1, 9), rng.uniform(2.6, 3.2)
    walls = _box_points(np.array([[-left, 0, -length]]), np.array([[right, height, 1]]), 48)
    colours = _colours(rng, 1, 0.65, 0.85, 0.05) * rng.uniform(0.92, 1.05, (6, 1))
    colours[5] = _colours(rng, 1, 0.3, 0.6, 0.12)
    wall_paint = _finish(rng, colours, np.array([0.015] * 5 + [0.05]), device)

    # Each wall's boxes are turned from (along, up, out) to (x, y, z).
    back = _along_wall(rng, -left + 0.6, right - 0.6) + np.array([0, 0, -length])[:, None]
    sides = [
        _along_wall(rng, -length, -2)[:, ::-1] * [[-sign], [1], [1]] + [[sign * wall], [0], [0]]
        for sign, wall in ((-1, left), (1, right))
    ]
    boxes = np.concatenate([back, *sides])
    colours = _colours(rng, len(boxes), 0.2, 0.75, 0.13).repeat(6, axis=0)
    paint = _finish(rng, colours, rng.choice([0.02, 0.04, 0.2], len(boxes)).repeat(6), device)
    return [
        Surface(floats(walls[:, :, ::-1], device)[None], wall_paint),  # Turned inside out.
        Surface(floats(_box_points(boxes.min(2), boxes.max(2), 8), device)[None], paint),
        _lamps(rng, length, device),
    ]
