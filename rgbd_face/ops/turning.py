"""Other views of a head crop: turned by its own depth, cut again, and degraded."""

import torch
from kornia.geometry import axis_angle_to_rotation_matrix
from torch import Tensor
from torch.nn.functional import avg_pool2d

from rgbd_face.ops.degradation import Draws, degrade_colour, degrade_depth, relight
from rgbd_face.ops.head_crops import HALF_SIDE, LANDMARKS, middle
from rgbd_face.ops.inpainting import inpaint
from rgbd_face.ops.regions import crop_grid, landmark_regions
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import FACE_DISTANCE

# Lengths here are in half-sides of the crop. The landmarks lie this far behind the face's middle.
_LANDMARK_DEPTHS = (0.1, 0.1, -0.1, 0.03, 0.03)
# Points within this of the nearest one in their pixel are of the same surface.
_THICKNESS = 0.12
# Pitch, yaw and roll in radians.
_MOST_TURN = (0.6, 1.1, 0.1)


def imagine_views(faces: Faces, draws: Draws) -> Faces:
    """One random view of each head crop, at half the size. What a face lacks stays 0."""
    blank = torch.zeros_like(next(iter(faces.tensors().values()))[:, :1], dtype=torch.float32)
    rgb = blank.expand(-1, 3, -1, -1) if faces.rgb is None else faces.rgb.float()
    ir, depth = (blank if maps is None else maps for maps in (faces.ir, faces.depth))
    maps = torch.cat([rgb, ir, depth], dim=1)
    pictures, depth = maps.where(draws.uniform() < 0.5, maps.flip(3)).split([4, 1], dim=1)
    angles = draws.uniform(-1, 1, channels=3).flatten(1) * blank.new_tensor(_MOST_TURN)
    pictures, depth = turn_heads(pictures, depth, angles)
    rgb, ir = pictures.split([3, 1], dim=1)
    has_colour = rgb.amax((1, 2, 3), keepdim=True) > 0
    rgb = (degrade_colour(relight(rgb, draws), draws) * has_colour).round().byte()
    views = {"rgb": rgb, "depth": degrade_depth(depth, draws), "ir": ir}
    return Faces(**{name: views[name] for name in faces.modalities}, labels=faces.labels)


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
