"""Measuring a proposal in depth, to tell a head on shoulders from a lamp, a hand or a cupboard.

Lengths are in metres. The limits are the sizes of people, with room for hair, children and noise.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from rgbd_face.detection.base import rising
from rgbd_face.detection.proposals import CLEARANCE, IN_THE_WAY, HeadProposals
from rgbd_face.ops.roi import pick_grid

_CELL = 0.015
# Cells to each side of a proposal, above it and below it.
_SIDE, _ABOVE, _BELOW = 20, 18, 36
# Sensors lose a pixel or so round an outline, which is this much width for each metre of distance.
_LOST_WIDTH = 0.008
_WIDEST_HOLE = 4  # cells
# The last rows of a registered picture often have no depth.
_COVERED_HEIGHT = 0.96
# Nor has this share of it along its top and sides.
_RIM = 0.07
_NECK = 0.24  # below the crown

Range = tuple[float, float]


@dataclass(frozen=True)
class _Figure:
    """What lies round each proposal, on a grid of `_CELL`s.

    relief: (K, H, W) depth behind the proposal; NaN at holes.
    across: (K, W) from the middle of the head. down: (K, H) from its crown.
    """

    relief: Tensor
    across: Tensor
    down: Tensor

    def rows(self, down: Range) -> Tensor:
        return _between(self.down, down)

    def mean(self, per_row: Tensor, down: Range) -> Tensor:
        rows = self.rows(down)
        return (per_row * rows).sum(1) / rows.sum(1)

    def span(self, values: Tensor, across: Range) -> Tensor:
        """(K, H) the sum along each row; for a mask, the width that it covers."""
        return (values * _between(self.across, across)[:, None]).sum(2) * _CELL

    def share(self, values: Tensor, across: Range, down: Range) -> Tensor:
        width = _between(self.across, across).sum(1) * _CELL
        return self.mean(self.span(values, across), down) / width

    def level(self, part: Tensor, across: Range, down: Range) -> Tensor:
        """(K,) mean relief of the measured cells of a mask; NaN where it has none."""
        measured = part * self.relief.isfinite()
        total = self.share(self.relief.nan_to_num(0) * measured, across, down)
        return total / self.share(measured, across, down)


def measure_heads(
    depth: Tensor, focal: float, proposals: HeadProposals, partial: bool = False
) -> tuple[Tensor, Tensor]:
    """(K, 2) pixel of each proposal's crown, and (K,) from 0 to 1 how like a person's head it is.

    Args:
        partial: also accept what shows of a head at the picture's edge.
    """
    cell = (_CELL * focal / proposals.distance)[:, None]
    reach = depth.new_tensor([-_SIDE - 0.5, -_ABOVE - 0.5, _SIDE + 0.5, _BELOW + 0.5])
    boxes = proposals.centre.repeat(1, 2) + cell * reach
    seen = pick_grid(depth, proposals.frame, boxes, 2 * _SIDE + 1, _ABOVE + _BELOW + 1)[:, 0]
    relief = (seen - proposals.distance[:, None, None]).where(seen > 0, torch.nan)
    rows, columns = (torch.arange(n, device=depth.device) for n in relief.shape[1:])

    # A person ends a little before the nearest thing behind the head, which may be a wall.
    upper = relief[:, : _ABOVE + 1]
    backdrop = upper.where(upper > CLEARANCE, torch.nan).flatten(1).nanmedian(1).values
    back = (backdrop.nan_to_num(1) - 0.06).clamp(0.11, 0.4)[:, None, None]
    head = _bridged((relief > -IN_THE_WAY) & (relief < back.clamp(max=0.2)), relief.isnan())
    body = ((relief > -0.35) & (relief < back)).float()

    # The band is wide because dark hair leaves holes, which would cut a narrow one short.
    middle = head[:, : _ABOVE + 1, _SIDE - 4 : _SIDE + 5].sum(2) >= 3
    top = _ABOVE + 1 - _run(middle.flip(1))
    down = (rows - top[:, None] + 0.5) * _CELL
    left, right = _run(head[..., : _SIDE + 1].flip(2)), _run(head[..., _SIDE:])
    brow = _between(down, (0.04, 0.15))
    shift = ((right - left) * brow).sum(1) / brow.sum(1) / 2
    figure = _Figure(relief, (columns - _SIDE - shift[:, None]) * _CELL, down)

    width = (left + right - 1).clamp(min=0) * _CELL
    beyond = boxes[:, 1:2] + (rows + 0.5) * cell > depth.shape[2] * _COVERED_HEIGHT
    unseen = ((relief <= -0.35) | beyond[..., None]).float()
    lost = _LOST_WIDTH * proposals.distance
    score = _skull_score(figure, head.float(), width, lost)
    score *= _trunk_score(figure, body, unseen, width)
    rise = lost / 4
    if partial:
        x = (boxes[:, :1] + (columns + 0.5) * cell) / depth.shape[3]
        y = (boxes[:, 1:2] + (rows + 0.5) * cell) / depth.shape[2]
        rim = ((x - 0.5).abs() > 0.5 - _RIM)[:, None] | (y < _RIM)[..., None]
        part = _partial_score(figure, head.float(), body, rim & relief.isnan(), width)
        # A head without its top is placed by its neck.
        topless = (part > score) & (y.gather(1, top[:, None])[:, 0] < _RIM)
        neck = figure.span(body, (-0.2, 0.2)).where(figure.rows((0.02, _NECK)), torch.inf).argmin(1)
        rise = rise + topless * (_NECK - down.gather(1, neck[:, None])[:, 0])
        score = score.maximum(part)
    crown = proposals.centre + cell * torch.stack([shift, top - _ABOVE - 0.5 - rise / _CELL], dim=1)
    return crown, score * (top > 0)


def _skull_score(figure: _Figure, head: Tensor, width: Tensor, lost: Tensor) -> Tensor:
    """As wide as a head, narrower at the top, rounded towards the camera, and free above."""
    thirds = (-0.11, -0.03), (-0.025, 0.025), (0.03, 0.11)
    left, middle, right = (figure.level(head, across, (0.05, 0.18)) for across in thirds)
    skull = figure.mean(width, (0.06, 0.16))
    above = figure.share(head, (-0.12, 0.12), (-0.1, -0.03)).nan_to_num(0)
    return (
        rising(skull + lost, 0.11, 0.14)
        * rising(skull, 0.31, 0.25)
        * rising(figure.mean(width, (0, 0.03)) / (skull + lost), 1.15, 0.85)
        * rising((left + right) / 2 - middle + lost / 6, 0, 0.016)
        * rising((left - right).abs(), 0.15, 0.09)
        * rising(above, 0.4, 0.15)
    )


def _trunk_score(figure: _Figure, body: Tensor, unseen: Tensor, width: Tensor) -> Tensor:
    """A neck that joins the head to a chest. Where the chest cannot be seen, a doubtful pass."""
    chest_rows = (0.36, 0.55)
    skull = figure.mean(width, (0.06, 0.16))
    chest = figure.mean(figure.span(body, (-0.3, 0.3)), chest_rows)
    span = figure.span(body, (-0.18, 0.18))
    neck = span.where(figure.rows((0.17, 0.3)), torch.inf).amin(1)
    # Long hair or a hood hides the neck, and then broad shoulders have to show.
    shaped = rising(neck / skull, 1.15, 0.9).maximum(rising(chest / skull, 1.6, 2.2))
    # The floor under a leg or a box comes nearer down the picture faster than any chest does.
    upper, lower = (figure.level(body, (-0.15, 0.15), rows) for rows in ((0.3, 0.4), (0.45, 0.55)))
    seen = (
        rising(upper - lower, 0.15, 0.1)
        * rising(figure.share(body, (-0.1, 0.1), chest_rows), 0.35, 0.65)
        * rising(chest, 0.13, 0.2)
        * rising(chest / skull, 0.95, 1.2)
        * rising(neck, 0, 0.03)
        * rising(neck / skull, 1.7, 1.3)
        * shaped
    )
    hidden = rising(figure.share(unseen.maximum(body), (-0.1, 0.1), chest_rows), 0.5, 0.8)
    hidden *= rising(figure.share(unseen, (-0.1, 0.1), chest_rows), 0.15, 0.4)
    return seen.maximum(0.7 * hidden * rising(neck / skull, 1.5, 1.15))


def _partial_score(
    figure: _Figure, head: Tensor, body: Tensor, hidden: Tensor, width: Tensor
) -> Tensor:
    """No wider than a head, partly out of sight, clear of the room behind, and on a body."""
    skull, brow, chest = figure.mean(width, (0.02, 0.1)), (-0.04, 0.12), (0.33, 0.55)
    room = ((figure.relief > CLEARANCE) | hidden).float()
    sides = [figure.share(room, across, brow) for across in ((-0.22, -0.14), (0.14, 0.22))]
    measured = figure.share((figure.relief > 3 * CLEARANCE).float(), (-0.22, 0.22), brow)
    above = figure.share(head, (-0.15, 0.15), (-0.1, -0.02)).nan_to_num(0)
    trunk = figure.mean(figure.span(body.maximum(hidden), (-0.3, 0.3)), chest)
    return 0.5 * (
        rising(figure.share(hidden, (-0.15, 0.15), (-0.06, 0.2)), 0.1, 0.2)
        * rising(sides[0].minimum(sides[1]), 0.5, 0.8)
        * rising(measured, 0.08, 0.16)
        * rising(skull, 0.06, 0.09)
        * rising(skull, 0.28, 0.23)
        * rising(above, 0.15, 0.05)
        * rising(figure.share(body, (-0.15, 0.15), (0.2, 0.55)), 0.2, 0.35)
        * rising(trunk, 0.17, 0.22)
    )


def _between(values: Tensor, limits: Range) -> Tensor:
    return (values > limits[0]) & (values < limits[1])


def _run(mask: Tensor) -> Tensor:
    """How many values at the start of the last axis are true."""
    return mask.byte().cumprod(-1, dtype=torch.uint8).sum(-1)


def _bridged(mask: Tensor, holes: Tensor) -> Tensor:
    """`mask` with the holes that have it on both sides, such as eyes, glasses and dark hair."""
    columns = torch.arange(mask.shape[2], device=mask.device)

    def carried_right(mask: Tensor, holes: Tensor) -> Tensor:
        source = (columns * ~holes).cummax(2).values
        return mask.gather(2, source) & (columns - source <= _WIDEST_HOLE)

    return carried_right(mask, holes) & carried_right(mask.flip(2), holes.flip(2)).flip(2)
