"""How much a face in a frame is worth for recognition."""

import torch
from torch import Tensor

from rgbd_face.ops.roi import box_sizes, roi_nearest
from rgbd_face.structures import Detections, Frames

_MIN_FACING = 0.5
_MIN_SHARE_INSIDE = 0.85
# Heights in pixels: of the smallest face worth a look, and beyond which more pixels add little.
_SMALLEST, _AMPLE = 8, 96
# Mean colour levels, of 255: below which a face is noise, and beyond which more light adds little.
_BLACK, _WELL_LIT = 5, 60


def face_quality(frames: Frames, found: Detections, needs_light: bool) -> Tensor:
    """(K,) from 0 to 1. It is 0 for a head that faces away, is cut off, or is too small to tell.

    Args:
        needs_light: a face in the dark is worth nothing, and not only less.
    """
    height, width = next(iter(frames.tensors().values())).shape[-2:]
    sizes = box_sizes(found.boxes)
    limits = sizes.new_tensor([width, height] * 2)
    inside = box_sizes(found.boxes.clamp(min=0).minimum(limits)).prod(1) / sizes.prod(1)
    usable = (inside >= _MIN_SHARE_INSIDE) & (sizes[:, 1] >= _SMALLEST)
    quality = (sizes[:, 1] / _AMPLE).clamp(max=1)
    if found.scores is not None:
        quality *= found.scores
    if found.facing is not None:
        quality *= found.facing
        usable &= found.facing >= _MIN_FACING
    if frames.rgb is not None:
        level = roi_nearest(frames.rgb, found.frame, found.boxes, 8, 8).float().mean((1, 2, 3))
        quality *= (level.clamp(_BLACK, _WELL_LIT) / _WELL_LIT).square()
        if needs_light:
            usable &= level >= _BLACK
    return torch.where(usable, quality, 0)
