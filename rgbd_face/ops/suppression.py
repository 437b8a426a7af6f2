"""Keeping one box of each cluster."""

import torch
from torch import Tensor
from torchvision.ops import nms


def best_boxes(frame: Tensor, boxes: Tensor, scores: Tensor, overlap: float) -> Tensor:
    """Rows that no better box of their frame overlaps by this IoU, by frame and then best first."""
    order = scores.argsort(descending=True, stable=True)
    order = order[frame[order].argsort(stable=True)]
    if not len(order):
        return order
    # Frames are laid side by side. Doubles keep that exact, and ranks settle ties alike anywhere.
    apart = boxes[order].double() + frame[order, None] * 65536.0
    ranks = torch.arange(len(order), 0, -1, device=order.device).double()
    return order[nms(apart, ranks, overlap)]


def rank_in_frame(frame: Tensor) -> Tensor:
    """(K,) how many earlier rows are of the same frame, for sorted `frame`."""
    return torch.arange(len(frame), device=frame.device) - torch.searchsorted(frame, frame)
