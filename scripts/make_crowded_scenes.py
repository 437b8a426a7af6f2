"""Simulated 640x480 recordings of a crowded room, with their truth and without their frame rate.

Six people mill about 1.9 to 3.4 m from a Kinect v1, in `enrol` alone and in `name` with strangers.
Half of them wear nearly the same dark clothes. They are backlit on one side, and blur as they move.

    python scripts/make_crowded_scenes.py SHARED OUT --faces head-turns --half test --fps 5

`--faces` is london (portraits on the simulator's heads), or head-turns or lfw (real photographs
laid over those heads, another series or day in each take). The halves share no person and no seed.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import yaml
from PIL import Image
from scipy.interpolate import interp1d
from scipy.ndimage import gaussian_filter, uniform_filter1d

from rgbd_face.detection.face import FaceDetector
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.files.images import millimetres, write_picture
from rgbd_face.simulation.casting import Cast, Role, Take
from rgbd_face.simulation.designs import idle_expression
from rgbd_face.simulation.heads import Poses
from rgbd_face.simulation.photos import list_sitters
from rgbd_face.simulation.population import choose_model
from rgbd_face.simulation.randomness import Key, floats, stream, wander
from rgbd_face.simulation.scenes import Actor, Shot, film
from rgbd_face.simulation.sensors import CAMERAS, structured_light
from rgbd_face.simulation.walking import Motion

CPU = torch.device("cpu")
PEOPLE, TICK, EXPOSURE = 6, 1 / 30, 1 / 40
# The corners of the floor that people keep to: x, and z towards the camera. Its sides are unseen.
FLOOR = np.array([[-1.9, -3.4], [1.9, -1.9]])
LENS = CAMERAS["kinect1"].color
Face = dict[str, Any]


def mill(count: int, seconds: float, key: Key) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Times, and at each everyone's place and heading: walking, giving way, and standing about."""
    rng, times = stream(*key, "mill"), np.arange(-3, seconds + 1, TICK)
    place, goal = rng.uniform(*FLOOR, (2, count, 2))
    speed, pace = np.zeros((count, 2)), rng.uniform(0.6, 1.4, (count, 1))
    heading, gaze, wait = np.zeros((3, count))
    places, headings = [], []
    for _ in times:
        there = np.linalg.norm(goal - place, axis=1) < 0.35
        goal[there], wait[there] = (
            rng.uniform(*FLOOR, (there.sum(), 2)),
            rng.exponential(2, there.sum()),
        )
        gaze[there] = rng.normal(0, 0.8, there.sum())
        wait -= TICK
        way = (goal - place) / np.linalg.norm(goal - place, axis=1, keepdims=True)
        apart = place[:, None] - place
        gaps = np.linalg.norm(apart, axis=2, keepdims=True) + 1e-6
        push = ((apart + 0.4 * apart[..., ::-1] * (1, -1)) / gaps * (0.55 - gaps).clip(0)).sum(1)
        speed += (pace * way * (wait < 0)[:, None] + 6 * push - speed) * TICK / 0.3
        place = place + speed * TICK
        aim = np.where(wait < 0, np.arctan2(*way.T), gaze)
        heading = heading + np.angle(np.exp(1j * (aim - heading))) * TICK / 0.3
        places.append(place), headings.append(heading)
    return times, np.stack(places), np.stack(headings)


def motion(times: np.ndarray, path: np.ndarray, height: float, key: Key) -> Motion:
    """`path` is (T, 3): x, z and heading."""

    def poses(time: np.ndarray) -> Poses:
        x, z, heading = interp1d(times, path, axis=0)(time).T
        rng = stream(*key, "head")
        turn = np.stack([size * wander(rng, time, 3) for size in (0.45, 0.15, 0.07)], axis=1)
        turn[:, 0] += 0.35 * np.sin(np.arctan2(-x, -z) - heading)
        position = np.stack([x, height + 0.015 * np.sin(9 * (x + z)), z], axis=1)
        columns = position, heading, turn, idle_expression(rng, time), 0.2 * np.sin(4.5 * (x + z))
        return Poses(*(floats(column, CPU) for column in columns))

    return poses


def actors(cast: Cast, roles: list[Role], session: int, seconds: float, key: Key) -> list[Actor]:
    times, places, headings = mill(len(roles), seconds, key)
    everyone = []
    for number, role in enumerate(roles):
        # Both takes are of one day, so the clothes and the height stay.
        day, take = (cast.actors(Take(n, 0, (role,), ()))[0] for n in (1, session))
        paint = day.body.paint.clone()
        if number % 2:
            paint[:3, :3] = 0.015 + 0.02 * paint[:3, :3]
        height = float(day.motion(np.zeros(1)).position[0, 1])
        path = np.column_stack([places[:, number], headings[:, number]])
        move = motion(times, path, height, (*key, number))
        everyone.append(replace(take, body=replace(day.body, paint=paint), motion=move))
    return everyone


class Photographs:
    """The real face that each subject shows in a take, by how far the head is turned."""

    def __init__(self, folder: Path, half: str, subjects: list[str], seed: int) -> None:
        self.folder, self.detector = folder, FaceDetector(0.4)
        table = pd.read_csv(folder / "manifest.csv")
        if "half" not in table:
            table["half"] = np.where(table["subject"] < "p08", "tune", "test")
        else:
            table = table.assign(session=table.groupby("subject").cumcount() + 1, pan=0, tilt=0)
        people = stream(seed, "people").permutation(table.query("half == @half").subject.unique())
        self.table = table.set_index("subject").rename(dict(zip(people, subjects, strict=False)))

    def of(self, face: Face, session: int) -> tuple[Image.Image, np.ndarray]:
        own = self.table.loc[face["subject"]].query("session == @session")
        tilt = 15 * np.sin(face["time"] + face["x1"] / 90)
        nearest = ((own["pan"] + face["yaw"]).abs() + (own["tilt"] - tilt).abs()).argmin()
        return self._read(own["rgb"].iloc[nearest])

    @cache  # noqa: B019
    def _read(self, name: str) -> tuple[Image.Image, np.ndarray]:
        picture = Image.open(self.folder / name).convert("RGB")
        boxes = self.detector(picture).boxes.numpy()
        return picture, boxes[np.abs(boxes[:, :2] + boxes[:, 2:] - picture.size).sum(1).argmin()]


def lay_over(rgb: np.ndarray, depth: np.ndarray, face: Face, photo: Image.Image, box: Any) -> None:
    """Put the photograph's face in the rendered one's box, behind whatever is nearer."""
    own = np.array([face[edge] for edge in BOX_COLUMNS])
    centre, height = (own[:2] + own[2:]) / 2, own[3] - own[1]
    scale = height / (box[3] - box[1])
    small = photo.resize([round(side * scale) for side in photo.size], Image.Resampling.LANCZOS)
    canvas = Image.new("RGBA", rgb.shape[1::-1])
    canvas.paste(small, tuple((centre - scale * (box[:2] + box[2:]) / 2).round().astype(int)))
    y, x = (np.indices(depth.shape) - centre[::-1, None, None]) / height
    head = (np.abs(depth - face["distance_m"] - 0.1) < 0.2) & (np.hypot(x, y + 0.2) < 0.8)
    mask = (head | (np.hypot(x / 0.43, y / 0.55) < 1)) & (depth > face["distance_m"] - 0.2)
    depth[mask] = depth[mask].clip(max=face["distance_m"] + 0.2)
    layer = np.asarray(canvas, float)
    rgb += (layer[..., :3] - rgb) * gaussian_filter(mask * layer[..., 3] / 255, 0.7)[..., None]


def spoil(rgb: np.ndarray, depth: np.ndarray, faces: list[Face], time: float, key: Key) -> Any:
    """Motion blur, a window on the left, an exposure that wanders, a soft lens, and noise."""
    for face in faces:
        left, right = (max(0, round(face[f"body_x{n}"]) + by) for n, by in ((1, -6), (2, 6)))
        own = gaussian_filter(1.0 * (np.abs(depth[:, left:right] - face["distance_m"]) < 0.3), 2)
        part = rgb[:, left:right]
        smeared = uniform_filter1d(part, 1 + round(face["blur"]), axis=1)
        part += (smeared - part) * (2 * own).clip(max=1)[..., None]
    glare = np.linspace(1.3, -0.7, rgb.shape[1]).clip(0, 1)[:, None]
    gain = np.where(depth[..., None] < 3.8, 1 - 0.65 * glare, 1 + 0.8 * glare)
    exposure = np.exp(0.12 * wander(stream(*key, "exposure"), np.array([time]), 4))
    rgb = gaussian_filter(rgb * gain * exposure + 14 * glare, (0.7, 0.7, 0))
    return (rgb + stream(*key, str(time)).normal(0, 3, rgb.shape)).clip(0, 255).astype(np.uint8)


def record(
    folder: Path, cast: list[Actor], shots: Iterator[Shot], fps: int, photos: Any, key: Key
) -> Iterator[Face]:
    """Write a frame folder, and yield its truth."""
    (folder / "color").mkdir(parents=True)
    lens = {name: getattr(LENS, name) for name in ("fx", "fy", "cx", "cy")}
    keys = {"depth_scale": 1000, "registered": True, "color": lens, "simulated": True}
    (folder / "camera.yaml").write_text(yaml.safe_dump(keys), encoding="utf-8")
    motions, noise = {actor.subject: actor.motion for actor in cast}, torch.Generator()
    for frame, shot in enumerate(shots):
        time, true = frame / fps, shot.true_depth
        rgb, depth = shot.rgb.permute(1, 2, 0).double().numpy(), true[0].numpy()
        faces = [face | {"frame": frame, "time": time} for face in shot.faces]
        for face in sorted(faces, key=lambda face: -face["distance_m"]):
            start, end = motions[face["subject"]](time + np.array([0, EXPOSURE])).position[:, 0]
            face["blur"] = round(abs(float(end - start)) * LENS.fx / face["distance_m"], 1)
            if photos and abs(face["yaw"]) < 105:
                lay_over(rgb, depth, face, *photos.of(face, key[-1]))
        picture = Image.fromarray(spoil(rgb, depth, faces, time, key))
        picture.save(folder / "color" / f"{frame:06d}.jpg", quality=85)
        # A real Kinect's depth is a few pixels off its colour.
        measured = structured_light(true[None], torch.ones_like(true[None]), noise)[0].roll(3, 2)
        write_picture(folder / "depth" / f"{frame:06d}.png", millimetres(measured))
        yield from ({"recording": folder.name, **face} for face in faces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the tests' data folder")
    parser.add_argument("out", type=Path)
    parser.add_argument("--faces", choices=["london", "head-turns", "lfw"], default="head-turns")
    parser.add_argument("--half", choices=["tune", "test"], default="test")
    parser.add_argument("--fps", type=int, default=5)
    parser.add_argument("--frames", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    data, is_test = asked.shared / "data", asked.half == "test"
    seed = 2 * asked.seed + is_test
    sitters = list_sitters(data / "london-faces", 0)[is_test::2][8 * asked.seed :]
    cast = Cast(seed, PEOPLE, choose_model(data / "ict-facekit/head.npz", CPU), sitters)
    people = [Role("person", number) for number in range(PEOPLE)]
    # The tuning half of head-turns has seven people.
    everyone = people + [Role("bystander", number) for number in range(1 + is_test)]
    photos = None
    if asked.faces != "london":
        photos = Photographs(data / asked.faces, asked.half, [r.subject for r in everyone], seed)
    camera = replace(CAMERAS["kinect1"], depth=LENS.resized(16, 12))
    truth: list[Face] = []
    for session, (name, roles) in enumerate({"enrol": people, "name": everyone}.items(), start=1):
        key = (seed, asked.faces, session)
        present = actors(cast, roles, session, asked.frames / asked.fps, key)
        length = {"frames": asked.frames, "fps": asked.fps}
        shots = film(present, camera, key, **length, dark_spells=False, device=CPU)
        truth += record(asked.out / name, present, shots, asked.fps, photos, key)
    pd.DataFrame(truth).to_csv(asked.out / "truth.csv", index=False)


if __name__ == "__main__":
    main()
