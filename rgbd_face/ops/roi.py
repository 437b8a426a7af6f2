"""Cutting regions of interest out of a batch of images.

Pixel (0, 0) covers 0 to 1 on both axes. No whole frame is ever copied or made float.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from rgbd_face.ops.padding import at_most, constant, is_padding, put, rows_where
from rgbd_face.ops.regions import box_regions, crop_steps, resample

_MOST_SAMPLES = 16


def boxes_around(centres: Tensor, sizes: Tensor) -> Tensor:
    """(K, 2) x, y and (K, 2) width, height, or (K, 1) for squares -> (K, 4) x1, y1, x2, y2."""
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)


def box_centres(boxes: Tensor) -> Tensor:
    """(K, 4) -> (K, 2) x, y."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def box_sizes(boxes: Tensor) -> Tensor:
    """(K, 4) -> (K, 2) width, height."""
    return boxes[:, 2:] - boxes[:, :2]


def pick_pixels(images: Tensor, frame: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The pixels under some points. Every cut reads the images through this.

    Args:
        images: (N, C, H, W) of any type and memory format.
        frame: (K,) which image each set of points is in.
        x, y: they broadcast to (K, ...).

    Returns:
        (K, C, ...) of the images' own type, and 0 past the border.

    >>> x = torch.tensor([[1.5, 9.0]])
    >>> pick_pixels(torch.arange(4).view(1, 1, 2, 2), torch.tensor([0]), x, x)
    tensor([[[3, 0]]])
    """
    _, channels, height, width = images.shape
    x, y = x.floor().long(), y.floor().long()
    column, row = x.clamp(0, width - 1), y.clamp(0, height - 1)
    inside = ((column == x) & (row == y))[:, None]
    # Indexing the storage directly serves either memory format, and is faster than three indices.
    per_image, per_channel, per_row, per_column = images.stride()
    last = sum((n - 1) * step for n, step in zip(images.shape, images.stride(), strict=True))
    storage = images.as_strided((last + 1,), (1,))
    frame = frame.clamp(min=0) if is_padding() else frame
    planes = frame[:, None] * per_image + torch.arange(channels, device=x.device) * per_channel
    planes = planes.view(*planes.shape, *[1] * (x.ndim - 1))
    index = planes + (row * per_row)[:, None] + (column * per_column)[:, None]
    return storage.index_select(0, index.flatten()).view(index.shape) * inside


def pick_grid(images: Tensor, frame: Tensor, boxes: Tensor, width: int, height: int) -> Tensor:
    """`pick_pixels` at the middle of each cell of (K, 4) boxes -> (K, C, height, width).

    It holds only measured values, which suits depth and statistics.
    """
    across, down = ((torch.arange(n, device=boxes.device) + 0.5) / n for n in (width, height))
    x1, y1, x2, y2 = boxes.T[..., None, None]
    return pick_pixels(images, frame, x1 + (x2 - x1) * across, y1 + (y2 - y1) * down[:, None])


def roi_align(
    images: Tensor,
    frame: Tensor,
    regions: Tensor,
    size: int,
    keep: Tensor | None = None,
    bounds: Tensor | None = None,
    antialias: bool = True,
) -> Tensor:
    """ROI align (He et al. 2017, Mask R-CNN), for turned regions and maps with holes too.

    Args:
        images: (N, C, H, W) of any type.
        frame: (K,) which image each region is in.
        regions: (K, 4) boxes, or (K, 2, 3) as in `regions`.
        size: the side of the result.
        keep: (K, 2) lowest and highest value of a map with holes. Anything else, 0, and whatever
            lies past the border is a hole. Without it, the border is repeated.
        bounds: (K, 4) boxes. A pixel that is not wholly in its box and the image is read as 0.
        antialias: False is for detectors' upright regions. It reads four pixels for each of the
            result's however large the region is, and 0 past the border.

    Returns:
        (K, C, size, size) float32: bilinear samples, averaged where the region shrinks.

    >>> image = torch.arange(16.0).view(1, 1, 4, 4)
    >>> roi_align(image, torch.tensor([0]), torch.tensor([[0.0, 0, 4, 4]]), 2)[0, 0]
    tensor([[ 2.5000,  4.5000],
            [10.5000, 12.5000]])
    """
    regions = box_regions(regions) if regions.ndim == 2 else regions
    reach, cell = regions[..., :2].abs().sum(2), regions[..., :2].norm(dim=1).amax(1) * 2 / size
    corner = regions[..., 2] - reach
    if not antialias:
        # Where the region is enlarged the picks are whole pixels, and only the first are used.
        step = cell.clamp(min=1)[:, None]
        corner = torch.where(step > 1, corner - step / 2, (corner - 0.5).floor())
        extent = step * (size + 2)
        picks = pick_grid(images, frame, torch.cat([corner, corner + extent], 1), *[size + 2] * 2)
        # No matrix product, so that a patch is the same to the last bit in any batch.
        steps = crop_steps(size, images.device)
        places = (regions[..., 2] - corner)[..., None] + reach[..., None] * steps
        x, y = (places * 2 / extent[..., None] - 1).unbind(1)
        grid = torch.stack(torch.broadcast_tensors(x[:, None], y[..., None]), dim=1)
        return resample(picks.float(), grid.movedim(1, 3))

    corner, pools = corner.floor() - 1, (cell - 0.25).ceil().clamp(1, _MOST_SAMPLES)
    crops = regions.new_zeros(len(regions), images.shape[1], size, size)
    windows = _sliced if images.device.type == "cpu" else _gathered
    for rows, pool, picks in windows(images, frame, corner, (2 * reach).ceil() + 3, pools, size):
        extent, valid = constant(picks.shape[:1:-1], images.device)[None], None
        if bounds is not None or keep is not None:
            limits = constant((0, 0, *images.shape[:1:-1]), images.device).expand(len(picks), 4)
            inside = _wholly_in(limits, corner[rows], picks)
        if bounds is not None:
            picks = picks * (inside & _wholly_in(bounds[rows], corner[rows], picks))
        if keep is not None:
            low, high = keep[rows].T[..., None, None, None]
            valid = inside & (picks > 0) & (picks >= low) & (picks <= high)
        grid = _grid_in(corner[rows], extent, regions[rows], size * pool)
        if isinstance(rows, slice):
            crops[rows] = resample(picks, grid, valid, pool)
        else:
            crops = put(crops, rows, resample(picks, grid, valid, pool))
    return crops


# Which regions, their samples along each side of a pixel, and their (k, C, h, w) float windows.
_Windows = Iterator[tuple[Tensor | slice, int, Tensor]]


def _sliced(
    images: Tensor, frame: Tensor, corner: Tensor, extents: Tensor, pools: Tensor, size: int
) -> _Windows:
    """One by one, which is a CPU's quickest, and gives a region the same bits in any batch."""
    height, width = images.shape[2:]
    table = torch.column_stack([frame, corner, extents, pools])
    for row in table.isfinite().all(1).nonzero()[:, 0].tolist():
        index, left, top, across, down, pool = map(int, table[row].tolist())
        (columns, *sides), (lines, *ends) = _cut(left, across, width), _cut(top, down, height)
        picks, margins = images[index : index + 1, :, lines, columns].float(), sides + ends
        yield slice(row, row + 1), pool, pad(picks, margins, "replicate") if any(margins) else picks


def _cut(start: int, length: int, limit: int) -> tuple[slice, int, int]:
    """The image's lines in a window, or the nearest one, and how often each end repeats."""
    first = min(max(start, 0), limit - 1)
    end = max(min(start + length, limit), first + 1)
    before = min(max(first - start, 0), length - 1)
    return slice(first, end), before, length - before - (end - first)


def _gathered(
    images: Tensor, frame: Tensor, corner: Tensor, extents: Tensor, pools: Tensor, size: int
) -> _Windows:
    """All regions that shrink alike at once, in windows of the largest's size."""
    pools = pools.where((frame >= 0) & (corner + extents).isfinite().all(1), 0)
    for pool in range(1, at_most(pools.max(), "pool") + 1) if len(pools) else ():
        if not len(rows := rows_where(pools == pool, ("regions", size, pool))):
            continue
        largest = extents[rows].where(rows[:, None] >= 0, 0).amax(0)
        sides = [at_most(side, ("side", size, pool)) for side in largest]
        across, down = (torch.arange(side, device=images.device) for side in sides)
        x = (corner[rows, 0, None, None] + across).clamp(0, images.shape[3] - 1)
        y = (corner[rows, 1, None, None] + down[:, None]).clamp(0, images.shape[2] - 1)
        yield rows, pool, pick_pixels(images, frame[rows], x, y).float()


def _wholly_in(boxes: Tensor, corner: Tensor, windows: Tensor) -> Tensor:
    """(K, 1, h, w) which pixels of windows with a (K, 2) top left corner lie in (K, 4) boxes."""
    down, across = (torch.arange(n, device=boxes.device) for n in windows.shape[2:])
    x, y = corner[:, 0, None, None] + across, corner[:, 1, None, None] + down[:, None]
    x1, y1, x2, y2 = boxes.T[..., None, None]
    return (((x >= x1) & (x + 1 <= x2)) & ((y >= y1) & (y + 1 <= y2)))[:, None]


def _grid_in(corner: Tensor, extent: Tensor, regions: Tensor, size: int) -> Tensor:
    """(K, size, size, 2) the regions' pixel centres, from -1 to 1 across windows round them."""
    centre = (regions[..., 2] - corner - extent / 2) * 2 / extent
    axes = (regions[..., :2] * 2 / extent[..., None])[..., None] * crop_steps(size, regions.device)
    # Planes of x and of y add far quicker than pairs do.
    planes = axes[:, :, 0, None] + axes[:, :, 1, :, None]
    return planes.add_(centre[..., None, None]).movedim(1, 3)


def box_distances(depth: Tensor, frame: Tensor, boxes: Tensor) -> Tensor:
    """(K,) median depth in the middle of each box; 0 where that is mostly holes."""
    middles = boxes_around(box_centres(boxes), box_sizes(boxes) * 0.6)
    samples = pick_grid(depth, frame, middles, 9, 9).flatten(1)
    median = samples.where(samples > 0, torch.nan).nanmedian(1).values
    return median.where((samples > 0).float().mean(1) > 0.25, 0)
