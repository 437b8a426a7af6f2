"""Turning the sampled faces of a recording into features."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face.inference.spool import Spool
from rgbd_face.ops.cropping import Cropper
from rgbd_face.structures import Detections, Faces, Frames
from rgbd_face.structures.faces import Modality

# Faces described at a time. It is fixed, so that no feature depends on the batches of frames.
_FACES_PER_PASS = {"cpu": 16, "cuda": 256}
# Features stay on the device until they have this many values.
_HELD = 2**20
# Longer features stay on disk, and linking gets a random projection of this length.
_SKETCH = 256


@dataclass(frozen=True)
class Describer:
    """How faces become features.

    descriptor: any module from `Faces` to (N, D) that has `inputs`, on the pipeline's device.
    impostors: the mean and standard deviation of the cosine between different people's faces.
    """

    cropper: Cropper
    descriptor: Any
    impostors: tuple[float, float] | None = None

    @property
    def inputs(self) -> tuple[Modality, ...]:
        return tuple(self.descriptor.inputs)

    @property
    def reads(self) -> tuple[Modality, ...]:
        return tuple(getattr(self.descriptor, "reads", self.inputs))

    def crop(self, frames: Frames, found: Detections) -> Faces:
        # Colour guides the cleanup of depth, so it is cut whether it is read or not.
        unread: Any = {m: None for m in ("depth", "ir") if m not in self.reads}
        faces: Faces = self.cropper(replace(frames, **unread), found)
        return faces


class FeatureStore:
    """Describes faces in passes of one size. They are known by the order in which they came."""

    def __init__(self, describer: Describer, spool: Spool, device: torch.device) -> None:
        self._describer, self._spool = describer, spool
        self._size = _FACES_PER_PASS.get(device.type, _FACES_PER_PASS["cuda"])
        self._waiting: list[Faces] = []
        self._held: list[Tensor] = []
        self._sketches: list[np.ndarray] = []
        self._places: list[tuple[int, int]] = []

    def add(self, faces: Faces) -> None:
        self._waiting.append(faces)
        self._describe(self._size)
        if sum(features.numel() for features in self._held) >= _HELD:
            self._put_away()

    def _describe(self, least: int) -> None:
        while sum(map(len, self._waiting)) >= least:
            faces = Faces.cat(self._waiting)
            self._held.append(self._describer.descriptor(faces[: self._size]).float())
            self._waiting = [faces[self._size :]]

    def _put_away(self) -> None:
        for features in torch.cat(self._held).cpu().split(self._size) if self._held else ():
            sketch = normalize(features)
            if (length := features.shape[1]) > _SKETCH:
                sketch = sketch @ _projection(length)
            self._sketches.append(sketch.numpy())
            self._places.append(self._spool.put({"features": features.numpy()}))
        self._held = []

    def finish(self) -> np.ndarray:
        """(N, d) every face's features, at no more than 256 values each."""
        self._describe(1)
        self._put_away()
        return np.concatenate(self._sketches) if self._sketches else np.empty((0, 0))

    def features(self, positions: np.ndarray) -> Tensor:
        """(S, D) whole features of the faces at these positions."""
        rows = [
            self._spool.get(self._places[number])["features"][row].copy()
            for number, row in zip(*np.divmod(positions, self._size), strict=True)
        ]
        return torch.from_numpy(np.stack(rows)) if rows else torch.empty(0, 0)


@lru_cache(maxsize=1)
def _projection(length: int) -> Tensor:
    noise = torch.randn(length, _SKETCH, generator=torch.Generator().manual_seed(0))
    return torch.linalg.qr(noise).Q
