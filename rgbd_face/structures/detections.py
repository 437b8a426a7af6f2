"""Where faces are in a batch of frames."""

from dataclasses import dataclass

from torch import Tensor

from rgbd_face.structures.batch import Batch


@dataclass(frozen=True, eq=False)
class Detections(Batch):
    """One flat table for a whole batch of frames. Pixel (0, 0) covers 0 to 1 on both axes.

    frame: (K,) int64 row of the `Frames` that each face is in.
    boxes: (K, 4) float32 x1, y1, x2, y2 in pixels, forehead to chin.
    landmarks: (K, 5, 2) float32 x, y of the eyes, nose tip and mouth corners, each pair from the
        picture's left to its right.
    scores: (K,) float32 confidence.
    """

    frame: Tensor
    boxes: Tensor
    landmarks: Tensor | None = None
    scores: Tensor | None = None
