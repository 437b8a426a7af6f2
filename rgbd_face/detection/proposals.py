"""Places in depth that could be a head: head-sized, and standing clear of what is round them.

Every length is in metres and is turned into pixels by the depth at the place tested, so one test
serves all distances and needs no floor, no background and no upright body.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from rgbd_face.ops.nms import batched_nms, rank_in_frame
from rgbd_face.ops.padding import constant, keep, rows_where, take
from rgbd_face.ops.roi import boxes_around, pick_pixels
from rgbd_face.structures.batch import Batch

# Depth is searched on a grid of about this focal length, on which a head at 8 m is 3 pixels wide.
_GRID_FOCAL = 170
# Near heads cover many grid pixels; places about this far apart are enough.
_SPACING = 0.03
_NEAREST, _NOISE = 0.35, 0.005
# What lies this much behind the front of a head is not that head.
CLEARANCE = 0.14
# What lies this much before it is something in the way.
IN_THE_WAY = 0.2


def _arc(across: float, up: float, degrees: Iterable[int]) -> list[tuple[float, float]]:
    return [(across * math.cos(math.radians(a)), -up * math.sin(math.radians(a))) for a in degrees]


_CORE = _arc(0.04, 0.05, range(0, 360, 45))
_HALO = _arc(0.15, 0.18, range(-18, 199, 18))
_SIDES, _OVERHEAD = _arc(0.15, 0.18, (0, 30, 150, 180)), _arc(0.15, 0.18, (65, 115))
_CHEST = [(x, y) for x in (-0.1, 0.0, 0.1) for y in (0.25, 0.35)]


@dataclass(frozen=True, eq=False)
class HeadProposals(Batch):
    """frame: (K,) int64. centre: (K, 2) pixels. distance: (K,) metres. score: (K,) 0 to 1."""

    frame: Tensor
    centre: Tensor
    distance: Tensor
    score: Tensor


def propose_heads(depth: Tensor, focal: float, min_score: float, most: int) -> HeadProposals:
    """Up to `most` of the best places in each frame of (N, 1, H, W) depth, best first."""
    stride = max(1, round(focal / _GRID_FOCAL))
    first = stride // 2
    grid, focal = depth[..., first::stride, first::stride].contiguous(), focal / stride
    proposals = _lattice(grid, focal)
    for offsets in (_SIDES, _OVERHEAD):
        relief = _relief(grid, focal, proposals, offsets)
        proposals = keep(proposals, ((relief > CLEARANCE) | (relief < -IN_THE_WAY)).any(1))
    score = _score(grid, focal, proposals)
    proposals = keep(replace(proposals, score=score), score >= min_score)
    extent = boxes_around(proposals.centre, (0.24 * focal / proposals.distance)[:, None])
    proposals = take(proposals, batched_nms(proposals.frame, extent, proposals.score, 0.25))
    proposals = keep(proposals, rank_in_frame(proposals.frame) < most)
    centre = (proposals.centre - 0.5) * stride + first + 0.5
    return HeadProposals(proposals.frame, centre, proposals.distance, proposals.score)


def _lattice(grid: Tensor, focal: float) -> HeadProposals:
    """Measured pixels that face the camera, thinned to about `_SPACING` apart."""
    z = grid[:, 0]
    rows, columns = (torch.arange(n, device=z.device) for n in z.shape[1:])
    # The largest power of two that divides both coordinates is the coarsest lattice a pixel is on.
    both = rows[:, None] | columns | 16
    nearest = (_SPACING * focal / 1.5 / (both & -both)).clamp(min=_NEAREST)
    places = rows_where(((z > nearest) & _faces_camera(z, focal)).flatten())
    line, column, distance = places // len(columns), places % len(columns), z.flatten()[places]
    frame, row = line // len(rows), line % len(rows)
    return HeadProposals(frame, torch.stack([column, row], dim=1) + 0.5, distance, distance)


def _faces_camera(z: Tensor, focal: float) -> Tensor:
    """(N, H, W) where the surface is turned by under 45 degrees, as floors and sides are not."""
    around = pad(z, (1, 1, 1, 1))
    limit = z * (2 / focal) + _NOISE
    left, right = around[:, 1:-1, :-2], around[:, 1:-1, 2:]
    up, down = around[:, :-2, 1:-1], around[:, 2:, 1:-1]
    return (left - right).abs_().maximum((up - down).abs_()) < limit


def _relief(
    grid: Tensor, focal: float, proposals: HeadProposals, offsets: list[tuple[float, float]]
) -> Tensor:
    """(K, P) how far behind each place the depth at each offset from it is; inf at a hole."""
    across, down = constant(tuple(offsets), grid.device).T
    distance = proposals.distance[:, None]
    scale, (x, y) = focal / distance, proposals.centre.T[..., None]
    seen = pick_pixels(grid, proposals.frame, x + across * scale, y + down * scale)[:, 0]
    return (seen - distance).masked_fill_(seen == 0, torch.inf)


def _score(grid: Tensor, focal: float, proposals: HeadProposals) -> Tensor:
    relief = _relief(grid, focal, proposals, _CORE + _HALO + _CHEST)
    core, halo, chest = relief.split([len(_CORE), len(_HALO), len(_CHEST)], dim=1)
    solid = (1 - (core / CLEARANCE) ** 4).clamp(min=0) + 0.6 * core.isinf()
    # A wall seen aslant also has things behind it on one side and before it on the other.
    slant = (core[:, 0] - core[:, 4]).abs().nan_to_num(0, posinf=0.03)
    level = 1 - 0.5 * (slant / 0.09).clamp(max=1) ** 2
    clear = (halo > CLEARANCE) * (1 - 0.08 * halo.isinf()) + 0.6 * (halo < -IN_THE_WAY)
    carried = (chest < 0.4) + 0.8 * chest.isinf()
    return solid.mean(1) * level * clear.mean(1) * (0.6 + 0.4 * carried.mean(1))
