"""Small pictures of upright boxes, at a cost that does not grow with the box.

No pixels are blended, so a patch of depth holds only measured values, and a patch is the same to
the last bit whatever else is in the batch. Crops for recognition come from `regions` instead.
"""

import torch
from torch import Tensor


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


def pick_patches(images: Tensor, frame: Tensor, boxes: Tensor, width: int, height: int) -> Tensor:
    """(K, C, height, width) of the images' own type: the pixel under each cell of each box."""
    across, down = ((torch.arange(n, device=boxes.device) + 0.5) / n for n in (width, height))
    x1, y1, x2, y2 = boxes.T[..., None, None]
    return pick_pixels(images, frame, x1 + (x2 - x1) * across, y1 + (y2 - y1) * down[:, None])


def measured_median(values: Tensor) -> Tensor:
    """(K, ...) -> (K,) median of the values above 0; 0 where there is none."""
    return values.where(values > 0, torch.nan).flatten(1).nanmedian(1).values.nan_to_num(0)


def box_distances(depth: Tensor, frame: Tensor, boxes: Tensor) -> Tensor:
    """(K,) median depth in the middle of each box; 0 where that is all holes."""
    middles = boxes_around(box_centres(boxes), box_sizes(boxes) * 0.6)
    return measured_median(pick_patches(depth, frame, middles, 9, 9))
