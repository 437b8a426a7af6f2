"""How much a face in a frame is worth for recognition."""

import torch
from torch import Tensor

from rgbd_face.ops.padding import constant
from rgbd_face.ops.roi import box_sizes, pick_grid
from rgbd_face.structures import Detections, Frames

# `facing` from which a face can name a track, and from which it can help to link one.
_MIN_FACING, _MIN_FACING_TO_LINK = 0.5, 0.1
_MIN_SHARE_INSIDE = 0.85
# Heights in pixels: of the smallest face worth a look, of one that tells people apart within a
# recording, and beyond which more pixels add little.
_SMALLEST, _TELLING, _AMPLE = 8, 45, 96
# Mean colour levels, of 255: below which a face is noise, and beyond which more light adds little.
_BLACK, _WELL_LIT = 5, 45
_LEAST_WEIGHT = 0.05


def face_quality(frames: Frames, found: Detections, needs_light: bool) -> tuple[Tensor, Tensor]:
    """Each face's worth as a shot to name it by, and its weight in linking. Both (K,), 0 to 1.

    The first is 0 for a head that faces away, is cut off, or is too small to tell. The second is
    more lenient, since one profile does resemble the next.

    Args:
        needs_light: a face in the dark is worth nothing, and not only less.
    """
    height, width = next(iter(frames.tensors().values())).shape[-2:]
    sizes = box_sizes(found.boxes)
    limits = constant((width, height) * 2, sizes.device)
    inside = box_sizes(found.boxes.clamp(min=0).minimum(limits)).prod(1) / sizes.prod(1)
    whole = inside >= _MIN_SHARE_INSIDE
    if found.landmarks is not None:  # A tight crop loses the brow and chin, and is still a face.
        whole |= ((found.landmarks > 0) & (found.landmarks < limits[:2])).flatten(1).all(1)
    facing = torch.ones_like(inside) if found.facing is None else found.facing
    clarity = facing.square() * inside
    seen = (sizes[:, 1] >= _SMALLEST) & (facing >= _MIN_FACING_TO_LINK) & (inside > 0)
    if frames.rgb is not None:
        level = pick_grid(frames.rgb, found.frame, found.boxes, 8, 8).float().mean((1, 2, 3))
        clarity *= (level.clamp(_BLACK, _WELL_LIT) / _WELL_LIT).square()
        if needs_light:
            seen &= level >= _BLACK
    quality = clarity * (sizes[:, 1] / _AMPLE).clamp(max=1)
    if found.scores is not None:
        quality *= found.scores
    weight = (clarity * (sizes[:, 1] / _TELLING).clamp(max=1)).clamp(min=_LEAST_WEIGHT)
    return quality.where(seen & whole & (facing >= _MIN_FACING), 0), weight.where(seen, 0)
