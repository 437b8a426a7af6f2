"""How far a face's depth lands from its colour when a recording comes with no calibration.

    python scripts/measure_self_calibration.py FOLDER [RECORDINGS] [FIRST_SEED]

Simulated walkers are filmed with cameras that differ from the nominal ones as real units do. The
recordings are written to FOLDER without their calibration, and opened with default settings.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.spatial.transform import Rotation

from rgbd_face.files.images import millimetres, write_picture
from rgbd_face.simulation.casting import Cast, plan_takes
from rgbd_face.simulation.population import choose_model
from rgbd_face.simulation.scenes import film
from rgbd_face.simulation.sensors import structured_light
from rgbd_face.sources import find_recordings
from rgbd_face.sources.nominal import nominal_cameras
from rgbd_face.structures import Camera, Intrinsics

SIZES = {"kinect1": ((640, 480), (640, 480)), "kinect2": ((960, 540), (512, 424))}
FRAMES, FPS = 8, 2
CPU = torch.device("cpu")


def real_unit(nominal: Camera, rng: np.random.Generator) -> Camera:
    """The spreads are those between published calibrations of Kinects."""

    def lens(typical: Intrinsics) -> Intrinsics:
        zoom, (x, y) = rng.normal(1, 0.008), rng.normal(0, 0.013 * typical.width, 2)
        distortion = typical.distortion or (0.1, -0.25, 0, 0, 0.15)
        return replace(
            typical,
            fx=typical.fx * zoom,
            fy=typical.fy * zoom * rng.normal(1, 0.003),
            cx=typical.cx + x,
            cy=typical.cy + y * 0.75,
            distortion=tuple((np.array(distortion) * rng.uniform(0.5, 1.3)).tolist()),
        )

    assert nominal.color and nominal.depth  # noqa: PT018
    rotation = Rotation.from_rotvec(rng.normal(0, 0.008, 3)).as_matrix()
    translation = np.array(nominal.translation) + rng.normal(0, 0.001, 3)
    pose = tuple(map(tuple, rotation.tolist())), tuple(translation.tolist())
    return Camera(lens(nominal.color), lens(nominal.depth), *pose)


def record(folder: Path, sensor: str, camera: Camera, seed: int, mirrored: bool) -> None:
    cast = Cast(seed, 2, choose_model(None, CPU), [])
    actors = cast.actors(plan_takes(2, 2, 0)[0])
    shots = film(
        actors, camera, (seed, "unit"), frames=FRAMES, fps=FPS, dark_spells=False, device=CPU
    )
    faces, noise = [], torch.Generator().manual_seed(seed)
    for number, shot in enumerate(shots):
        depth = shot.depth
        if sensor == "kinect1":
            depth = structured_light(depth[None], torch.ones_like(depth[None]), noise)[0]
        for name, picture in (("color", shot.rgb), ("depth", millimetres(depth).int())):
            picture = picture.flip(-1) if mirrored else picture
            picture = picture if name == "color" else picture.to(torch.uint16)
            write_picture(folder / name / f"{number}.png", picture)
        faces += shot.faces
    pd.DataFrame(faces).to_csv(folder / "faces.csv")


def face_errors(faces: pd.DataFrame, true: Camera, used: Camera) -> np.ndarray:
    """Px at 640 wide between each face's middle and where `used` draws its depth."""
    assert true.color and true.depth  # noqa: PT018
    x, y = ((faces[f"{a}1"] + faces[f"{a}2"]).to_numpy() / 2 for a in "xy")
    x, y = x.astype(int).clip(0, true.color.width - 1), y.astype(int).clip(0, true.color.height - 1)
    points = true.color.rays()[y, x] * torch.tensor(faces["distance_m"].to_numpy()).float()[:, None]
    points = (points - torch.tensor(true.translation)) @ torch.tensor(true.rotation).float()
    pixels = true.depth.project(points).round()
    seen = ((pixels >= 0) & (pixels < torch.tensor([true.depth.width, true.depth.height]))).all(1)
    (u, v), distance = pixels[seen].long().T, points[seen, 2:]

    def drawn(camera: Camera) -> torch.Tensor:
        if not (camera.color and camera.depth):
            return pixels[seen]
        moved = camera.depth.rays()[v, u] * distance @ torch.tensor(camera.rotation).float().T
        return camera.color.project(moved + torch.tensor(camera.translation))

    return (drawn(used) - drawn(true)).norm(dim=1).numpy() * 640 / true.color.width


def measure(folder: Path, sensor: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each face's error with the nominal camera, and as the recording is opened."""
    nominal = nominal_cameras(*SIZES[sensor])[0].camera
    true, mirrored = real_unit(nominal, np.random.default_rng(seed)), seed % 2 == 0
    if not (folder / "faces.csv").exists():
        record(folder, sensor, true, seed, mirrored)
    used = find_recordings(folder)[0].open().camera
    faces = pd.read_csv(folder / "faces.csv")
    before, after = (
        face_errors(faces, true, c) for c in (nominal, used.mirrored() if mirrored else used)
    )
    return before, after


def main(folder: str, recordings: str = "10", first_seed: str = "100") -> None:
    for sensor in SIZES:
        seeds = range(int(first_seed), int(first_seed) + int(recordings))
        runs = [measure(Path(folder, f"{sensor}-{seed}"), sensor, seed) for seed in seeds]
        for name, errors in zip(("nominal", "refined"), zip(*runs, strict=True), strict=True):
            every = np.concatenate(errors)
            print(
                f"{sensor} {name}, simulated: {len(every)} faces, "
                f"median {np.median(every):.1f} px, worst {every.max():.1f} px, "
                f"{(every <= 3).mean():.1%} within 3 px"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
