"""Heads from depth geometry alone."""

import torch
from torch import Tensor

from rgbd_face.detection.base import FACE_HEIGHT, FACE_WIDTH, Detector, Score, focal_length, require
from rgbd_face.detection.facing import USUAL_MIDDLE, judge_faces
from rgbd_face.detection.heads import measure_heads
from rgbd_face.detection.proposals import HeadProposals, propose_heads
from rgbd_face.ops.nms import batched_nms
from rgbd_face.ops.roi import boxes_around
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames

_LIKELY_PROPOSAL, _MOST_PROPOSALS = 0.7, 48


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
        crowns, focal = _crowns(frames, self.min_score, partial=False), focal_length(frames)
        facing, middle = judge_faces(frames, crowns.frame, crowns.centre, crowns.distance, focal)
        boxes = _face_boxes(crowns, middle, focal)
        return Detections(
            crowns.frame, boxes, scores=crowns.score, facing=facing, frame_count=len(frames)
        )


def find_heads(frames: Frames, min_score: float = 0.15) -> Detections:
    """Whatever depth shows that may be a head, even a part of one, with a box the size of a face.

    It is for hiding people, where a miss costs more than a false box.
    """
    crowns = _crowns(frames, min_score, partial=True)
    middle = crowns.centre.new_tensor([0, USUAL_MIDDLE / 100])
    boxes = _face_boxes(crowns, middle, focal_length(frames))
    return Detections(crowns.frame, boxes, scores=crowns.score, frame_count=len(frames))


def _crowns(frames: Frames, min_score: float, partial: bool) -> HeadProposals:
    """The top of each head, in colour pixels."""
    depth, step = require(frames, "depth", "depth"), frames.depth_step
    focal = focal_length(frames) / step
    proposals = propose_heads(depth, focal, max(_LIKELY_PROPOSAL, min_score), _MOST_PROPOSALS)
    crown, likeness = measure_heads(depth, focal, proposals, partial)
    scores = proposals.score * likeness
    # Two proposals on one head, such as its nose and its ear, have the same crown.
    extent = boxes_around(crown, (FACE_HEIGHT * focal / proposals.distance)[:, None])
    rows = batched_nms(proposals.frame, extent, scores, 0.2)
    crowns = HeadProposals(proposals.frame, crown * step, proposals.distance, scores)
    return crowns[rows[scores[rows] >= min_score]]


def _face_boxes(crowns: HeadProposals, middle: Tensor, focal: float) -> Tensor:
    """`middle` is the metres from each crown to the middle of its face."""
    pixels = (focal / crowns.distance)[:, None]
    size = torch.tensor([FACE_WIDTH, FACE_HEIGHT], device=middle.device)
    return boxes_around(crowns.centre + middle * pixels, size * pixels)
