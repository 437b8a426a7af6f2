"""Whole pictures from a camera."""

from dataclasses import dataclass

from torch import Tensor

from rgbd_face.structures.batch import Batch
from rgbd_face.structures.camera import Intrinsics


@dataclass(frozen=True, eq=False)
class Frames(Batch):
    """Registered frames: every modality present shows the same view.

    They share one pixel grid too, unless coarse depth was asked for: see `depth_step`.

    rgb: (N, 3, H, W) uint8.
    depth: (N, 1, H, W) float32 metres; 0 is missing.
    ir: (N, 1, H, W) float32 in the sensor's own units; 0 is missing.
    index: (N,) int64 position in the recording, from 0.
    time: (N,) float64 seconds from the recording's start.
    intrinsics: the lens of colour's grid, or else of the only one, where known.
    fps: frames a second, where known or assumed.
    fps_assumed: the files are only numbered, so `time` gives their order and not the real gaps.
    still: the recording is one photograph.
    """

    rgb: Tensor | None = None
    depth: Tensor | None = None
    ir: Tensor | None = None
    index: Tensor | None = None
    time: Tensor | None = None
    intrinsics: Intrinsics | None = None
    fps: float | None = None
    fps_assumed: bool = False
    still: bool = False

    @property
    def depth_step(self) -> int:
        """How many colour pixels one pixel of depth or infrared spans, along each side."""
        if self.rgb is None or self.depth is None:
            return 1
        return self.rgb.shape[3] // self.depth.shape[3]
