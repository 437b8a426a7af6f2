"""Whether a face has a face's depth, or a sheet's. It is no certified anti-spoofing."""

import torch
from torch import Tensor

from rgbd_face.ops.cropping import HEAD_REACH, face_median
from rgbd_face.ops.regions import box_regions, crop_grid, scale_regions
from rgbd_face.ops.roi import roi_align

# A face whose relief is below this many metres is a picture of one.
FLAT_RELIEF = 0.0025
# Beyond this many metres a Kinect's noise and depth steps are as large as a nose.
FARTHEST = 3.0
# A Kinect v1's steps give a sheet up to this relief at 1 m, and it grows with distance squared.
_STEP_RELIEF = 0.0011
# The inner face is averaged into this many cells a side, which keeps its form and not its noise.
_CELLS, _INNER = 8, 0.75
_LEAST_VALID_SHARE = 0.7


def face_relief(depth: Tensor, frame: Tensor, boxes: Tensor) -> Tensor:
    """How far each face stands out from the nearest sheet, tilted or curled about one axis.

    Args:
        depth: (N, 1, H, W) metres; 0 is missing.
        frame, boxes: (K,) and (K, 4), as `Detections` has them.

    Returns:
        (K,) root mean square in metres. NaN where a face is too far, has too little depth, or
        has a relief that coarse depth steps could explain.

    >>> wall = torch.linspace(1, 1.1, 64).expand(1, 1, 64, 64)
    >>> face_relief(wall, torch.tensor([0]), torch.tensor([[8.0, 8, 56, 56]])) < FLAT_RELIEF
    tensor([True])
    """
    face = box_regions(boxes)
    distance = face_median(depth, frame, face)
    keep = torch.stack([distance - HEAD_REACH, distance + HEAD_REACH], dim=1)
    cells = roi_align(depth, frame, scale_regions(face, _INNER), _CELLS, keep).flatten(1)
    valid = (cells > 0).float()
    heights = ((cells - distance[:, None]) * valid)[:, None, :, None]

    x, y = crop_grid(_CELLS, depth.device).flatten(0, 1).T
    sheets = torch.stack([torch.stack([x * 0 + 1, x, y, bend**2], dim=1) for bend in (x, y)])
    terms = sheets * valid[:, None, :, None]
    # The small ridge only keeps a face with no depth from being a singular system.
    normal = terms.mT @ terms + 1e-4 * torch.eye(4, device=depth.device)
    errors = heights - terms @ torch.linalg.solve_ex(normal, terms.mT @ heights).result
    relief = (errors.square().sum((2, 3)).amin(1) / valid.sum(1)).sqrt()
    can_tell = (valid.mean(1) >= _LEAST_VALID_SHARE) & (distance <= FARTHEST)
    may_be_steps = (relief >= FLAT_RELIEF) & (relief < _STEP_RELIEF * distance**2)
    return relief.where(can_tell & ~may_be_steps, torch.nan)
