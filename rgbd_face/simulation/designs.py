"""How people move and are lit in captures modelled on each of the papers' data sets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from rgbd_face.simulation.randomness import wander

Design = Literal["kasparov", "eurecom", "iiitd"]


@dataclass(frozen=True)
class Script:
    """One recording, as arrays over its N frames. Angles are radians.

    distance: (N,) metres.
    turn, expression: (N, 3) as in `Poses`.
    lamp: (N, 3) its angle to the right, its angle up, and its share of the light.
    brightness: (N,) 1 is well exposed.
    shake: (N,) motion blur in millimetres at the face.
    hand: (N, 2) x, y in metres from the middle of the head of a raised hand; NaN for none.
    """

    distance: np.ndarray
    turn: np.ndarray
    expression: np.ndarray
    lamp: np.ndarray
    brightness: np.ndarray
    shake: np.ndarray
    hand: np.ndarray | None = None


def idle_expression(rng: Generator, time: np.ndarray) -> np.ndarray:
    """(N, 3) a face that is mostly at rest, and sometimes smiles or talks."""
    curves = np.stack([wander(rng, time, period) for period in (6, 3, 5)], axis=1)
    return (curves * (0.45, 0.25, 0.35) - (0, 0.1, 0)).clip(0, 1)


def _drift(
    rng: Generator, time: np.ndarray, period: float, held: list[float], moving: list[float]
) -> np.ndarray:
    """(N, K) curves with a part that is `held` for the recording and a part that is `moving`."""
    curves = np.stack([wander(rng, time, period) for _ in moving], axis=1)
    return rng.normal(0, held) + curves * moving


def _walking(rng: Generator, frames: int) -> Script:
    """One walk towards the camera, of 6 seconds however many frames sample it."""
    progress = (np.arange(frames) + rng.random()) / frames
    time = 6 * progress
    far, near = rng.uniform(4.5, 5.95), rng.uniform(1.05, 1.5)
    return Script(
        distance=far * (near / far) ** progress,
        turn=_drift(rng, time, 5, [0.08, 0.06, 0.04], [0.3, 0.1, 0.05]),
        expression=idle_expression(rng, time),
        lamp=np.add((0, 0.5, 0.45), _drift(rng, time, 8, [0.5, 0.15, 0.1], [0.4, 0.15, 0.08])),
        brightness=0.7 * np.exp(_drift(rng, time, 7, [0.25], [0.25])[:, 0]),
        shake=np.abs(2 * wander(rng, time, 1.5)),
    )


def _sitting(rng: Generator, frames: int) -> Script:
    time = np.arange(frames) / 3
    return Script(
        distance=1 + _drift(rng, time, 8, [0.06], [0.02])[:, 0],
        turn=_drift(rng, time, 4, [0.05, 0.05, 0.03], [0.09, 0.05, 0.03]),
        expression=idle_expression(rng, time),
        lamp=np.add((0, 0.5, 0.4), _drift(rng, time, 20, [0.5, 0.15, 0.1], [0.05, 0.02, 0.01])),
        brightness=np.full(frames, 0.8 * rng.lognormal(0, 0.2)),
        shake=np.zeros(frames),
    )


def _posing(rng: Generator, frames: int) -> Script:
    """Nine set variations in turn, starting with the neutral one."""
    script, take = _sitting(rng, frames), np.arange(frames) % 9
    smile, open_mouth, side_light, left, right, over_eye, over_mouth, over_cheek = (
        take == variation for variation in range(1, 9)
    )
    script.expression[:] = np.stack([smile, open_mouth, 0.4 * open_mouth], axis=1)
    script.lamp[side_light] = (rng.choice([-1.2, 1.2]), 0.1, 0.8)
    script.turn[:, 0] += rng.uniform(0.5, 1.2, frames) * (1.0 * right - left)
    hand = np.full((frames, 2), np.nan)
    hand[over_eye], hand[over_mouth], hand[over_cheek] = (-0.05, 0), (0, -0.09), (0.055, -0.04)
    return replace(script, hand=hand + rng.normal(0, 0.006, (frames, 2)))


DESIGNS: dict[Design, Callable[[Generator, int], Script]] = {
    "kasparov": _walking,
    "eurecom": _posing,
    "iiitd": _sitting,
}
