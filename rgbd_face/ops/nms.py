"""Keeping one box of each cluster."""

import torch
from torch import Tensor
from torchvision.ops import nms

from rgbd_face.ops.padding import at_most, fixed_point, is_padding, look_up, rows_where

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
    # Frames are laid side by side. Doubles keep that exact, and ranks settle ties alike anywhere.
    apart = boxes[order].double() + frame[order, None] * 65536.0
    ranks = torch.arange(len(order), 0, -1, device=order.device).double()
    # The cost is the square of the rows given at once, which only a GPU can afford.
    on_cpu = order.device.type == "cpu"
    sizes = frame[order].unique(return_counts=True)[1].tolist() if on_cpu else [len(order)]
    groups = zip(order.split(sizes), apart.split(sizes), ranks.split(sizes), strict=True)
    return torch.cat([rows[nms(group, rank, overlap)] for rows, group, rank in groups])


def _unbeaten(boxes: Tensor, rank: Tensor, reach: int, overlap: float) -> Tensor:
    """(K,) what greedy suppression keeps of sorted boxes, by Cluster-NMS (Zheng et al. 2021)."""
    back = torch.arange(1, reach + 1, device=rank.device)
    rival = (torch.arange(len(rank), device=rank.device)[:, None] - back).clamp_(min=0)
    shared, area = 1, (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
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
