"""Scoring boxes against true ones: recall, average precision and false positives."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rgbd_face.structures import Detections

# What `match_boxes` says of a box that found no true face.
FALSE, IGNORED = -1, -2
# A box and an ignore region go together when this share of the smaller lies in the other.
_IGNORED_SHARE = 0.5


@dataclass(frozen=True)
class DetectionScores:
    """`recall` and `average_precision` are fractions, or None where there is no true face."""

    faces: int
    found: int
    false_positives: int
    recall: float | None
    average_precision: float | None


def match_boxes(found: Detections, truth: Detections, ignore: Tensor, min_iou: float) -> Tensor:
    """(K,) the row of `truth` that each box found, or `FALSE`, or `IGNORED`.

    As in PASCAL VOC, a box claims the true face that it overlaps most, the best-scored claim wins,
    and the other claims are false. Rows of `truth` with `ignore` (T,) set are regions: they need
    not be found, and they excuse any box that claims no face.
    """
    assert found.scores is not None
    box, face = _same_frame_pairs(found.frame, truth.frame)
    ours, theirs = found.boxes[box], truth.boxes[face]
    shared = _area(torch.cat([ours.max(theirs)[:, :2], ours.min(theirs)[:, 2:]], dim=1))
    iou = shared / (_area(ours) + _area(theirs) - shared)
    excused = ignore[face] & (shared >= _IGNORED_SHARE * _area(ours).min(_area(theirs)))

    outcome = torch.full_like(found.frame, FALSE)
    outcome[box[excused & (shared > 0)]] = IGNORED
    close = ~ignore[face] & (iou >= min_iou)
    box, face, iou = box[close], face[close], iou[close]
    claims = _best_of_each(box, iou)
    box, face = box[claims], face[claims]
    outcome[box] = FALSE
    winners = _best_of_each(face, found.scores[box])
    outcome[box[winners]] = face[winners]
    return outcome


def score_boxes(outcome: Tensor, scores: Tensor, wanted: Tensor, blamed: Tensor) -> DetectionScores:
    """The scores for the true faces that are `wanted` (T,) and the false boxes `blamed` (K,).

    Average precision is the area under the best precision at each recall or beyond. Boxes with
    equal scores are taken together, so their order cannot matter.
    """
    hit = outcome >= 0
    hit[hit.clone()] = wanted[outcome[hit]]
    false = (outcome == FALSE) & blamed
    faces, found = int(wanted.sum()), int(hit.sum())
    if not faces:
        return DetectionScores(0, 0, int(false.sum()), None, None)
    counted = hit | false
    levels, level = (-scores[counted]).unique(return_inverse=True)
    hits = torch.bincount(level[hit[counted]], minlength=len(levels)).double()
    precision = hits.cumsum(0) / torch.bincount(level, minlength=len(levels)).cumsum(0)
    area = (hits * precision.flip(0).cummax(0).values.flip(0)).sum() / faces
    return DetectionScores(faces, found, int(false.sum()), found / faces, float(area))


def cascade(first: Detections, second: Detections) -> Detections:
    """`first`, and `second` on the frames where `first` found nothing."""
    return Detections.merge([first, second[~torch.isin(second.frame, first.frame)]])


def _area(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=0).prod(1)


def _same_frame_pairs(ours: Tensor, theirs: Tensor) -> tuple[Tensor, Tensor]:
    """Every pair of rows, one of each table, that are of one frame."""
    frames, order = theirs.sort(stable=True)
    start = torch.searchsorted(frames, ours.contiguous())
    counts = torch.searchsorted(frames, ours.contiguous(), right=True) - start
    left = torch.repeat_interleave(counts)
    offset = torch.arange(len(left), device=left.device) - (counts.cumsum(0) - counts)[left]
    return left, order[start[left] + offset]


def _best_of_each(group: Tensor, values: Tensor) -> Tensor:
    """The row with the highest value in each group."""
    order = values.argsort(descending=True, stable=True)
    order = order[group[order].argsort(stable=True)]
    return order[group[order].diff(prepend=group.new_tensor([-1])) != 0]
