"""Keeping one box of each cluster."""

import torch
from torch import Tensor
from torchvision.ops import nms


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
    order = order[frame[order].argsort(stable=True)]
    if not len(order):
        return order
    # Frames are laid side by side. Doubles keep that exact, and ranks settle ties alike anywhere.
    apart = boxes[order].double() + frame[order, None] * 65536.0
    ranks = torch.arange(len(order), 0, -1, device=order.device).double()
    # The cost is the square of the rows given at once, which only a GPU can afford.
    on_cpu = order.device.type == "cpu"
    sizes = frame[order].unique(return_counts=True)[1].tolist() if on_cpu else [len(order)]
    groups = zip(order.split(sizes), apart.split(sizes), ranks.split(sizes), strict=True)
    return torch.cat([rows[nms(group, rank, overlap)] for rows, group, rank in groups])


def rank_in_frame(frame: Tensor) -> Tensor:
    """(K,) how many earlier rows are of the same frame, for sorted `frame`.

    >>> rank_in_frame(torch.tensor([0, 0, 2]))
    tensor([0, 1, 0])
    """
    return torch.arange(len(frame), device=frame.device) - torch.searchsorted(frame, frame)
