"""Small registered windows round one head each: the simulated stand-in for a face data set."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from numpy.random import Generator
from pydantic import PositiveInt
from torch import Tensor

from rgbd_face.parts import checked
from rgbd_face.simulation.bodies import Body, tubes
from rgbd_face.simulation.designs import DESIGNS, Design, Script
from rgbd_face.simulation.heads import Head, Poses
from rgbd_face.simulation.photos import list_sitters
from rgbd_face.simulation.population import Population, choose_model, warn_if_too_few
from rgbd_face.simulation.randomness import Key, blotches, floats, noise_source, stream
from rgbd_face.simulation.rendering import GAMMA, Canvas, Light, Surface, Viewpoint
from rgbd_face.simulation.sensing import Exposure, sense_windows
from rgbd_face.simulation.sensors import CAMERAS, Sensor
from rgbd_face.structures import Detections, Frames

WINDOW_SIZE = 96
# A window's side, over the longer side of the face box.
WINDOW_MARGIN = 1.4
_BATCH = 32
# Slices of a raised hand and forearm, as in `bodies`, from the middle of the palm.
_HAND = (
    (0, 0.075, 0, 0.001, 0.001),
    (0, 0.065, 0, 0.026, 0.008),
    (0, 0.02, 0, 0.04, 0.012),
    (0, -0.04, 0, 0.043, 0.016),
    (0, -0.09, 0.01, 0.028, 0.02),
    (0, -0.3, 0.06, 0.04, 0.036),
)


def _stage(script: Script, rng: Generator, device: torch.device) -> tuple[Poses, Light]:
    """Put a script in the world, somewhere in front of a level camera at the origin."""
    bearing, elevation = rng.uniform(-0.2, 0.2), rng.normal(0, 0.04)
    position = script.distance[:, None] * (bearing, elevation, -1) - (0, 0, 0.1)
    heading = np.full(len(position), -np.arctan(bearing)) + 0.4 * script.turn[:, 0]
    columns = (position, heading, script.turn * (0.6, 1, 1), script.expression, 0 * heading)
    right, up, share = script.lamp.T
    direction = np.stack([np.sin(right) * np.cos(up), np.sin(up), np.cos(right) * np.cos(up)], 1)
    light = Light(floats(position + 3 * direction, device), floats(share.clip(0, 0.9), device))
    return Poses(*(floats(column, device) for column in columns)), light


def _backdrop(view: Viewpoint, poses: Poses, rng: Generator) -> Canvas:
    """A mottled wall behind the person, which slides past as they move."""
    device = view.position.device
    wall = rng.uniform(0.3, 0.7) + 0.13 * blotches(rng, (1, 12, 12), (48, 48), device)
    wall = (wall + 0.04 * blotches(rng, (4, 6, 6), (48, 48), device)).clamp(0.05, 1) ** GAMMA
    distance = -poses.position[:, 2]
    crop = torch.eye(2, 3, device=device).repeat(len(poses), 1, 1) * 0.25
    crop[:, 0, 2] = 0.6 * distance.log().sin()
    grid = F.affine_grid(crop, [len(poses), 4, *view.size], align_corners=False)
    radiance = F.grid_sample(wall.expand(len(poses), -1, -1, -1), grid, align_corners=False)
    nearness = (1 / (distance + rng.uniform(0.6, 1.8)))[:, None, None].repeat(1, *view.size)
    radiance[:, 3] = (radiance[:, 3] + 0.2) * nearness**2
    return Canvas(view, radiance.transpose(0, 1).contiguous(), nearness)


def _hand(where: Tensor, poses: Poses, head: Head) -> Surface:
    offset = F.pad(where, (0, 1), value=0.155)[:, None, None, None]
    points = tubes(where.new_tensor([_HAND])) + offset
    paint = head.skin_colour[None, :, None, None].expand(1, 4, 2, 2)
    return Surface(poses.place(points, poses.body_rotation), paint)


def record_script(
    head: Head, script: Script, sensor: Sensor, key: Key
) -> Iterator[tuple[Frames, Detections, Tensor, Tensor]]:
    """One recording in batches: windows, where the face is, its depth and its yaw."""
    device, rng, lens = head.paint.device, stream(*key, "setting"), CAMERAS[sensor].color
    assert lens is not None
    all_poses, lamps = _stage(script, rng, device)
    body, noise = Body.draw(rng, head.skin_colour), noise_source(rng, device)
    gain = floats(script.brightness[:, None] * rng.lognormal(0, 0.06, 3), device)
    shake = script.shake / 1000 * lens.fx / script.distance
    blur = floats(np.hypot(rng.uniform(0.55, 0.85), shake[:, None] * (1, 0.5)), device)
    grain = rng.uniform(2, 4) * (1.5 if sensor == "kinect1" else 1)
    whole = Viewpoint.level(lens, device)

    for start in range(0, len(all_poses), _BATCH):
        rows = slice(start, start + _BATCH)
        poses, light = all_poses[rows], Light(lamps.position[rows], lamps.share[rows])
        low, high = head.annotate(poses, whole)[0].chunk(2, dim=1)
        side = WINDOW_MARGIN * (high - low).amax(1, keepdim=True)
        windows = torch.cat([(low + high - side) / 2, side], dim=1)
        view = replace(whole, windows=windows, window_size=WINDOW_SIZE)
        canvas = _backdrop(view, poses, stream(*key, "backdrop"))
        canvas.draw(head.surface(poses), light)
        canvas.draw(body.trunk(poses), light)
        if script.hand is not None:
            canvas.draw(_hand(floats(script.hand[rows], device), poses, head), light)
        frames = sense_windows(canvas, sensor, Exposure(gain[rows], blur[rows], grain), noise)
        boxes, landmarks, depth = head.annotate(poses, view)
        faces = Detections(torch.arange(len(poses), device=device), boxes, landmarks)
        yield frames, faces, depth, poses.yaw_from(view.position)


@checked
def render_captures(
    design: Design,
    *,
    subjects: PositiveInt,
    frames: PositiveInt,
    seed: int,
    sensor: Sensor,
    head_model: Path | None = None,
    photos: Path | None = None,
    device: torch.device,
) -> Iterator[tuple[Frames, Detections, pd.DataFrame]]:
    """Render `frames` windows for each subject in each of two sessions, in batches.

    A window is `WINDOW_SIZE` pixels square whatever the distance, with the blur and noise of the
    sensor pixels that it covers. Only `kinect2` has infrared. The table is text, with a row per
    window: subject, session, recording, sensor, distance_m and yaw (degrees).
    """
    sitters = list_sitters(photos, seed)
    warn_if_too_few(sitters, subjects)
    if design == "eurecom":  # It pretrains for the others, so it shares as few sitters as it can.
        sitters.reverse()
    people = Population((design, seed), choose_model(head_model, device), sitters, texels=2)
    for person in range(subjects):
        subject = f"{design}-{person + 1:03d}"
        for session in (1, 2):
            key = (design, seed, person, session)
            script = DESIGNS[design](stream(*key, "script"), frames)
            head = people.head(person, session)
            for windows, faces, depth, yaw in record_script(head, script, sensor, key):
                labels = {
                    "subject": subject,
                    "session": str(session),
                    "recording": f"{subject}-{session}",
                    "sensor": sensor,
                    "distance_m": [f"{metres:.2f}" for metres in depth.tolist()],
                    "yaw": [str(round(degrees)) for degrees in yaw.tolist()],
                }
                yield windows, faces, pd.DataFrame(labels)
