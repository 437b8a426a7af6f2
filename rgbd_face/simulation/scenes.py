"""Filming people in a room, one frame at a time, with the truth about each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from rgbd_face.simulation.bodies import Body
from rgbd_face.simulation.heads import Head, Poses, rotation_about
from rgbd_face.simulation.randomness import Key, floats, noise_source, stream
from rgbd_face.simulation.rendering import Canvas, Light, Surface, Viewpoint
from rgbd_face.simulation.rooms import furnish
from rgbd_face.simulation.sensors import develop, time_of_flight
from rgbd_face.simulation.truth import describe_face
from rgbd_face.simulation.walking import Motion
from rgbd_face.structures import Camera

# How wide the paint of a head would be, in metres, were it all as dense as on the face.
_PAINT_SPAN = 0.2
_DARK_EVERY, _DARK_FOR = 10.0, 1.5  # seconds


@dataclass(frozen=True, eq=False)
class Actor:
    subject: str
    head: Head
    body: Body
    motion: Motion


@dataclass(frozen=True, eq=False)
class Shot:
    """One moment. Depth and infrared are on the depth camera's pixels, and the rest on colour's.

    rgb: (3, H, W) uint8.
    depth, ir: (1, h, w) float32 metres and counts, as the sensor measures them.
    true_depth: (1, H, W) metres, without noise or holes.
    faces: a row of the truth table for each face that is at least partly in the picture.
    """

    rgb: Tensor
    depth: Tensor
    ir: Tensor
    true_depth: Tensor
    faces: list[dict[str, Any]]

    def jpeg(self) -> bytes:
        file, planes = BytesIO(), [Image.fromarray(plane) for plane in self.rgb.cpu().numpy()]
        Image.merge("RGB", planes).save(file, "JPEG", quality=90)
        return file.getvalue()


def _mount(camera: Camera, key: Key, device: torch.device) -> tuple[Viewpoint, Viewpoint]:
    """Both lenses, on a tripod that is a little tilted."""
    assert camera.color is not None
    assert camera.depth is not None
    rng = stream(*key, "tripod")
    pitch, roll = floats([[rng.uniform(0, 0.1)], [rng.normal(0, 0.012)]], device)
    tilt = (rotation_about(2, roll) @ rotation_about(0, pitch))[0]
    rotation = tilt @ Viewpoint.level(camera.color, device).rotation
    position = floats((0, rng.uniform(1.45, 1.75), 0), device)
    return Viewpoint(camera.color, rotation, position), Viewpoint(
        camera.depth,
        floats(camera.rotation, device).T @ rotation,
        position + floats(camera.translation, device) @ rotation,
    )


def _darkness(key: Key, time: float) -> float:
    """The share of the light left. It drops to about 1% for a while in every `_DARK_EVERY`."""
    spell, since = divmod(time, _DARK_EVERY)
    rng = stream(*key, "dark", int(spell))
    middle, darkest = rng.uniform(3, _DARK_EVERY - _DARK_FOR), rng.uniform(0.004, 0.02)
    return float(darkest ** np.clip((_DARK_FOR / 2 - abs(since - middle)) / 0.15, 0, 1))


def _head_surface(head: Head, poses: Poses, view: Viewpoint) -> Surface:
    """With paint no finer than the pixels, since finer paint would shimmer."""
    surface = head.surface(poses)
    distance = float((poses.position - view.position).norm())
    shrink = _PAINT_SPAN * view.lens.fx / distance / surface.paint.shape[-1]
    size = [max(8, round(side * min(shrink, 1))) for side in surface.paint.shape[-2:]]
    paint = F.interpolate(surface.paint, size, mode="bilinear", antialias=True)
    return replace(surface, paint=paint)


def _soften(light: Tensor) -> Tensor:
    """The blur of a lens, [1, 4, 1] / 6 along each axis. It overwrites `light`."""
    for axis in (-1, -2):
        inner = light.shape[axis] - 2
        neighbours = light.narrow(axis, 0, inner) + light.narrow(axis, 2, inner)
        light.narrow(axis, 1, inner).mul_(4 / 6).add_(neighbours, alpha=1 / 6)
    return light


def film(
    actors: Sequence[Actor],
    camera: Camera,
    key: Key,
    *,
    frames: int,
    fps: int,
    dark_spells: bool,
    device: torch.device,
) -> Iterator[Shot]:
    """The `key` sets the room, its light and the tripod. The room is drawn only once."""
    rng = stream(*key, "light")
    lamp = (rng.uniform(-2, 2), 2.4, -rng.uniform(0, 1.5))
    light = Light(floats([lamp], device), floats([rng.uniform(0.25, 0.5)], device), reach=8)
    gain = floats(rng.uniform(0.85, 1.2) * rng.lognormal(0, 0.05, (3, 1, 1)), device)
    grain, noise = rng.uniform(1.5, 3), noise_source(rng, device)
    rooms = [Canvas.empty(view, 1) for view in _mount(camera, key, device)]
    for surface in furnish(stream(*key, "room"), device):
        for room in rooms:
            room.draw(surface, light)

    for frame in range(frames):
        time = frame / fps
        colour, ranging = (room.copy() for room in rooms)
        placed = []
        for actor in actors:
            poses = actor.motion(np.array([time]))
            surfaces = _head_surface(actor.head, poses, colour.viewpoint), actor.body.surface(poses)
            for surface in surfaces:
                colour.draw(surface, light)
                ranging.draw(surface, light)
            placed.append((actor, poses, surfaces))
        brightness = _darkness(key, time) if dark_spells else 1.0
        faces = [
            {"subject": actor.subject, **face, "light": round(brightness, 4)}
            for actor, poses, surfaces in placed
            if (face := describe_face(actor.head, poses, surfaces, colour))
        ]
        rgb = develop(_soften(colour.colour).mul_(gain * brightness), grain, noise)
        depth, ir = time_of_flight(ranging.depth, ranging.infrared, noise)
        yield Shot(rgb[0], depth[0], ir[0], colour.depth[0], faces)
