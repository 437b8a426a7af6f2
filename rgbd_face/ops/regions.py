"""Where crops lie in images.

A region is a (2, 3) affine map from a crop's own square, -1 to 1 on both axes, to image pixels,
where pixel (0, 0) covers 0 to 1.
"""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from rgbd_face.ops.padding import constant

# Larger, and hole-aware resampling would invent depth; smaller, and it would widen every hole.
_MIN_VALID_SHARE = 0.5


def box_regions(boxes: Tensor) -> Tensor:
    """(K, 4) x1, y1, x2, y2 -> (K, 2, 3).

    >>> box_regions(torch.tensor([[0.0, 0, 4, 2]])).tolist()
    [[[2.0, 0.0, 2.0], [0.0, 1.0, 1.0]]]
    """
    centre, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    return torch.cat([torch.diag_embed(half), centre[:, :, None]], dim=2)


def landmark_regions(landmarks: Tensor, template: Tensor, in_crop: bool = False) -> Tensor:
    """The least-squares similarity transform (Umeyama 1991) from a template to landmarks.

    Args:
        landmarks: (K, P, 2) pixels.
        template: (P, 2) in a crop's own square.
        in_crop: measure the error in the crop and not in the image, as face networks are aligned.
            A profile then keeps its height, though its landmarks have no width.

    Returns:
        (K, 2, 3) regions.

    >>> eyes = torch.tensor([[-1.0, 0], [1, 0]])
    >>> landmark_regions(eyes[None] * 5 + 20, eyes)[0, 0].abs()
    tensor([ 5.,  0., 20.])
    """
    points = torch.view_as_complex(landmarks.contiguous())
    model = torch.view_as_complex(template.contiguous())
    centred = model - model.mean()
    agreement = (points * centred.conj()).sum(1)
    if in_crop:
        turn = (points - points.mean(1, keepdim=True)).abs().square().sum(1) / agreement.conj()
    else:
        turn = agreement / centred.abs().square().sum()
    shift = points.mean(1) - turn * model.mean()
    columns = torch.stack([turn, turn * 1j, shift], dim=1)
    return torch.stack([columns.real, columns.imag], dim=1)


def scale_regions(regions: Tensor, factor: float) -> Tensor:
    """Grow each region about its centre."""
    return torch.cat([regions[..., :2] * factor, regions[..., 2:]], dim=2)


def template_points(
    pixels: Sequence[Sequence[float]], size: int, device: torch.device | None = None
) -> Tensor:
    """(P, 2) in a crop's own square, from its pixels, whose centres are whole numbers."""
    return (constant(tuple(map(tuple, pixels)), device) + 0.5) * 2 / size - 1


def crop_steps(size: int, device: torch.device) -> Tensor:
    """(size,) a crop's pixel centres along one side of its own square."""
    return torch.arange(1, 2 * size, 2, device=device) / size - 1


def crop_grid(size: int, device: torch.device) -> Tensor:
    """(size, size, 2) x, y of a crop's pixel centres in its own square."""
    steps = crop_steps(size, device)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)


def resample(images: Tensor, grid: Tensor, valid: Tensor | None = None, pool: int = 1) -> Tensor:
    """Bilinear sampling that never blends a hole into its neighbours.

    Args:
        images: (N, C, H, W) float.
        grid: (N, h * pool, w * pool, 2) x, y from -1 to 1. Past that, the border is repeated.
        valid: (N, 1, H, W) bool. Other pixels carry no weight, and a sample mostly of them is 0.
        pool: each result is the mean of this many samples squared.

    Returns:
        (N, C, h, w).

    >>> depth = torch.tensor([[[[2.0, 0]]]])
    >>> resample(depth, torch.zeros(1, 1, 1, 2), depth > 0).item()
    2.0
    """
    weighted = images if valid is None else torch.cat([images * valid, valid.float()], dim=1)
    samples = grid_sample(weighted, grid, padding_mode="border", align_corners=False)
    if pool > 1:  # Several times as fast as `avg_pool2d` on a CPU.
        rows = reduce(torch.add, (samples[:, :, start::pool] for start in range(pool)))
        samples = reduce(torch.add, (rows[..., start::pool] for start in range(pool))) / pool**2
    if valid is None:
        return samples
    values, share = samples[:, :-1], samples[:, -1:]
    return torch.where(share >= _MIN_VALID_SHARE, values / share, 0)
