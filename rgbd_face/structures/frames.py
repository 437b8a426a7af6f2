"""Whole pictures from a camera."""

from dataclasses import dataclass

from torch import Tensor

from rgbd_face.structures.batch import Batch
from rgbd_face.structures.camera import Intrinsics


@dataclass(frozen=True, eq=False)
class Frames(Batch):
    """Registered frames: every modality present shares one pixel grid.

    rgb: (N, 3, H, W) uint8.
    depth: (N, 1, H, W) float32 metres; 0 is missing.
    ir: (N, 1, H, W) float32 in the sensor's own units; 0 is missing.
    index: (N,) int64 position in the recording, from 0.
    time: (N,) float64 seconds from the recording's start.
    intrinsics: the lens of the shared grid, where known.
    """

    rgb: Tensor | None = None
    depth: Tensor | None = None
    ir: Tensor | None = None
    index: Tensor | None = None
    time: Tensor | None = None
    intrinsics: Intrinsics | None = None
