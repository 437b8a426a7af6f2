"""The papers' data sets, in the layouts that third-party loaders describe."""

import logging
import re
from abc import abstractmethod
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt

from rgbd_face.datasets.face_files import FaceFiles
from rgbd_face.datasets.reading import Row
from rgbd_face.errors import UserError
from rgbd_face.files.box_headers import BOX_COLUMNS, LANDMARK_COLUMNS
from rgbd_face.files.images import MAP_SUFFIXES
from rgbd_face.files.listing import find_folder, list_files, list_folders
from rgbd_face.ops.cropping import BOX_ASPECT
from rgbd_face.parts import checked

log = logging.getLogger(__name__)

_EURECOM_SIDE = 256
# The share of a face box's height that lies below the eyes.
_BELOW_THE_EYES = 0.62


def _descend(folder: Path | None, *names: str) -> Path | None:
    for name in names:
        folder = folder and find_folder(folder, name)
    return folder


def _by_name(folder: Path | None, modality: str) -> dict[str, str]:
    """Files under the name that all modalities share: rgb_0001.bmp goes with depth_0001.bmp."""
    files: dict[str, str] = {}
    for path in list_files(folder, MAP_SUFFIXES) if folder else []:
        name = path.stem.lower().replace(modality, "").strip("_")
        if name in files:
            raise UserError(f"{files[name]} and {path} are the same frame. Remove one.")
        files[name] = str(path)
    return files


def _pair(labels: Row, **folders: Path | None) -> Iterator[Row]:
    """A row per colour image, with the files of the same name in the other folders."""
    files = {modality: _by_name(folder, modality) for modality, folder in folders.items()}
    for name, rgb in files["rgb"].items():
        paths = {modality: found.get(name, "") for modality, found in files.items()}
        yield {**labels, **paths, "frame": name, "origin": rgb}


class Published(FaceFiles):
    """A folder with a known layout."""

    layout: str

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """A row per colour image, with `depth` empty where it has no partner."""

    def table(self) -> pd.DataFrame:
        rows = list(self.rows()) if self.path.is_dir() else []
        paired = [row for row in rows if row["depth"]]
        if not paired:
            raise UserError(f"{self.path} is not {self.name}: expected {self.layout} in it.")
        if len(paired) < len(rows):
            example = next(row["origin"] for row in rows if not row["depth"])
            unpaired = len(rows) - len(paired)
            log.warning(f"Left out {unpaired} colour images with no depth file, such as {example}.")
        return pd.DataFrame(paired).fillna("")


class Kasparov(Published):
    """KaspAROV's face crops: 108 people, with a video per session and sensor."""

    name = "KaspAROV"

    @checked
    def __init__(
        self,
        path: str | Path,
        sensor: Literal["kinect1", "kinect2", "both"] = "kinect2",
        depth_scale: PositiveFloat = 1000,
    ) -> None:
        super().__init__(path, depth_scale, cropped=True)
        self.sensors = ["kinect1", "kinect2"] if sensor == "both" else [sensor]
        self.layout = f"SUBJECT/{self.sensors[-1].title()}/Video1/RGB/*.png beside Depth/*.mat"

    def rows(self) -> Iterator[Row]:
        for subject in list_folders(self.path):
            for sensor, session in product(self.sensors, "12"):
                if video := _descend(subject, sensor, f"video{session}"):
                    labels = {
                        "subject": subject.name,
                        "session": session,
                        "recording": f"{subject.name}/{session}",
                        "sensor": sensor,
                    }
                    yield from _pair(
                        labels,
                        rgb=find_folder(video, "rgb"),
                        depth=find_folder(video, "depth"),
                        ir=find_folder(video, "ir", "nir", "infrared"),
                    )


class Iiitd(Published):
    """One fold of IIIT-D RGB-D. The folds hold the same images, so they are never pooled."""

    name = "IIIT-D RGB-D"

    @checked
    def __init__(
        self,
        path: str | Path,
        fold: PositiveInt = 1,
        depth_scale: PositiveFloat = 1000,
        cropped: bool | None = None,
    ) -> None:
        super().__init__(path, depth_scale, cropped)
        self.fold = fold
        self.layout = f"fold{fold}/training/SUBJECT/RGB or fold{fold}/train/RGB/SUBJECT"

    def rows(self) -> Iterator[Row]:
        fold = find_folder(self.path, f"fold{self.fold}")
        for role, names in {"gallery": ("training", "train"), "probe": ("testing", "test")}.items():
            part = fold and find_folder(fold, *names)
            if part is None:
                continue
            colour = find_folder(part, "rgb")
            for subject in list_folders(colour or part):
                folders = {
                    kind: _descend(part, kind, subject.name)
                    if colour
                    else find_folder(subject, kind)
                    for kind in ("rgb", "depth")
                }
                yield from _pair({"subject": subject.name, "role": role}, **folders)


class Eurecom(Published):
    """The EURECOM Kinect Face Dataset: 52 people in two sessions.

    Its pictures are a fixed window of the frame. The marked points, or else the detector, say
    where the face is.
    """

    name = "EURECOM"
    layout = "0001/s1/RGB/rgb_*.bmp beside Depth/DepthBMP/depth_*.bmp"

    @checked
    def __init__(
        self, path: str | Path, depth_scale: PositiveFloat = 1000, cropped: bool | None = None
    ) -> None:
        super().__init__(path, depth_scale, cropped)

    def rows(self) -> Iterator[Row]:
        for subject in list_folders(self.path):
            for session in ("1", "2"):
                sitting = find_folder(subject, f"s{session}")
                recording = f"{subject.name}/{session}"
                marks = None if self.cropped else _descend(sitting, "mark", "markrgb")
                points = {
                    re.sub("^rgb_|_points$", "", file.stem.lower()): file
                    for file in (list_files(marks, [".txt"]) if marks else [])
                }
                for row in _pair(
                    {"subject": subject.name, "session": session, "recording": recording},
                    rgb=_descend(sitting, "rgb"),
                    depth=_descend(sitting, "depth", "depthbmp"),
                ):
                    yield row | (_marked(points[row["frame"]]) if row["frame"] in points else {})


def _marked(file: Path) -> Row:
    """The box and landmarks that EURECOM's six points give: eyes, nose tip, mouth corners, chin.

    They are told apart by their places. Nothing is given unless all six are there.
    """
    lines = (
        re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", line)
        for line in file.read_text("latin-1").splitlines()
    )
    numbers = np.array([number for line in lines if len(line) > 1 for number in line], float)
    if len(numbers) != 12 or numbers.min() <= 0 or numbers.max() > _EURECOM_SIDE:
        return {}
    points = numbers.reshape(6, 2)
    points = points[points[:, 1].argsort()]
    for pair in (points[:2], points[3:5]):
        pair[:] = pair[pair[:, 0].argsort()]
    chin, middle = points[5, 1], points[:, 0].mean()
    height = (chin - points[:2, 1].mean()) / _BELOW_THE_EYES
    half_width = height * BOX_ASPECT / 2
    values = [middle - half_width, chin - height, middle + half_width, chin, *points[:5].flat]
    return {n: f"{v:.1f}" for n, v in zip(BOX_COLUMNS + LANDMARK_COLUMNS, values, strict=True)}
