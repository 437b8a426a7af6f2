"""Where sure faces lately were, so that a missing one can be looked for there."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from rgbd_face.ops.padding import keep, rows_where
from rgbd_face.structures.batch import Batch

# Seconds for which a lost face is still looked for where it was.
_MEMORY = 0.5
_NEVER = 2**62


@dataclass(frozen=True, eq=False)
class RecentFaces(Batch):
    """frame: (K,) from the recording's start. time: (K,) seconds. regions: (K, 4) squares round
    the faces. round: (K,) 0 for one that was found unaided, and n for one found from round n - 1.
    """

    frame: Tensor
    time: Tensor
    regions: Tensor
    round: Tensor

    def missing(self, round_: int, first: int, times: Tensor) -> tuple[Tensor, Tensor]:
        """(M,) row of `times` and (M, 4) region, wherever a face of a round is no longer seen.

        Later rounds are ignored, as they are known only of earlier batches.

        Args:
            first, times: the number of a batch's first frame, and its (N,) times.
        """
        own = keep(self, self.round == round_)
        if not len(own):
            return own.frame, own.regions
        is_later = self.frame + (self.round < round_) > own.frame[:, None]
        replaces = is_later & (self.round <= round_) & (self.frame >= 0)
        ends = self.frame.where(replaces & _covers(own.regions, self.regions), _NEVER).amin(1)
        frame = first + torch.arange(len(times), device=times.device)[:, None]
        is_due = (own.frame >= 0) & (frame > own.frame) & (frame < ends)
        pairs = rows_where((is_due & _is_recent(own.time, times[:, None])).flatten())
        return pairs // len(own), own.regions[pairs % len(own)]

    def remembered_at(self, time: Tensor) -> Self:
        return keep(self, _is_recent(self.time, time))


def _is_recent(then: Tensor, now: Tensor) -> Tensor:
    return now - then <= _MEMORY + 1e-6


def _covers(regions: Tensor, others: Tensor) -> Tensor:
    """(K, J) whether each of `others` has about the same place and scale as each region."""
    side, other_side = regions[:, 2:3] - regions[:, :1], others[:, 2] - others[:, 0]
    shifts = regions[:, None] - others
    apart = (shifts[..., :2] + shifts[..., 2:]).abs().amax(2) / 2
    return (apart < 0.2 * other_side) & ((side / other_side).log().abs() < 0.4)
