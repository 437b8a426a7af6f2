"""Landmarks good enough to align a face by."""

import torch
from torch import Tensor

from rgbd_face.detection.lighting import lit_patches
from rgbd_face.detection.yunet import YuNet
from rgbd_face.ops.cropping import TEMPLATE
from rgbd_face.ops.padding import constant, put, rows_where, take
from rgbd_face.ops.regions import landmark_regions
from rgbd_face.ops.roi import box_centres, box_sizes, roi_align
from rgbd_face.structures import Detections

# A patch is so many pixels, and so many faces, across.
_PATCH, _PATCH_FACES = 128, 2.0
_MIN_SCORE = 0.5
# The network sees about half of a face's roll, so a patch is turned further than it says.
_ROLL_SEEN, _MOST_ROLL, _LOOKS = 0.6, 1.0, 2
# Radians from upright within which another look would see nothing new.
_UPRIGHT = 0.1
_MIRRORED = (1, 0, 2, 4, 3)


def refine_landmarks(network: YuNet, pictures: Tensor, faces: Detections) -> Tensor:
    """Look at each face again, upright and at one size, as it is and mirrored.

    One anchor's landmarks are noisy, so all that answer for the face are averaged.

    Args:
        pictures: (N, 3, H, W) from 0 to 255.
        faces: K boxes in them. Their landmarks, which may be absent or NaN, give the roll.

    Returns:
        (K, 5, 2) landmarks. Where no face is seen they are the ones given, or NaN.
    """
    boxes, count = faces.boxes, len(faces)
    given = boxes.new_full((count, 5, 2), torch.nan) if faces.landmarks is None else faces.landmarks
    if not count:
        return given
    roll = boxes.new_zeros(count)
    for look in range(_LOOKS + (faces.landmarks is None)):  # One more, to see the roll at all.
        axis = landmark_regions(given, constant(TEMPLATE, boxes.device))[..., 0]
        turn = (axis[:, 1].atan2(axis[:, 0]) - roll).nan_to_num(0) / _ROLL_SEEN
        roll = (roll + turn).clamp_(-_MOST_ROLL, _MOST_ROLL)
        if len(rows := rows_where(turn.abs() >= (_UPRIGHT if look else 0))):
            seen = _look(network, pictures, take(faces, rows), roll[rows])
            given = put(given.clone(), rows, seen.where(seen.isfinite(), given[rows]))
    return given


def _look(network: YuNet, pictures: Tensor, faces: Detections, roll: Tensor) -> Tensor:
    """(K, 5, 2) from patches turned by (K,) radians. NaN where no face is seen."""
    count, centres = len(faces), box_centres(faces.boxes)
    axes = torch.stack([roll.cos(), -roll.sin(), roll.sin(), roll.cos()], dim=1).view(-1, 2, 2)
    axes = axes * box_sizes(faces.boxes).amax(1)[:, None, None] * _PATCH_FACES / 2
    regions = torch.cat([axes, centres[..., None]], dim=2)
    patches = roi_align(pictures, faces.frame, regions, _PATCH)  # Smoothly, however large the face.
    patches, _ = lit_patches(patches)

    found = network(torch.cat([patches, patches.flip(3)]), _MIN_SCORE)
    assert found.landmarks is not None
    assert found.scores is not None
    points = found.landmarks * 2 / _PATCH - 1
    mirrored = points[:, constant(_MIRRORED, roll.device).long()] * constant((-1, 1), roll.device)
    points = points.where((found.frame < count)[:, None, None], mirrored)
    is_central = (box_centres(found.boxes) * 2 / _PATCH - 1).norm(dim=1) < 0.5 / _PATCH_FACES
    is_central &= (box_sizes(found.boxes)[:, 1] > 0.4 * _PATCH / _PATCH_FACES) & (found.frame >= 0)
    weights, face = (found.scores**8 * is_central)[:, None, None], found.frame % count
    total = weights.new_zeros(count, 1, 1).index_add(0, face, weights)
    means = roll.new_zeros(count, 5, 2).index_add(0, face, points * weights) / total
    return means @ axes.mT + centres[:, None]
