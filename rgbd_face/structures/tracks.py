"""Who was where in one recording, before anyone is named."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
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

    faces: `FACE_COLUMNS`, by frame and track. `tracklet` numbers the unbroken stretches.
    shots: none for a track without a usable face.
    frames: how many were read.
    """

    faces: pd.DataFrame
    shots: Shots
    frames: int

    def summary(self) -> pd.DataFrame:
        """`TRACK_COLUMNS`, a row per track."""
        return self.faces.groupby("track", as_index=False).agg(
            first_frame=("frame", "min"),
            last_frame=("frame", "max"),
            start=("time", "min"),
            end=("time", "max"),
            faces=("frame", "size"),
            nearest_m=("distance_m", "min"),
        )

    def together(self) -> np.ndarray:
        """(P, 2) tracks a < b that share a frame, and so are different people."""
        seen = self.faces[["frame", "track"]]
        pairs = seen.merge(seen, on="frame")[["track_x", "track_y"]].to_numpy()
        return np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0)

    def save(self, path: Path) -> None:
        """One safetensors file. Its features are biometric templates."""
        tensors = {f"shots.{name}": v.contiguous() for name, v in self.shots.tensors().items()}
        tensors |= {name: torch.tensor(self.faces[name].to_numpy()) for name in FACE_COLUMNS}
        save_file(tensors | {"frames": torch.tensor(self.frames)}, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = load_file(path)
        faces = pd.DataFrame({name: saved[name].numpy() for name in FACE_COLUMNS})
        shots = {n.partition(".")[2]: v.clone() for n, v in saved.items() if n.startswith("shots.")}
        return cls(faces, Shots(**shots), int(saved["frames"]))
