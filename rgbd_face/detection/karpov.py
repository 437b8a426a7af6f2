"""KarPOV (Chowdhury 2016, Algorithm 1): faces sought in the upper part of depth-masked bodies."""

from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat
from torch import Tensor

from rgbd_face.detection.base import Detector, Score, focal_length, require
from rgbd_face.detection.body_following import BodyFollower
from rgbd_face.detection.face import YuNetDetector, distinct, from_patches, scan, with_facing
from rgbd_face.ops.depth_mask import nearer_than, outlined_depth
from rgbd_face.ops.roi import box_distances, box_sizes, pick_grid, roi_align
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames

# The focal length of a Kinect v2's depth camera, in its own pixels.
_SENSOR_FOCAL = 366
# A body's box often grazes the head, so it is widened by this share of its width all round.
_SLACK = 0.05
# A body that the picture cuts off is at least this many times as high as wide. In a portrait, half
# of what shows would end at the nose.
_SLENDERNESS = 3


class KarPOV(YuNetDetector):
    """The thesis's detector, with YuNet in place of Everingham's face detector.

    Args:
        body: finds people in colour.
        min_score: the least score of a face.
        upper: the share of a body's height that is searched.
        enlarge: how many times that part is enlarged.
        canvas: the most pixels along its longer side.
        behind: metres behind a body at which depth is cut.
        follow: frames for which bodies are tracked when none is detected.
    """

    reads_infrared = False

    @checked
    def __init__(
        self,
        body: Detector,
        min_score: Score = 0.6,
        upper: Score = 0.5,
        enlarge: PositiveFloat = 3.0,
        canvas: Annotated[int, Field(ge=64, le=4096, multiple_of=32)] = 640,
        behind: PositiveFloat = 0.5,
        follow: NonNegativeInt = 15,
    ) -> None:
        super().__init__(min_score)
        self.body, self.upper, self.enlarge = body, upper, enlarge
        self.canvas, self.behind, self.follow = canvas, behind, follow
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._follower = BodyFollower(self.follow)

    def forward(self, frames: Frames) -> Detections:
        rgb, depth = require(frames, "rgb", "karpov"), require(frames, "depth", "karpov")
        bodies = self._follower.fill_gaps(rgb, self.body(frames))
        bodies = bodies[(box_sizes(bodies.boxes) >= 1).all(1)]
        pitch = max(1, round(focal_length(frames) / _SENSOR_FOCAL))
        # Whole-frame masks are large, so a CPU takes one frame's bodies at a time.
        step = 1 if rgb.device.type == "cpu" else 8
        found = []
        for start in range(0, len(frames), step):
            some = bodies[(bodies.frame >= start) & (bodies.frame < start + step)]
            rows = slice(start, start + step)
            faces = self._search(rgb[rows], depth[rows], pitch, some.frame - start, some.boxes)
            found.append(replace(faces, frame_count=len(rgb[rows])))
        return with_facing(distinct(Detections.cat(found)))

    def _search(
        self, rgb: Tensor, depth: Tensor, pitch: int, frame: Tensor, bodies: Tensor
    ) -> Detections:
        """Lines 25 to 31: mask each body, crop its upper part, enlarge that, and find faces."""
        width, height = box_sizes(bodies).unbind(1)
        cut_off = bodies[:, 3] > (1 - _SLACK) * rgb.shape[2]
        stature = height.maximum(_SLENDERNESS * width * cut_off)
        upper = (stature * self.upper).minimum(height)
        corner = bodies[:, :2] - _SLACK * width[:, None]
        size = torch.stack([width * (1 + 2 * _SLACK), upper + width * _SLACK], dim=1)
        side = size.amax(1, keepdim=True).clamp(min=self.canvas / self.enlarge)
        squares = torch.cat([corner, corner + side], dim=1)
        patches = roi_align(rgb, frame, squares, self.canvas, antialias=False)

        steps = (torch.arange(self.canvas, device=rgb.device) + 0.5) / self.canvas * side
        patches *= (steps < size[:, :1])[:, None, None] & (steps < size[:, 1:])[:, None, :, None]
        if len(frame):
            patches *= self._masks(depth, pitch, frame, bodies, squares)
        faces = scan(self.network, patches, self.min_score)
        return from_patches(faces, frame, corner, side[:, 0] / self.canvas)

    def _masks(
        self, depth: Tensor, pitch: int, frame: Tensor, bodies: Tensor, squares: Tensor
    ) -> Tensor:
        """(K, 1, canvas, canvas) bool. A body that the sensor does not reach is left unmasked."""
        distance = box_distances(depth, frame, bodies)
        masks = nearer_than(outlined_depth(depth, pitch)[frame], distance + self.behind)
        each = torch.arange(len(frame), device=frame.device)
        inside = pick_grid(masks[:, None], each, squares, self.canvas, self.canvas)
        return inside | (distance == 0)[:, None, None, None]
