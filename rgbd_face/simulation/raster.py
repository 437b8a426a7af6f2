"""A scanline rasteriser: triangles become rows, rows become pixels, all at once."""

import torch
from torch import Tensor


def _expand(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For `counts` items per group: the group of each item, and its place in the group."""
    group = torch.repeat_interleave(counts)
    starts = (counts.cumsum(0) - counts).index_select(0, group)
    return group, torch.arange(len(group), device=counts.device) - starts


def _covered(low: Tensor, high: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The first whole number in [low, high) and [0, size), and how many there are."""
    first = low.ceil().clamp_(0, size)
    return first, (high.ceil().clamp_(0, size) - first).clamp_(min=0)


def _edge(upper: Tensor, lower: Tensor, y: Tensor) -> Tensor:
    """Every value of an edge where it crosses row `y`."""
    return upper.lerp(lower, ((y - upper[:, 1]) / (lower[:, 1] - upper[:, 1]))[:, None])


def _facing_triangles(vertices: Tensor, triangles: Tensor, size: torch.Size) -> Tensor:
    """(K, 3) rows of the flattened vertices: the triangles that may show, top corner first."""
    corners = triangles.T.contiguous()
    x0, x1, x2 = (vertices[..., 0].contiguous().index_select(1, c) for c in corners)
    y0, y1, y2 = (vertices[..., 1].contiguous().index_select(1, c) for c in corners)
    # A NaN corner fails these comparisons, which drops its triangle.
    shows = (x1 - x0) * (y2 - y0) < (x2 - x0) * (y1 - y0)
    shows &= _covered(y0.minimum(y1).minimum(y2), y0.maximum(y1).maximum(y2), size[0])[1] > 0
    shows &= _covered(x0.minimum(x1).minimum(x2), x0.maximum(x1).maximum(x2), size[1])[1] > 0
    frame, triangle = shows.nonzero().unbind(1)
    rows = triangles.index_select(0, triangle) + frame[:, None] * vertices.shape[1]
    return rows.gather(1, vertices[..., 1].flatten()[rows].argsort(1))


def rasterise(vertices: Tensor, triangles: Tensor, nearness: Tensor) -> tuple[Tensor, Tensor]:
    """Draw the triangles that run anticlockwise in the picture against a depth buffer.

    vertices: (N, V, 3 + A) x and y in pixels, nearness (such as 1 / depth), and any attributes.
    triangles: (T, 3) int64, the same in every frame.
    nearness: (N, H, W) of what is drawn so far. It is updated in place.

    Returns the (K,) positions in the flattened `nearness` where the triangles are now in front,
    and their (K, A) attributes there.
    """
    _, height, width = nearness.shape
    corners = _facing_triangles(vertices, triangles, nearness.shape[1:])
    flat = vertices.flatten(0, 1)
    first_row, rows = _covered(flat[corners[:, 0], 1], flat[corners[:, 2], 1], height)
    triangle, step = _expand(rows.long())
    y = first_row.index_select(0, triangle) + step

    top, middle, bottom = corners.index_select(0, triangle).T.contiguous()
    above = y < flat[middle, 1]
    long = _edge(flat.index_select(0, top), flat.index_select(0, bottom), y)
    upper, lower = top.where(above, middle), middle.where(above, bottom)
    short = _edge(flat.index_select(0, upper), flat.index_select(0, lower), y)

    first_column, columns = _covered(
        long[:, 0].minimum(short[:, 0]), long[:, 0].maximum(short[:, 0]), width
    )
    slope = short - long
    slope = slope / slope[:, :1]
    start = long.addcmul_(slope, (first_column - long[:, 0])[:, None])
    first_pixel = (top // vertices.shape[1] * height + y.long()) * width + first_column.long()

    span, step = _expand(columns.long())
    pixel = first_pixel.index_select(0, span) + step
    values = start.index_select(0, span).addcmul_(slope.index_select(0, span), step[:, None])
    near = values[:, 2].contiguous()
    buffer = nearness.view(-1).scatter_reduce_(0, pixel, near, "amax")
    front = (near == buffer.index_select(0, pixel)).nonzero()[:, 0]
    return pixel.index_select(0, front), values.index_select(0, front)[:, 3:]
