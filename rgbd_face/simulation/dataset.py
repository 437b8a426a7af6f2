"""Simulated faces as a data set."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, get_args

import pandas as pd
import torch
from pydantic import NonNegativeInt, PositiveInt
from tqdm import tqdm

from rgbd_face.datasets.face_set import StoredFaceSet
from rgbd_face.datasets.store import FaceStore, in_order, write_crops
from rgbd_face.errors import UserError
from rgbd_face.files.cache import Entry, fingerprint
from rgbd_face.files.images import PICTURE_SUFFIXES
from rgbd_face.files.listing import list_files
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import checked, describe
from rgbd_face.simulation.captures import render_captures
from rgbd_face.simulation.designs import Design
from rgbd_face.simulation.sensors import Sensor
from rgbd_face.structures import Faces

# The name of the set that each design imitates, its people, frames per session, and sensor.
_LIKENESSES: dict[Design, tuple[str, int, int, Sensor]] = {
    "kasparov": ("KaspAROV", 108, 30, "kinect2"),
    "iiitd": ("IIIT-D", 106, 20, "kinect1"),
    "eurecom": ("EURECOM", 52, 9, "kinect1"),
}
_LABELS = "labels.json"


def check_real_heads(head_model: Path | None, photos: Path | None) -> None:
    if head_model and not head_model.is_file():
        raise UserError(f"simulation.head_model={head_model} is not a file.")
    if photos and not photos.is_dir():
        raise UserError(f"simulation.photos={photos} is not a folder.")


class SimulatedFaces(StoredFaceSet):
    """Two sessions of each person, in the manner of a published set.

    Args:
        subjects, frames, sensor: by default the design's own. `frames` is per person and session.
            With both sensors, each sees the same walks, and there is no infrared.
        seed: picks the people. It is apart from a run's seed, so that a sweep renders them once.
        head_model, photos: a head model file and a folder of portraits, for real heads.
    """

    @checked
    def __init__(
        self,
        design: Design = "kasparov",
        subjects: PositiveInt | None = None,
        frames: PositiveInt | None = None,
        sensor: Sensor | Literal["both"] | None = None,
        seed: NonNegativeInt = 0,
        head_model: Path | None = None,
        photos: Path | None = None,
    ) -> None:
        likeness, usual_subjects, usual_frames, usual_sensor = _LIKENESSES[design]
        self.name = f"simulated {likeness}-like faces"
        self.design, self.seed = design, seed
        self.sensor: Sensor | Literal["both"] = sensor or usual_sensor
        self.subjects, self.frames = subjects or usual_subjects, frames or usual_frames
        self.head_model, self.photos = head_model, photos
        check_real_heads(head_model, photos)

    def open(self, cropper: Cropper, device: torch.device) -> FaceStore:
        if self.sensor != "both":
            return self._open(self.sensor, cropper, device)
        stores = [self._open(sensor, cropper, device) for sensor in get_args(Sensor)]
        labels = pd.concat([store.labels for store in stores], ignore_index=True)
        identity = fingerprint([store.identity for store in stores])
        crops = (
            store.read(rows, ("rgb", "depth"))
            for store in stores
            for rows in torch.arange(len(store)).split(1024)
        )
        entry = self._entry(identity, lambda folder: write_crops(folder, in_order(crops)))
        return FaceStore.on_disk(entry, labels, identity)

    def _entry(self, identity: str, write: Callable[[Path], None]) -> Entry:
        # Portraits are of real people, whose names are not known here.
        return Entry("simulated", identity, write, subjects=None if self.photos else ())

    def _open(self, sensor: Sensor, cropper: Cropper, device: torch.device) -> FaceStore:
        portraits = list_files(self.photos, (*PICTURE_SUFFIXES, ".npz")) if self.photos else []
        photos = [(path.name, path) for path in portraits]
        scenes = fingerprint({**vars(self), "sensor": sensor, "photos": photos})
        identity = fingerprint(scenes, describe(cropper))
        entry = self._entry(identity, lambda folder: self._render(folder, sensor, cropper, device))
        labels = pd.DataFrame(json.loads((entry.folder / _LABELS).read_bytes())).assign(
            frame=lambda table: table.groupby("recording").cumcount().astype(str),
            origin=lambda table: f"{self.name}, face " + (table.index + 1).astype(str),
            content_hash=scenes,
            simulated="true",
        )
        return FaceStore.on_disk(entry, labels, identity)

    def _render(self, folder: Path, sensor: Sensor, cropper: Cropper, device: torch.device) -> None:
        captures = render_captures(
            self.design,
            subjects=self.subjects,
            frames=self.frames,
            seed=self.seed,
            sensor=sensor,
            head_model=self.head_model,
            photos=self.photos,
            device=device,
        )
        tables = []
        total = 2 * self.subjects * self.frames

        def crops() -> Iterator[Faces]:
            with tqdm(total=total, desc=f"rendering {self.name}", unit="face", leave=False) as bar:
                for frames, detections, labels in captures:
                    yield cropper.to(device)(frames, detections)
                    tables.append(labels)
                    bar.update(len(labels))

        write_crops(folder, in_order(crops()))
        (folder / _LABELS).write_text(json.dumps(pd.concat(tables).to_dict("list")), "utf-8")
