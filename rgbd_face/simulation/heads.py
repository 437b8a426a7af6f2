"""One person's head on one day, and moving it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from kornia.geometry.conversions import axis_angle_to_rotation_matrix
from torch import Tensor

from rgbd_face.simulation.head_shape import CHIN_Y, FOREHEAD_Y, LANDMARKS, ramp
from rgbd_face.simulation.rendering import Surface, Viewpoint
from rgbd_face.structures.batch import Batch

_SKIN_GLOSS = 0.06


@dataclass(frozen=True, eq=False)
class Poses(Batch):
    """Where a person is in each of N frames. Angles are radians.

    position: (N, 3) of the middle of the head, in world space.
    heading: (N,) of the body; 0 faces +z and a quarter turn faces +x.
    turn: (N, 3) yaw, pitch and roll of the head on the body.
    expression: (N, 3) smile, open mouth and raised brows, each from 0 to 1.
    stride: (N,) how far the left leg is swung forward.
    """

    position: Tensor
    heading: Tensor
    turn: Tensor
    expression: Tensor
    stride: Tensor

    @cached_property
    def body_rotation(self) -> Tensor:
        """(N, 3, 3) from the body's axes to the world's."""
        return rotation_about(1, self.heading)

    @cached_property
    def head_rotation(self) -> Tensor:
        yaw, pitch, roll = self.turn.unbind(1)
        level = rotation_about(1, self.heading + yaw)
        return level @ rotation_about(0, pitch) @ rotation_about(2, roll)

    def place(self, points: Tensor, rotation: Tensor) -> Tensor:
        """(N, ..., 3) points about the middle of the head to world space."""
        return self.position[:, None].baddbmm(points.flatten(1, -2), rotation.mT).view_as(points)

    def yaw_from(self, eye: Tensor) -> Tensor:
        """(N,) degrees by which the face is turned from `eye`, positive to the picture's right."""
        sight = ((eye - self.position)[:, None] @ self.head_rotation)[:, 0]
        return torch.atan2(-sight[:, 0], sight[:, 2]).rad2deg()


def rotation_about(axis: int, angles: Tensor) -> Tensor:
    """(N,) radians to (N, 3, 3)."""
    return axis_angle_to_rotation_matrix(angles[:, None] * torch.eye(3, device=angles.device)[axis])


@dataclass(frozen=True, eq=False)
class Head:
    """Shapes are in metres. Along their first axis come the neutral one, then expression offsets.

    skin: (4, R, C, 3), hair included.
    keypoints: (4, K, 3) the five landmarks, then points spread over the bare face.
    paint: (4, h, w) linear reflectance.
    skin_colour: (4,) the same for bare skin, for the hands.
    """

    skin: Tensor
    keypoints: Tensor
    paint: Tensor
    skin_colour: Tensor

    def surface(self, poses: Poses) -> Surface:
        points = _express(self.skin, poses)
        # The base of the neck stays with the body.
        follows = ramp(self.skin[0, ..., 1:2] + 0.4 * self.skin[0, ..., 2:], -0.12, -0.06)
        with_body = poses.place(points, poses.body_rotation)
        points = with_body.lerp_(poses.place(points, poses.head_rotation), follows)
        return Surface(points[:, None], self.paint[None], _SKIN_GLOSS)

    def face_points(self, poses: Poses) -> Tensor:
        """(N, K, 3) `keypoints` in world space."""
        return poses.place(_express(self.keypoints, poses), poses.head_rotation)

    def annotate(self, poses: Poses, viewpoint: Viewpoint) -> tuple[Tensor, Tensor, Tensor]:
        """(N, 4) boxes and (N, 5, 2) landmarks as `Detections` has them, and (N,) depth."""
        pixels, depth = viewpoint.project(self.face_points(poses))
        pixels = pixels + 0.5
        boxes = torch.cat([pixels.amin(1), pixels.amax(1)], dim=1)
        return boxes, pixels[:, : len(LANDMARKS)], depth[:, : len(LANDMARKS)].mean(1)


def face_region(mean: Tensor) -> Tensor:
    """(R, C) bool: points of a mean head from forehead to chin and cheek to cheek, thinned out."""
    _, y, z = mean.unbind(-1)
    region = (y >= CHIN_Y) & (y <= FOREHEAD_Y) & (z > 30 + 50 * ramp(y, -40, CHIN_Y))
    region[:, 1::2] = False
    return region


def _express(shapes: Tensor, poses: Poses) -> Tensor:
    return shapes[0] + torch.tensordot(poses.expression, shapes[1:], 1)
