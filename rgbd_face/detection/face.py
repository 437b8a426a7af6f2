"""The face network on whole frames."""

from dataclasses import replace

from torch import Tensor

from rgbd_face.detection.base import Detector, Score, require, rising
from rgbd_face.detection.yunet import YuNet
from rgbd_face.ops.nms import batched_nms
from rgbd_face.ops.roi import box_sizes
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames

# Two boxes with a larger IoU are one face.
SAME_FACE = 0.3


class FaceDetector(Detector):
    """YuNet on every pixel of every frame. It needs no depth."""

    takes_coarse_depth = True

    @checked
    def __init__(self, min_score: Score = 0.6) -> None:
        super().__init__()
        self.min_score = min_score
        self.network = YuNet()

    def forward(self, frames: Frames) -> Detections:
        rgb = require(frames, "rgb", "face")
        return with_facing(distinct(self.network(rgb, self.min_score)))


def distinct(found: Detections) -> Detections:
    """The best box of each face, by frame and then best first."""
    assert found.scores is not None
    return found[batched_nms(found.frame, found.boxes, found.scores, SAME_FACE)]


def from_patches(found: Detections, frame: Tensor, corners: Tensor, scales: Tensor) -> Detections:
    """Move faces from P patches to their frames, given each patch's (P,) frame, (P, 2) top left
    corner and (P,) frame pixels per patch pixel."""
    assert found.landmarks is not None
    corner, scale = corners[found.frame], scales[found.frame, None]
    boxes = found.boxes * scale + corner.repeat(1, 2)
    landmarks = found.landmarks * scale[:, None] + corner[:, None]
    return Detections(frame[found.frame], boxes, landmarks, found.scores)


def with_facing(found: Detections) -> Detections:
    """In profile the eyes draw together, and on the back of a head the network is never sure."""
    assert found.landmarks is not None
    assert found.scores is not None
    eye_gap = (found.landmarks[:, 1] - found.landmarks[:, 0]).norm(dim=1)
    frontal = rising(eye_gap / box_sizes(found.boxes)[:, 1], 0.04, 0.32)
    return replace(found, facing=frontal.minimum(rising(found.scores, 0.7, 0.93)))
