"""What a person looks like apart from who they are. It lasts a sitting, and needs no network."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from rgbd_face.ops.padding import constant
from rgbd_face.ops.roi import box_centres, box_sizes, boxes_around, pick_grid
from rgbd_face.structures import Detections, Frames

# Hair, face, chest and waist: left, top, right and bottom, in face heights from the face's middle.
_PARTS = (
    (-0.35, -0.7, 0.35, -0.4),
    (-0.25, -0.25, 0.25, 0.3),
    (-0.6, 1, 0.6, 1.9),
    (-0.6, 2, 0.6, 3),
)
# Metres before and behind a face between which a pixel is of its person.
_BEFORE, _BEHIND = 0.25, 0.35
_SAMPLES, _LEAST_SHARE = 10, 0.3
# Added to levels before their logarithm, so that the noise of black cloth is no colour.
_BLACK = 20
_THUMBNAIL = 16


def body_colours(frames: Frames, found: Detections) -> Tensor:
    """(K, 4, 3) median log brightness, red less green, and yellow less blue of each of `_PARTS`.

    NaN for a part that is hidden or outside the picture, and for all without colour.
    """
    if frames.rgb is None:
        return found.boxes.new_full((len(found), len(_PARTS), 3), torch.nan)
    centres, heights = box_centres(found.boxes).repeat(1, 2), box_sizes(found.boxes)[:, 1:]
    boxes = (centres[:, None] + heights[:, None] * constant(_PARTS, centres.device)).flatten(0, 1)
    frame = found.frame.repeat_interleave(len(_PARTS))
    rgb = pick_grid(frames.rgb, frame, boxes, _SAMPLES, _SAMPLES).flatten(2).float()
    own = rgb.amax(1, keepdim=True) > 0
    if frames.depth is not None and found.distance is not None:
        depth = pick_grid(frames.depth, frame, boxes / frames.depth_step, _SAMPLES, _SAMPLES)
        distance = found.distance.repeat_interleave(len(_PARTS))[:, None, None]
        behind = depth.flatten(2) - distance
        own &= ((behind > -_BEFORE) & (behind < _BEHIND)) | (distance == 0)
    red, green, blue = (rgb + _BLACK).log().unbind(1)
    opponents = torch.stack([(red + green + blue) / 3, red - green, (red + green) / 2 - blue], 1)
    medians = opponents.where(own, torch.nan).nanmedian(2).values
    return medians.where(own.float().mean(2) >= _LEAST_SHARE, torch.nan).view(-1, len(_PARTS), 3)


def thumbnails(frames: Frames, found: Detections) -> Tensor:
    """(K, 256) unit vectors, whose dot product is the correlation of two faces' grey pixels."""
    pictures = next(iter(frames.tensors().values()))
    boxes = boxes_around(box_centres(found.boxes), box_sizes(found.boxes)[:, 1:] * 0.8)
    side = 2 * _THUMBNAIL
    grey = pick_grid(pictures, found.frame, boxes, side, side).float().mean(1, keepdim=True)
    cells = avg_pool2d(grey, 2).flatten(1)
    return normalize(cells - cells.mean(1, keepdim=True))
