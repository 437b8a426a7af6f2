"""Thousands of heads, bred from a few, each seen from many sides: what `fusion` learns from."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rgbd_face.ops.cropping import usual_landmarks
from rgbd_face.simulation.captures import record_script
from rgbd_face.simulation.designs import Script
from rgbd_face.simulation.heads import Head
from rgbd_face.simulation.photos import list_sitters
from rgbd_face.simulation.population import Population, choose_model
from rgbd_face.simulation.randomness import blotches, floats, stream
from rgbd_face.structures import Detections, Frames

_PAINTED_PARENTS = 300
# Of the people, where there are portraits. The rest are painted, and add glasses and beards.
_PHOTOGRAPHED_SHARE = 0.8
# A detector's error, in heights of the face box.
_LANDMARK_ERROR, _BOX_ERROR = 0.015, 0.04
# Yaw, pitch and roll in radians.
_MOST_TURN = np.array([1.4, 0.9, 0.3])


def render_crowd(
    people: int,
    views: int,
    seed: int,
    head_model: Path | None,
    photos: Path | None,
    device: torch.device,
) -> Iterator[tuple[Frames, Detections]]:
    """For each person in turn, 2 x `views` windows: two days with other clothes, room and light.

    Each day's first view faces the camera. Boxes and landmarks are a little off, as a detector's.
    """
    sitters = list_sitters(photos, seed)[:people]
    population = Population(("crowd", seed), choose_model(head_model, device), sitters, texels=2)
    count = len(sitters) + min(people, _PAINTED_PARENTS)
    parents = [population.head(number, session=1) for number in range(count)]
    photographed, painted = parents[: len(sitters)], parents[len(sitters) :]
    for person in range(people):
        rng = stream("crowd", seed, person)
        family = photographed if photographed and rng.random() < _PHOTOGRAPHED_SHARE else painted
        head = _breed(family, painted, rng)
        days = [
            batch[:2]
            for day in (1, 2)
            for batch in record_script(
                head, _turning(rng, views), "kinect2", ("crowd", seed, person, day)
            )
        ]
        found = Detections.cat([faces for _, faces in days])
        yield Frames.cat([windows for windows, _ in days]), _misplaced(found, rng)


def _breed(family: list[Head], strangers: list[Head], rng: Generator) -> Head:
    """Patches of two parents' skin, on a shape that is moved by two strangers' difference."""
    first, second = (family[i] for i in rng.integers(len(family), size=2))
    towards, away = (strangers[i] for i in rng.integers(len(strangers), size=2))
    device, share = first.paint.device, rng.uniform(0, 0.5)
    patches = blotches(rng, (1, 8, 8), (first.paint.shape[1], first.paint.shape[2]), device)
    mix = (share + 0.25 * (patches + patches.flip(2))).clamp(0, 1)
    tint = floats(rng.lognormal(0, 0.05, 4) * rng.lognormal(0, 0.15), device)

    def shape(name: str) -> Tensor:
        a, b, c, d = (getattr(head, name) for head in (first, second, towards, away))
        return a.lerp(b, share) + 0.45 * (c - d)

    paint = first.paint.lerp(second.paint, mix) * tint[:, None, None]
    skin_colour = first.skin_colour.lerp(second.skin_colour, share) * tint
    return Head(shape("skin"), shape("keypoints"), paint, skin_colour)


def _turning(rng: Generator, views: int) -> Script:
    turn = rng.normal(0, (0.7, 0.45, 0.08), (views, 3)).clip(-_MOST_TURN, _MOST_TURN)
    turn[0] *= 0.12
    return Script(
        distance=np.exp(rng.uniform(np.log(0.7), np.log(2.0), views)),
        turn=turn,
        expression=rng.normal(0, (0.45, 0.2, 0.3), (views, 3)).clip(0, 1),
        lamp=rng.normal((0, 0.5, 0.45), (0.6, 0.3, 0.15), (views, 3)),
        brightness=0.7 * rng.lognormal(0, 0.25, views),
        shake=np.zeros(views),
    )


def _misplaced(found: Detections, rng: Generator) -> Detections:
    assert found.landmarks is not None
    height = found.boxes[:, 3:] - found.boxes[:, 1:2]
    box_error = floats(rng.normal(0, _BOX_ERROR, found.boxes.shape), height.device)
    error = floats(rng.normal(0, _LANDMARK_ERROR, found.landmarks.shape), height.device)
    # Where a turn hides a landmark, a detector guesses it nearer to its usual place.
    caution = floats(rng.uniform(0, 0.45, (len(found), 1, 1)), height.device)
    landmarks = found.landmarks.lerp(usual_landmarks(found.boxes), caution)
    boxes = found.boxes + box_error * height
    return replace(found, boxes=boxes, landmarks=landmarks + error * height[..., None])
