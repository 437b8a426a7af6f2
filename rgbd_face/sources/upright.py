"""Which way is up in a recording: a Kinect is often mounted on its side, or hung upside down."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from rgbd_face.detection.yunet import WEIGHTS, YuNet
from rgbd_face.sources.calibration import Size

TURNS = (0, 90, 180, 270)
_SIDE = 640
# The network finds faces any way up, but is this sure almost only of upright ones.
_SURE = 0.92
# A face of this score settles it too, if no turn gives as good a one.
_USUAL = 0.75
# A turn needs a face of this score, and this much more than any face as stored.
_LIKELY, _MARGIN = 0.86, 0.02
# How many frames are searched from the first sure face on.
_VOTES = 3
# With less of gravity than this in the picture's plane, the camera looks at the floor or ceiling.
_LEVEL_ENOUGH = 0.5


def turn_pictures(pictures: Tensor, degrees: int) -> Tensor:
    """(..., H, W) turned clockwise."""
    return pictures.rot90(-degrees // 90, (-2, -1)).contiguous() if degrees % 360 else pictures


def turn_boxes_back(boxes: np.ndarray, degrees: int, size: Size) -> np.ndarray:
    """(K, 4) boxes on turned pictures, as boxes on the pictures of `size` that they came from."""
    for turn in range(degrees, 0, -90):
        x1, y1, x2, y2 = boxes.T
        width = size[turn // 90 % 2]
        boxes = np.stack([y1, width - x2, y2, width - x1], axis=1)
    return boxes


def turn_by_gravity(upward: tuple[float, float] | None) -> int | None:
    """From the direction of up in the pictures, in units of gravity."""
    if upward is None or not math.hypot(*upward) >= _LEVEL_ENOUGH:
        return None
    return round(math.atan2(-upward[0], -upward[1]) / (math.pi / 2)) % 4 * 90


@lru_cache(maxsize=1)
def _network() -> YuNet:
    return YuNet().eval()


def _viewable(picture: Tensor) -> Tensor:
    """Colour or infrared as (1, 3, h, w) at full brightness."""
    shrink = min(1, _SIDE / max(picture.shape[1:]))
    size = [max(1, round(side * shrink)) for side in picture.shape[1:]]
    small = interpolate(picture[None], size, mode="bilinear", antialias=True).float()
    small = small / small[..., ::4, ::4].quantile(0.995).clamp(min=1)
    return (
        (small if len(picture) == 3 else small.sqrt()).clamp_(max=1).mul_(255).expand(1, 3, -1, -1)
    )


@torch.no_grad()
def _face_score(picture: Tensor, degrees: int) -> float:
    scores = _network()(turn_pictures(picture, degrees), _LIKELY / 2).scores
    return float(scores.max()) if scores is not None and len(scores) else 0.0


def turn_by_faces(pictures: Iterable[Tensor]) -> int:
    """From (3, H, W) colour or (1, H, W) infrared, of which only as many are taken as needed.

    Nothing is downloaded for this: a command that looks for faces has fetched the weights by now.
    """
    if not WEIGHTS.at_hand():
        return 0
    best = dict.fromkeys(TURNS, 0.0)
    votes = 0
    for picture in pictures:
        if min(picture.shape[1:]) < _SIDE / 8:
            break
        viewable = _viewable(picture)
        for turn in TURNS:
            best[turn] = max(best[turn], _face_score(viewable, turn))
            if best[0] >= _SURE:
                return 0
        if best[0] >= max(_USUAL, *(best[turn] + _MARGIN for turn in TURNS[1:])):
            return 0
        if (votes := votes + (max(best.values()) >= _SURE)) == _VOTES:
            break
    turn = max(best, key=best.__getitem__)
    return turn if best[turn] >= max(_LIKELY, best[0] + _MARGIN) else 0
