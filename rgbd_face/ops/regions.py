"""Cutting regions out of images.

A region is a (2, 3) affine map from a crop's own square, -1 to 1 on both axes, to image pixels,
where pixel (0, 0) covers 0 to 1.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

_MAX_SAMPLES_PER_SIDE = 16
# Larger, and hole-aware resampling would invent depth; smaller, and it would widen every hole.
_MIN_VALID_SHARE = 0.5


def box_regions(boxes: Tensor) -> Tensor:
    """(K, 4) x1, y1, x2, y2 -> (K, 2, 3)."""
    centre, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    return torch.cat([torch.diag_embed(half), centre[:, :, None]], dim=2)


def landmark_regions(landmarks: Tensor, template: Tensor, in_crop: bool = False) -> Tensor:
    """The turn, scale and shift that best take `template` (P, 2) onto `landmarks` (K, P, 2).

    With `in_crop` the error is measured in the crop and not in the image, as face networks are
    aligned. A profile then keeps its height, though its landmarks have no width.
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


def template_points(pixels: Sequence[Sequence[float]], size: int) -> Tensor:
    """(P, 2) in a crop's own square, from its pixels, whose centres are whole numbers."""
    return (torch.tensor(pixels) + 0.5) * 2 / size - 1


def crop_grid(size: int, device: torch.device) -> Tensor:
    """(size, size, 2) x, y of a crop's pixel centres in its own square."""
    steps = (torch.arange(size, device=device) * 2 + 1) / size - 1
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)


def resample(images: Tensor, grid: Tensor, valid: Tensor | None = None, pool: int = 1) -> Tensor:
    """Bilinear samples at `grid`, averaged over `pool` x `pool` of them.

    Where `valid` (N, 1, H, W) is given, the other pixels are holes: they carry no weight, and a
    sample that is mostly hole is 0.
    """
    weighted = images if valid is None else torch.cat([images * valid, valid.float()], dim=1)
    samples = grid_sample(weighted, grid, padding_mode="border", align_corners=False)
    samples = avg_pool2d(samples, pool) if pool > 1 else samples
    if valid is None:
        return samples
    values, share = samples[:, :-1], samples[:, -1:]
    return torch.where(share >= _MIN_VALID_SHARE, values / share, 0)


def cut_regions(
    images: Tensor,
    frame: Tensor,
    regions: Tensor,
    size: int,
    keep: Tensor | None = None,
    bounds: Tensor | None = None,
) -> Tensor:
    """Resample regions to squares, averaging when they shrink.

    Args:
        images: (N, C, H, W) of any type.
        frame: (K,) which image each region is in.
        regions: (K, 2, 3).
        keep: (K, 2) lowest and highest value of a map with holes. Anything else, 0, and whatever
            lies past the border is a hole. Without it, the border is repeated.
        bounds: (K, 4) boxes. A pixel that is not wholly in its box and the image is read as 0.

    Returns:
        (K, C, size, size) float32.
    """
    crops = regions.new_empty(len(regions), images.shape[1], size, size)
    pixels_per_sample = regions[..., :2].norm(dim=1).amax(1) * 2 / size
    pools = (pixels_per_sample - 0.25).ceil().clamp(1, _MAX_SAMPLES_PER_SIDE)
    for pool in pools.unique().int().tolist():
        rows = pools == pool
        limits = None if bounds is None else bounds[rows]
        windows, inside, local = _windows(images, frame[rows], regions[rows], limits)
        grid = crop_grid(size * pool, images.device).flatten(0, 1) @ local[..., :2].mT
        grid = (grid + local[:, None, :, 2]).unflatten(1, (size * pool, size * pool))
        valid = None
        if keep is not None:
            low, high = keep[rows].T[..., None, None, None]
            valid = inside & (windows > 0) & (windows >= low) & (windows <= high)
        crops[rows] = resample(windows, grid, valid, pool)
    return crops


def _windows(
    images: Tensor, frame: Tensor, regions: Tensor, bounds: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Whole-pixel windows around the regions, so that no full frame is copied or made float.

    Returns the windows, which of their pixels are in the image, and the regions in the windows'
    own -1 to 1 coordinates.
    """
    reach, centre = regions[..., :2].abs().sum(2), regions[..., 2]
    corner = (centre - reach).floor() - 1
    extent = (2 * reach.amax(0)).ceil() + 3
    width, height = extent.int().tolist()
    x = corner[:, 0, None, None].long() + torch.arange(width, device=images.device)
    y = corner[:, 1, None, None].long() + torch.arange(height, device=images.device)[:, None]
    column, row = x.clamp(0, images.shape[3] - 1), y.clamp(0, images.shape[2] - 1)
    windows = images[frame[:, None, None], :, row, column].movedim(3, 1).float()
    local = torch.cat([regions[..., :2], (centre - corner - extent / 2)[..., None]], dim=2)
    inside = ((column == x) & (row == y))[:, None]
    if bounds is not None:
        x1, y1, x2, y2 = bounds.T[..., None, None]
        windows *= inside & ((x >= x1) & (x + 1 <= x2) & (y >= y1) & (y + 1 <= y2))[:, None]
    return windows, inside, local * 2 / extent[:, None]
