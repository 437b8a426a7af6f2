"""Where faces are in a batch of frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from rgbd_face.structures.batch import Batch


@dataclass(frozen=True, eq=False)
class Detections(Batch):
    """One flat table for a whole batch of frames. Pixel (0, 0) covers 0 to 1 on both axes.

    frame: (K,) int64 row of the `Frames` that each face is in.
    boxes: (K, 4) float32 x1, y1, x2, y2 in pixels, forehead to chin.
    landmarks: (K, 5, 2) float32 x, y of the eyes, nose tip and mouth corners, each pair from the
        picture's left to its right. NaN for a face that was found without them.
    scores: (K,) float32 confidence.
    track: (K,) int64, the same for one person's faces, counted from 0 in each recording.
    distance: (K,) float32 metres along the camera's axis; 0 is unknown.
    facing: (K,) float32 from 0 to 1: how surely a face, and not the back or side of a head, is
        towards the camera. Below 0.5 it is not worth naming.
    frame_count: how many frames were searched, those without a face included.
    """

    frame: Tensor
    boxes: Tensor
    landmarks: Tensor | None = None
    scores: Tensor | None = None
    track: Tensor | None = None
    distance: Tensor | None = None
    facing: Tensor | None = None
    frame_count: int | None = None

    @classmethod
    def cat(cls, batches: Sequence[Self]) -> Self:
        """Join the tables of consecutive batches, so that `frame` indexes their `Frames.cat`."""
        shifted, start = [], 0
        for batch in batches:
            shifted.append(replace(batch, frame=batch.frame + start))
            start += batch._frames_searched()
        return replace(cls.merge(shifted), frame_count=start)

    @classmethod
    def merge(cls, tables: Sequence[Self]) -> Self:
        """Join tables that are all about the same frames."""
        return super().cat(tables)

    def _frames_searched(self) -> int:
        if self.frame_count is not None:
            return self.frame_count
        if len(self) and self.frame.equal(torch.arange(len(self), device=self.frame.device)):
            return len(self)
        raise ValueError("Joining Detections needs their frame_count, or one face in each frame.")
