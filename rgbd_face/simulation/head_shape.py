"""Head shapes: a mean and ways to vary it, on one grid that wraps the head like a label.

Head space is in millimetres, with y up and z out of the face. The pupils are at y = 35.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from scipy.interpolate import PchipInterpolator
from torch import Tensor

from rgbd_face.simulation.randomness import floats, stream

EYE_X, EYE_Y, NOSE_Y, MOUTH_X, MOUTH_Y, CHIN_Y, FOREHEAD_Y = 32, 35, 4, 25, -34, -81, 104
# x, y of the eyes, nose tip and mouth corners.
LANDMARKS = ((-EYE_X, EYE_Y), (EYE_X, EYE_Y), (0, NOSE_Y), (-MOUTH_X, MOUTH_Y), (MOUTH_X, MOUTH_Y))

# Rows are close where the face has detail. Two hug the lip line, so that the mouth can open.
ROW_HEIGHTS = np.concatenate(
    [
        [145, 143, 138, 130, 121, 112, 103, 94, 85, 77, 70, 64, 59, 54],
        np.arange(49, -8, -4),
        [-10, -13, -17, -21, -25, -28, -31, MOUTH_Y + 0.6, MOUTH_Y - 0.6, -37, -40, -43, -47],
        [-52, -58, -64, -70, -75, -79, -83, -87, -93, -105, -125, -155],
    ]
)
# Angles round the vertical line at z = AXIS_Z, from the nape past the nose to the nape.
COLUMN_ANGLES = np.pi * np.sinh(2.55 * np.linspace(-1, 1, 57)) / np.sinh(2.55)
AXIS_Z = 5

# y, then the half width, front and back of a level slice of the skull, without its features.
_SLICES = np.array(
    [
        [-85, 50, 100, -52],
        [-70, 53, 104, -52],
        [-50, 60, 106, -52],
        [-30, 66, 108, -55],
        [0, 73, 106, -68],
        [35, 76, 104, -80],
        [60, 78, 106, -83],
        [85, 75, 101, -80],
        [112, 63, 86, -67],
        [130, 45, 61, -48],
        [138, 32, 43, -35],
        [143, 17, 24, -17],
        [145, 0.1, 5.1, 4.9],
    ]
)

# A bump is x, y of its centre (mirrored), its radii, and the outward, up and forward move there.
Bump = tuple[float, float, float, float, float, float, float]
_FEATURES: tuple[Bump, ...] = (
    (0, 24, 8, 20, 0, 0, 10),  # bridge of the nose
    (0, 3, 11, 14, 0, 0, 21),  # its tip
    (14, -3, 6, 7, 0, 0, 7),  # its wings
    (28, 36, 19, 13, 0, 0, -9),  # eye sockets
    (33, 35, 11, 7, 0, 0, 6),  # eyeballs
    (28, 57, 26, 9, 0, 0, 3),  # brow ridge
    (48, 6, 20, 20, 1, 0, 5),  # cheekbones
    (0, -28, 20, 6, 0, 0, 8),  # upper lip
    (0, -40, 18, 5, 0, 0, 7),  # lower lip
    (0, -52, 20, 6, 0, 0, -2),  # the dip under it
    (0, -69, 20, 11, 0, 0, 5),  # chin
)
# One standard deviation each.
_DIFFERENCES: tuple[Bump, ...] = (
    (0, 24, 9, 18, 0, 0, 3),
    (0, 3, 13, 14, 0, 0, 3.5),
    (0, 0, 22, 16, 0, 2.5, 0),
    (15, -2, 10, 13, 2.2, 0, 0),
    (32, 37, 26, 24, 1.9, 0, 0),
    (32, 40, 40, 26, 0, 2, 0),
    (30, 36, 20, 14, 0, 0, 2.5),
    (26, 58, 30, 12, 0, 0, 2.5),
    (0, 95, 70, 40, 0, 0, 4),
    (55, 8, 26, 24, 2.5, 0, 2.5),
    (46, -28, 24, 28, 2.5, 0, 3),
    (55, -55, 32, 30, 4, -1.5, 0),
    (0, -75, 45, 28, 0, 4, 0),
    (0, -70, 32, 20, 0, 0, 4),
    (22, -72, 18, 16, 2.5, -1, 1),
    (26, -34, 16, 14, 2.5, 0, 0),
    (0, -34, 42, 20, 0, 2.3, 0),
    (0, -32, 32, 20, 0, 0, 3),
    (0, -34, 20, 10, 0, 0, 1.5),
)


@dataclass(frozen=True, eq=False)
class HeadModel:
    """(R, C, 3) `mean` and (I, R, C, 3) `identity` offsets of one standard deviation, in mm."""

    mean: Tensor
    identity: Tensor

    def shape(self, weights: Tensor) -> Tensor:
        return self.mean + torch.tensordot(weights, self.identity, 1)


def ramp(values: Tensor, start: float, end: float) -> Tensor:
    """0 at `start`, rising smoothly to 1 at `end`."""
    t = ((values - start) / (end - start)).clamp_(0, 1)
    return t * t * (3 - 2 * t)


def blob(x: Tensor, y: Tensor, cx: float, cy: float, rx: float, ry: float) -> Tensor:
    # The cap keeps far values out of the denormal range, where arithmetic is slow.
    return (((x - cx) / rx) ** 2 + ((y - cy) / ry) ** 2).clamp_(max=20).neg_().exp_()


def refine(grid: Tensor, texels: int) -> Tensor:
    """(R, C, K) values at the grid's points to (K, h, w), with `texels` steps across each cell."""
    size = [(points - 1) * texels + 1 for points in grid.shape[:2]]
    return F.interpolate(grid.permute(2, 0, 1)[None], size, mode="bilinear", align_corners=True)[0]


def locate(mean: Tensor, spots: Tensor) -> Tensor:
    """(K, 2) x, y in mm on the front of a mean head to (K, 2) places for `sample_sheets`."""
    fine = refine(mean, 6)
    distance = torch.cdist(spots, fine[:2].flatten(1).T) + 1e3 * (fine[2].flatten() < AXIS_Z)
    row, column = torch.unravel_index(distance.argmin(1), fine.shape[1:])
    return torch.stack([column / (fine.shape[2] - 1), row / (fine.shape[1] - 1)], dim=1) * 2 - 1


def _offsets(points: Tensor, bumps: tuple[Bump, ...]) -> Tensor:
    """(B, R, C, 3): how each bump moves the face."""
    x, y, z = points.unbind(-1)
    weights = torch.stack([blob(x.abs(), y, *bump[:4]) for bump in bumps]) * ramp(z, -20, 40)
    mirror = torch.stack([(x / 8).tanh(), torch.ones_like(x), torch.ones_like(x)], dim=-1)
    return weights[..., None] * mirror * points.new_tensor(bumps)[:, None, None, 4:]


def expression_offsets(mean: Tensor) -> Tensor:
    """(3, R, C, 3) in mm: a broad smile, an open mouth, raised brows."""
    x, y, z = mean.unbind(-1)
    lifts = ((27, -33, 15, 15, 7, 7, -4), (42, 2, 20, 20, 1, 3, 3), (30, 64, 34, 18, 0, 6, 0))
    corners, cheeks, brows = _offsets(mean, lifts)
    # The jaw parts sharply between the lips, and gradually in the cheeks.
    below = ((MOUTH_Y - y) / (0.6 + 45 * ramp(x.abs(), 8, 55))).clamp(-1, 1) / 2 + 0.5
    jaw = (below * ramp(z, 10, 80))[..., None] * mean.new_tensor([0, -17, -5])
    return torch.stack([corners + cheeks + 0.25 * jaw, jaw, brows])


def _mean_head(device: torch.device) -> Tensor:
    slices = PchipInterpolator(_SLICES[:, 0], _SLICES[:, 1:])(ROW_HEIGHTS.clip(min=-85))
    width, front, back = floats(slices.T, device)[..., None]
    y, angle = torch.meshgrid(
        floats(ROW_HEIGHTS, device), floats(COLUMN_ANGLES, device), indexing="ij"
    )
    reach = torch.where(angle.cos() > 0, front - AXIS_Z, AXIS_Z - back)
    skull = torch.stack([width * angle.sin(), y, AXIS_Z + reach * angle.cos()], dim=-1)
    head = skull + _offsets(skull, _FEATURES).sum(0)
    ears = ramp(blob(angle.abs(), y, 1.58, 10, 0.13, 30), 0.1, 0.7)
    head[..., 0] += 14 * ears * angle.sign()
    neck = torch.stack([54 * angle.sin(), y, 0.15 * (y + 90) + 55 * angle.cos()], dim=-1)
    jawline = CHIN_Y + 40 * (angle.abs() / 1.5).clamp(max=1) ** 1.7
    return head.lerp(neck, ramp(y - jawline, 3, -9)[..., None])


@cache
def built_in_model(device: torch.device) -> HeadModel:
    """A head from formulas. People differ in size, feature by feature, and in small asymmetries."""
    mean = _mean_head(device)
    sizes = mean * mean.new_tensor([0.04, 0.035, 0.035]).diag()[:, None, None]
    waves = floats(stream("head").normal(size=(3, 24, 3)), device)
    phase = torch.einsum("rck,ik->irc", mean, waves[0] / 28) + 3 * waves[1, :, :1, None]
    ripples = 0.4 * phase.sin()[..., None] * waves[2, :, None, None]
    return HeadModel(mean, torch.cat([sizes, _offsets(mean, _DIFFERENCES), ripples]))
