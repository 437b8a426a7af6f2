"""Lines 22 to 24 of Algorithm 1: where a frame has no body, follow the last frame's."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d

from rgbd_face.ops.roi import box_sizes, pick_grid
from rgbd_face.structures import Detections

# A body's likeness is this many cells across and down, and is sought this many cells each way.
_ACROSS, _DOWN, _REACH = 16, 32, 6
# Below this correlation the body has gone.
_LEAST_LIKENESS = 0.6


class BodyFollower:
    """Matches each body's look when last detected, for up to `patience` frames."""

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self._last: tuple[Detections, Tensor] | None = None
        self._missed = 0

    def fill_gaps(self, rgb: Tensor, bodies: Detections) -> Detections:
        """`bodies`, and followed ones in those of the (N, 3, H, W) frames that have none."""
        tables, detected = [bodies], set(bodies.frame.tolist())
        for row in range(len(rgb)):
            if row not in detected:
                tables += self._follow(rgb, row)
            elif row + 1 not in detected:
                here = bodies[bodies.frame == row]
                self._last, self._missed = (here, _cells(rgb, here, 0)), 0
        return Detections.merge(tables)

    def _follow(self, rgb: Tensor, row: int) -> list[Detections]:
        self._missed += 1
        if self._last is None or not len(self._last[0]) or self._missed > self.patience:
            return []
        bodies, looks = self._last
        bodies = replace(bodies, frame=torch.full_like(bodies.frame, row))
        likeness, place = _correlations(_cells(rgb, bodies, _REACH), looks).flatten(1).max(1)
        side = 2 * _REACH + 1
        shift = (torch.stack([place % side, place // side], dim=1) - _REACH) * _cell_sizes(bodies)
        kept = likeness >= _LEAST_LIKENESS
        bodies = replace(bodies, boxes=bodies.boxes + shift.repeat(1, 2))[kept]
        self._last = bodies, looks[kept]
        return [bodies]


def _cell_sizes(bodies: Detections) -> Tensor:
    return box_sizes(bodies.boxes) / bodies.boxes.new_tensor([_ACROSS, _DOWN])


def _cells(rgb: Tensor, bodies: Detections, margin: int) -> Tensor:
    """(K, 3, _DOWN + 2 margin, _ACROSS + 2 margin) from 0 to 1."""
    grown = _cell_sizes(bodies) * margin
    boxes = bodies.boxes + torch.cat([-grown, grown], dim=1)
    width, height = (2 * (cells + 2 * margin) for cells in (_ACROSS, _DOWN))
    return avg_pool2d(pick_grid(rgb, bodies.frame, boxes, width, height) / 255, 2)


def _correlations(windows: Tensor, looks: Tensor) -> Tensor:
    """(K, 2 _REACH + 1, 2 _REACH + 1) normalised correlation of each look with its own window."""
    looks = looks - looks.mean((2, 3), keepdim=True)
    products = conv2d(windows.flatten(0, 1)[None], looks, groups=len(looks))[0]
    mean, square = (avg_pool2d(windows**power, (_DOWN, _ACROSS), 1) for power in (1, 2))
    spread = ((square - mean**2).sum(1).clamp(min=1e-6) * _DOWN * _ACROSS).sqrt()
    return products / (spread * looks.flatten(1).norm(dim=1).clamp(min=1e-6)[:, None, None])
