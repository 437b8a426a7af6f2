"""The face network on whole frames."""

from dataclasses import replace

import torch
from torch import Tensor

from rgbd_face.detection.base import Detector, Score, require
from rgbd_face.detection.yunet import YuNet
from rgbd_face.ops.suppression import best_boxes
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames

# Two boxes with a larger IoU are one face.
SAME_FACE = 0.3


class FaceDetector(Detector):
    """YuNet on every pixel of every frame. It needs no depth."""

    @checked
    def __init__(self, min_score: Score = 0.6) -> None:
        super().__init__()
        self.min_score = min_score
        self.network = YuNet()

    def forward(self, frames: Frames) -> Detections:
        rgb = require(frames, "rgb", "face")
        return with_facing(search_frames(self.network, rgb, self.min_score))


def search_frames(network: YuNet, rgb: Tensor, min_score: float) -> Detections:
    """The faces in (N, 3, H, W) uint8 frames, a few at a time to bound memory."""
    pixels = 1 << (19 if rgb.device.type == "cpu" else 25)
    pieces = rgb.split(max(1, pixels // rgb[0, 0].numel()))
    return distinct(Detections.cat([network(piece, min_score) for piece in pieces]))


def distinct(found: Detections) -> Detections:
    """The best box of each face, by frame and then best first."""
    assert found.scores is not None
    return found[best_boxes(found.frame, found.boxes, found.scores, SAME_FACE)]


def with_facing(found: Detections) -> Detections:
    """Judge `facing` by the landmarks: in profile the eyes meet, and the nose leaves them."""
    assert found.landmarks is not None
    left, right, nose, *corners = found.landmarks.unbind(1)
    eyes = (left + right) / 2
    down = (corners[0] + corners[1]) / 2 - eyes
    across = torch.stack([down[:, 1], -down[:, 0]], dim=1) / down.square().sum(1, keepdim=True)
    eye_gap, nose_shift = ((right - left) * across).sum(1), ((nose - eyes) * across).sum(1)
    turn = torch.atan2(nose_shift.abs() * 2, eye_gap).rad2deg()
    return replace(found, facing=torch.sigmoid((70 - turn) / 6).nan_to_num(0))
