"""Heads from depth geometry alone."""

import torch

from rgbd_face.detection.base import FACE_HEIGHT, FACE_WIDTH, Detector, Score, focal_length, require
from rgbd_face.detection.bumps import find_bumps
from rgbd_face.ops.patches import boxes_around, measured_median, pick_patches
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames


class DepthDetector(Detector):
    """Finds heads, whichever way they face, with no weights and no light."""

    @checked
    def __init__(self, min_score: Score = 0.5) -> None:
        super().__init__()
        self.min_score = min_score

    def forward(self, frames: Frames) -> Detections:
        depth, focal = require(frames, "depth", "depth"), focal_length(frames)
        bumps = find_bumps(depth, focal, 0.5 + self.min_score * 0.6, 32)
        scale = (focal / bumps.distance)[:, None]
        boxes = boxes_around(bumps.centre, scale * depth.new_tensor([FACE_WIDTH, FACE_HEIGHT]))
        neck = boxes_around(bumps.centre + scale * depth.new_tensor([0, 0.14]), scale * 0.05)
        behind = measured_median(pick_patches(depth, bumps.frame, neck, 5, 5)) - bumps.distance
        facing = torch.sigmoid((behind - 0.045) / 0.01)
        return Detections(
            bumps.frame, boxes, scores=bumps.score, facing=facing, frame_count=len(frames)
        )
