"""Other views of a head crop: turned by its own depth, cut again, and degraded."""

from dataclasses import replace

import torch
from kornia.geometry import axis_angle_to_rotation_matrix
from torch import Tensor
from torch.nn.functional import avg_pool2d

from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.degradation import Draws, degrade_colour, degrade_depth, relight
from rgbd_face.ops.head_crops import HALF_SIDE, LANDMARKS, middle, resize, resize_depth
from rgbd_face.ops.inpainting import inpaint
from rgbd_face.ops.regions import crop_grid, landmark_regions
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import FACE_DISTANCE

# Lengths here are in half-sides of the crop. The landmarks lie this far behind the face's middle.
_LANDMARK_DEPTHS = (0.1, 0.1, -0.1, 0.03, 0.03)
# Points within this of the nearest one in their pixel are of the same surface.
_THICKNESS = 0.12


class HeadTurner(Augmenter):
    """The augmenter for head crops. It turns them by their depth, and mirrors half of them."""

    def __init__(self, yaw: float = 60, pitch: float = 35, roll: float = 6) -> None:
        super().__init__(yaw, pitch, roll, shift=0, zoom=0, light=0)

    def forward(self, faces: Faces, generator: torch.Generator) -> Faces:
        size = next(iter(faces.tensors().values())).shape[-1]
        return resize_faces(self.half_size(faces, generator), size)

    def half_size(self, faces: Faces, generator: torch.Generator) -> Faces:
        """One random view of each face. What a face lacks stays 0."""
        blank = torch.zeros_like(next(iter(faces.tensors().values()))[:, :1], dtype=torch.float32)
        rgb = blank.expand(-1, 3, -1, -1) if faces.rgb is None else faces.rgb.float()
        ir, depth = (blank if maps is None else maps for maps in (faces.ir, faces.depth))
        draws = (torch.rand(len(faces), 4, generator=generator) * 2 - 1).to(blank.device)
        maps = torch.cat([rgb, ir, depth], dim=1)
        maps = maps.where(draws[:, 3, None, None, None] > 0, maps.flip(3))
        angles = draws[:, :3] * blank.new_tensor([self.pitch, self.yaw, self.roll]).deg2rad()
        pictures, depth = turn_heads(maps[:, :4], maps[:, 4:], angles)
        views = {"rgb": pictures[:, :3].round().byte(), "depth": depth, "ir": pictures[:, 3:]}
        return replace(faces, **{name: views[name] for name in faces.modalities})


def imagine_views(faces: Faces, turns: torch.Generator, draws: Draws) -> Faces:
    """A turned and degraded view of each head crop, at half the size. `turns` is on the CPU."""
    views = HeadTurner().half_size(faces, turns)
    if views.rgb is not None:
        has_colour = views.rgb.amax((1, 2, 3), keepdim=True) > 0
        rgb = degrade_colour(relight(views.rgb.float(), draws), draws) * has_colour
        views = replace(views, rgb=rgb.round().byte())
    return views if views.depth is None else replace(views, depth=degrade_depth(views.depth, draws))


def resize_faces(faces: Faces, size: int) -> Faces:
    return replace(
        faces,
        rgb=None if faces.rgb is None else resize(faces.rgb.float(), size).round().byte(),
        depth=None if faces.depth is None else resize_depth(faces.depth.float(), size),
        ir=None if faces.ir is None else resize(faces.ir.float(), size),
    )


def turn_heads(pictures: Tensor, depth: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    """(N, C, S, S) pictures and (N, 1, S, S) depth, turned by (N, 3) pitch, yaw and roll (radians).

    Both come back at half the size, so that there are points enough to cover a stretched cheek.
    A face with no depth turns as a flat card. What was never seen is 0.
    """
    count, side, valid = len(depth), depth.shape[-1], depth > 0
    size, rotation = side // 2, axis_angle_to_rotation_matrix(angles)
    relief = inpaint((depth - FACE_DISTANCE) / HALF_SIDE, valid).flatten(2).mT
    plane = crop_grid(side, depth.device).flatten(0, 1).expand(count, -1, -1)
    points = torch.cat([plane, relief], dim=2) @ rotation.mT

    template = LANDMARKS.to(depth)
    landmarks = torch.column_stack([template, depth.new_tensor(_LANDMARK_DEPTHS)]) @ rotation.mT
    crop = landmark_regions(landmarks[..., :2], template, in_crop=True)
    places = (points[..., :2] - crop[:, None, :, 2]) @ crop[..., :2].inverse().mT
    cells, away = ((places + 1) * size / 2).floor().long(), points[..., 2]
    # One spare cell takes the points that leave the crop.
    inside = ((cells >= 0) & (cells < size)).all(2)
    cell = torch.where(inside, cells[..., 1] * size + cells[..., 0], size**2)
    nearest = away.new_full((count, size**2 + 1), torch.inf).scatter_reduce_(1, cell, away, "amin")
    seen = away < nearest.gather(1, cell) + _THICKNESS

    known = valid.flatten(2).to(depth.dtype)
    values = torch.cat([pictures.flatten(2), away[:, None] * known, known, known * 0 + 1], dim=1)
    sums = values.new_zeros(count, values.shape[1], size**2 + 1)
    sums.scatter_add_(2, cell[:, None].expand_as(values), values * seen[:, None])
    sums = sums[..., :-1].unflatten(2, (size, size))
    # Neighbours count only where a pixel has no point of its own.
    sums = sums + 1e-3 * avg_pool2d(sums, 3, stride=1, padding=1)
    colours, away, known, hits = sums.split([pictures.shape[1], 1, 1, 1], dim=1)
    away = torch.where(known > hits / 2, away / known, torch.nan) * HALF_SIDE
    centre = middle(away).flatten(1).nanmedian(1).values[:, None, None, None]
    return torch.where(hits > 0, colours / hits, 0), (away - centre + FACE_DISTANCE).nan_to_num(0)
