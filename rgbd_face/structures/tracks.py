"""Who was where in one recording, before anyone is named."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from safetensors.numpy import load, save
from torch import Tensor

from rgbd_face.structures.batch import Batch

REPORTED_COLUMNS = ["frame", "time", "track", "x1", "y1", "x2", "y2", "score", "distance_m"]
FACE_COLUMNS = [*REPORTED_COLUMNS, "relief", "quality", "tracklet"]
TRACK_COLUMNS = ["track", "first_frame", "last_frame", "start", "end", "faces", "nearest_m"]


@dataclass(frozen=True, eq=False)
class Shots(Batch):
    """The best faces of some tracks, by track and best first.

    track, frame: (S,) int64.
    quality: (S,) float32 from 0 to 1.
    features: (S, D) float32 as the descriptor gave them, where there was one.
    """

    track: Tensor
    frame: Tensor
    quality: Tensor
    features: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Tracks:
    """A track is one person, and lasts through their absences. All of it is on the host.

    table: (K, `FACE_COLUMNS`) float64, by frame and track. `tracklet` numbers unbroken stretches.
    shots: none for a track without a usable face.
    frames: how many were read.
    """

    table: np.ndarray
    shots: Shots
    frames: int

    @cached_property
    def faces(self) -> pd.DataFrame:
        return face_table(self.table)

    def columns(self, *names: str) -> np.ndarray:
        """(K, len(names)). For one photo, making `faces` would take longer than finding them."""
        return self.table[:, [FACE_COLUMNS.index(name) for name in names]]

    def summary(self) -> pd.DataFrame:
        return track_table(self.faces)

    def together(self) -> np.ndarray:
        """(P, 2) tracks a < b that share a frame, and so are different people."""
        seen = self.faces[["frame", "track"]]
        pairs = seen.merge(seen, on="frame")[["track_x", "track_y"]].to_numpy()
        return np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0)

    def save(self, path: Path) -> None:
        """One safetensors file. Its features are biometric templates."""
        shots = {name: np.ascontiguousarray(v) for name, v in self.shots.tensors().items()}
        path.write_bytes(save(shots | {"table": self.table, "frames": np.array(self.frames)}))

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = load(path.read_bytes())
        table, frames = saved.pop("table"), saved.pop("frames").item()
        return cls(table, Shots(**{n: torch.from_numpy(v) for n, v in saved.items()}), frames)


def face_table(values: np.ndarray) -> pd.DataFrame:
    """From (K, `FACE_COLUMNS`) numbers."""
    faces = pd.DataFrame(values, columns=FACE_COLUMNS)
    return faces.astype(dict.fromkeys(("frame", "track", "tracklet"), int))


def track_table(faces: pd.DataFrame) -> pd.DataFrame:
    """`TRACK_COLUMNS`, a row per track."""
    return faces.groupby("track", as_index=False).agg(
        first_frame=("frame", "min"),
        last_frame=("frame", "max"),
        start=("time", "min"),
        end=("time", "max"),
        faces=("frame", "size"),
        nearest_m=("distance_m", "min"),
    )
