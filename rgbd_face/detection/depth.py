"""Heads from depth geometry alone."""

from rgbd_face.detection.base import FACE_HEIGHT, FACE_WIDTH, Detector, Score, focal_length, require
from rgbd_face.detection.facing import judge_faces
from rgbd_face.detection.heads import measure_heads
from rgbd_face.detection.proposals import propose_heads
from rgbd_face.ops.nms import batched_nms
from rgbd_face.ops.roi import boxes_around
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames

_LIKELY_BUMP, _MOST_BUMPS = 0.7, 48


class DepthDetector(Detector):
    """Finds heads, whichever way they face, with no weights and no light.

    Colour or infrared, where there is any, only helps to judge `facing` and to centre the box.
    """

    takes_coarse_depth = is_light = True
    reads_infrared = False

    @checked
    def __init__(self, min_score: Score = 0.5) -> None:
        super().__init__()
        self.min_score = min_score

    def forward(self, frames: Frames) -> Detections:
        depth, focal = require(frames, "depth", "depth"), focal_length(frames)
        step = frames.depth_step
        bumps = propose_heads(depth, focal / step, max(_LIKELY_BUMP, self.min_score), _MOST_BUMPS)
        crown, likeness = measure_heads(depth, focal / step, bumps)
        crown = crown * step
        scores, pixels = bumps.score * likeness, (focal / bumps.distance)[:, None]
        # Two bumps on one head, such as its nose and its ear, have the same crown.
        rows = batched_nms(bumps.frame, boxes_around(crown, pixels * FACE_HEIGHT), scores, 0.2)
        rows = rows[scores[rows] >= self.min_score]
        bumps, crown, pixels = bumps[rows], crown[rows], pixels[rows]
        facing, middle = judge_faces(frames, bumps.frame, crown, bumps.distance, focal)
        size = crown.new_tensor([FACE_WIDTH, FACE_HEIGHT])
        boxes = boxes_around(crown + middle * pixels, size * pixels)
        return Detections(
            bumps.frame, boxes, scores=scores[rows], facing=facing, frame_count=len(frames)
        )
