"""SIFT (Lowe 1999) on a fixed grid, so that every face gives a vector of one length."""

import torch
from kornia.feature import SIFTDescriptor
from torch import Tensor

# Patches per pass. kornia keeps a copy of each for every orientation.
_CPU_CHUNK, _GPU_CHUNK = 2**8, 2**14


def grid_sift(images: Tensor, patch: int, grid: int) -> Tensor:
    """kornia's RootSIFT of upright patches, spread evenly from edge to edge.

    Args:
        images: (N, 1, S, S) float.
        patch: their side in pixels, a multiple of 4 and at most S.
        grid: patches along each side.

    Returns:
        (N, grid * grid, 128) float32, row by row. Each has unit length unless its patch is flat.

    >>> import torch
    >>> grid_sift(torch.rand(2, 1, 64, 64), patch=16, grid=5).shape
    torch.Size([2, 25, 128])
    """
    count, spare = len(images), images.shape[-1] - patch
    if count == 0:
        return images.new_zeros(0, grid**2, 128)
    starts = torch.linspace(0, spare, grid, device=images.device).round().long()
    patches = images[:, 0].unfold(1, patch, 1).unfold(2, patch, 1)[:, starts[:, None], starts]
    sift = SIFTDescriptor(patch).requires_grad_(False).to(images.device)
    parts = patches.reshape(-1, 1, patch, patch).split(_GPU_CHUNK if images.is_cuda else _CPU_CHUNK)
    return torch.cat([sift(part) for part in parts]).view(count, grid**2, -1)
