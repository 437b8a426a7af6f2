"""Keeping one box of each cluster."""

import numpy as np
import torch
from torch import Tensor

from rgbd_face.ops.padding import at_most, fixed_point, is_padding, look_up, rows_where, to_host

# Padding's frame, -1, sorts after every other when taken modulo this.
_LAST = 2**31
_MOST_PAIRS = 2**27


def batched_nms(frame: Tensor, boxes: Tensor, scores: Tensor, overlap: float) -> Tensor:
    """Greedy non-maximum suppression within each frame.

    Args:
        frame, boxes, scores: (K,), (K, 4) and (K,), as `Detections` has them.
        overlap: the IoU with a better box above which a box is dropped.

    Returns:
        The rows that are kept, by frame and then best first.

    >>> boxes = torch.tensor([[0.0, 0, 9, 9]] * 3)
    >>> batched_nms(torch.tensor([0, 0, 1]), boxes, torch.tensor([0.5, 0.9, 0.7]), 0.3)
    tensor([1, 2])
    """
    order = scores.argsort(descending=True, stable=True)
    order = order[(frame[order] % _LAST).argsort(stable=True)]
    if not len(order):
        return order
    if is_padding():
        is_real = frame[order] >= 0
        rank = rank_in_frame(frame[order]) * is_real
        if len(order) * (reach := at_most(rank.max(), "rivals")) <= _MOST_PAIRS:
            kept = _unbeaten(boxes[order], rank, reach, overlap)
            return look_up(order, rows_where(kept & is_real))
        order = order[is_real] if is_real.any() else order[:1]
    numbers, edges = to_host([frame[order], boxes[order].double()])
    return order[torch.from_numpy(_greedy(numbers, edges, overlap)).to(order.device)]


def _greedy(frame: np.ndarray, boxes: np.ndarray, overlap: float) -> np.ndarray:
    """The kept rows of sorted boxes. Importing torchvision's would take a second."""
    table = np.vstack(
        [boxes.T, np.prod(boxes[:, 2:] - boxes[:, :2], axis=1), frame, range(len(frame))]
    )
    kept = []
    while table.size:
        # Each frame's best is kept, and takes those that it overlaps with it.
        first = table[5].searchsorted(table[5]) if table[5, 0] != table[5, -1] else [0]
        best = table[:, first]
        sides = np.minimum(table[2:4], best[2:4]) - np.maximum(table[:2], best[:2])
        shared, is_best = sides.clip(min=0).prod(0), table[6] == best[6]
        kept.append(table[6, is_best])
        table = table[:, ~(is_best | (shared > overlap * (table[4] + best[4] - shared)))]
    return np.sort(np.concatenate(kept)).astype(np.int64)


def _unbeaten(boxes: Tensor, rank: Tensor, reach: int, overlap: float) -> Tensor:
    """(K,) what greedy suppression keeps of sorted boxes, by Cluster-NMS (Zheng et al. 2021)."""
    back = torch.arange(1, reach + 1, device=rank.device)
    rival = (torch.arange(len(rank), device=rank.device)[:, None] - back).clamp_(min=0)
    shared, area = (
        boxes.new_ones(rival.shape),
        (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]),
    )
    for low, high in ((boxes[:, 0], boxes[:, 2]), (boxes[:, 1], boxes[:, 3])):
        shared *= (high[rival].minimum(high[:, None]) - low[rival].maximum(low[:, None])).relu_()
    clashes = (shared > overlap * (area[rival] + area[:, None] - shared)) & (back <= rank[:, None])
    return fixed_point(lambda kept: ~(clashes & kept[rival]).any(1), rank >= 0)


def rank_in_frame(frame: Tensor) -> Tensor:
    """(K,) how many earlier rows are of the same frame, for sorted `frame`.

    >>> rank_in_frame(torch.tensor([0, 0, 2]))
    tensor([0, 1, 0])
    """
    frame = frame % _LAST
    return torch.arange(len(frame), device=frame.device) - torch.searchsorted(frame, frame)
