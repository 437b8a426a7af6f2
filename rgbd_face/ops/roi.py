"""Small pictures of upright boxes, at a cost that does not grow with the box.

A patch is the same to the last bit whatever else is in the batch, and a picked one holds only
measured values. Crops for recognition come from `regions` instead.
"""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


def boxes_around(centres: Tensor, sizes: Tensor) -> Tensor:
    """(K, 2) x, y and (K, 2) width, height, or (K, 1) for squares -> (K, 4) x1, y1, x2, y2."""
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)


def box_centres(boxes: Tensor) -> Tensor:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def box_sizes(boxes: Tensor) -> Tensor:
    return boxes[:, 2:] - boxes[:, :2]


def pick_pixels(images: Tensor, frame: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The pixels of (N, C, H, W) under `x`, `y`, which broadcast to (K, ...) -> (K, C, ...).

    `frame` (K,) says which image. Past the border is 0.
    """
    _, channels, height, width = images.shape
    x, y = x.floor().long(), y.floor().long()
    column, row = x.clamp(0, width - 1), y.clamp(0, height - 1)
    inside = ((column == x) & (row == y))[:, None]
    # Indexing the storage directly serves either memory format, and is faster than three indices.
    per_image, per_channel, per_row, per_column = images.stride()
    last = sum((n - 1) * step for n, step in zip(images.shape, images.stride(), strict=True))
    storage = images.as_strided((last + 1,), (1,))
    planes = frame[:, None] * per_image + torch.arange(channels, device=x.device) * per_channel
    planes = planes.view(*planes.shape, *[1] * (x.ndim - 1))
    index = planes + (row * per_row)[:, None] + (column * per_column)[:, None]
    return storage.index_select(0, index.flatten()).view(index.shape) * inside


def roi_nearest(images: Tensor, frame: Tensor, boxes: Tensor, width: int, height: int) -> Tensor:
    """(K, C, height, width) of the images' own type: the pixel under each cell of each box."""
    across, down = ((torch.arange(n, device=boxes.device) + 0.5) / n for n in (width, height))
    x1, y1, x2, y2 = boxes.T[..., None, None]
    return pick_pixels(images, frame, x1 + (x2 - x1) * across, y1 + (y2 - y1) * down[:, None])


def roi_align(images: Tensor, frame: Tensor, boxes: Tensor, size: int) -> Tensor:
    """(K, C, size, size) float32 of square boxes: bilinear, or means of four pixels if shrunk."""
    cell = box_sizes(boxes)[:, :1] / size
    step = cell.clamp(min=1)
    # Where the box is enlarged the picks are whole pixels, and only the first of them are used.
    corner = torch.where(cell < 1, (boxes[:, :2] - 0.5).floor(), boxes[:, :2] - step / 2)
    count = size + 2
    picks = roi_nearest(images, frame, torch.cat([corner, corner + step * count], 1), count, count)
    centres = torch.arange(size, device=boxes.device) + 0.5
    places = (boxes[:, :2] - corner)[..., None] + cell[..., None] * centres
    x, y = (places * (2 / count / step[..., None]) - 1).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[..., None]), dim=-1)
    return grid_sample(picks.float(), grid, align_corners=False)


def box_distances(depth: Tensor, frame: Tensor, boxes: Tensor) -> Tensor:
    """(K,) median depth in the middle of each box; 0 where that is mostly holes."""
    middles = boxes_around(box_centres(boxes), box_sizes(boxes) * 0.6)
    samples = roi_nearest(depth, frame, middles, 9, 9).flatten(1)
    median = samples.where(samples > 0, torch.nan).nanmedian(1).values
    return median.where((samples > 0).float().mean(1) > 0.25, 0)
