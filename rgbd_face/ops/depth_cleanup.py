"""Filters on depth alone. Depth is (N, 1, H, W) float metres, and a 0 is a hole, not a distance."""

from collections.abc import Callable
from typing import Annotated

import torch
from kornia.morphology import dilation, erosion
from pydantic import AfterValidator, Field
from torch import Tensor, nn
from torch.nn.functional import pad

from rgbd_face.ops import rank_filters
from rgbd_face.parts import checked


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("a window needs a centre, so its size must be odd")
    return size


Window = Annotated[int, Field(ge=1, le=15), AfterValidator(_odd)]
HoleWidth = Annotated[int, Field(ge=0, le=64, multiple_of=2)]

# Farther than any sensor sees, and below the value that kornia's morphology pads with.
FAR = 5000.0


def in_pieces(
    op: Callable[[Tensor, Tensor | None], Tensor], depth: Tensor, guide: Tensor | None, reach: int
) -> Tensor:
    """Run a filter that looks `reach` pixels away on a few images, or a strip of one, at a time.

    This bounds memory, and on a CPU keeps each step's operands in the cache.
    """
    count, _, height, width = depth.shape
    pixels = 1 << (16 if depth.device.type == "cpu" else 22)
    images = max(1, pixels // (height * width))
    reach += reach % 2  # Strips start on even rows, as the median's chequerboard needs.
    rows = max(2 * (pixels // (2 * width)), 6 * reach, 2)
    result = torch.empty_like(depth)
    for first in range(0, count, images):
        batch = slice(first, first + images)
        for top in range(0, height, rows):
            start = max(0, top - reach)
            piece = (batch, slice(None), slice(start, top + rows + reach))
            filtered = op(depth[piece], None if guide is None else guide[piece])
            result[batch, :, top : top + rows] = filtered[:, :, top - start : top - start + rows]
    return result


def median(depth: Tensor, size: int) -> Tensor:
    """The median of the measured pixels in each `size` x `size` window. Holes stay holes.

    Holes count as very near and very far in a chequerboard, so that they cancel. The result is
    always a measured value, though beside a ragged hole it can be a rank or two off the middle.

    Args:
        depth: (N, 1, H, W) metres.
        size: an odd number of pixels.

    Returns:
        (N, 1, H, W) metres.

    >>> median(torch.tensor([[[[2.0, 0.0, 0.0], [2.0, 0.0, 0.0]]]]), 3)[0, 0, 0]
    tensor([2., 0., 0.])
    """
    if size == 1:
        return depth
    half = size // 2
    padded = pad(depth, (half,) * 4)
    rows, columns = (torch.arange(n, device=depth.device) for n in padded.shape[-2:])
    chequerboard = (rows[:, None] + columns) % 2 * FAR
    filtered = rank_filters.median(padded.where(padded > 0, chequerboard)[:, 0], size)
    return filtered[:, None, half:-half, half:-half] * (depth > 0)


def over_square(op: Callable[[Tensor, Tensor], Tensor], image: Tensor, size: int) -> Tensor:
    """Flat morphology with a square, as a row and then a column."""
    return op(op(image, image.new_ones(1, size)), image.new_ones(size, 1))


def fill_holes(depth: Tensor, width: int) -> Tensor:
    """Close narrow holes by a grey closing. Measured pixels and outlines do not move.

    Args:
        depth: (N, 1, H, W) metres.
        width: the widest hole to close, an even number of pixels.

    Returns:
        (N, 1, H, W) metres. A hole between two surfaces joins the nearer.

    >>> fill_holes(torch.tensor([[[[2.0, 0.0, 3.0]]]]), 2)[0, 0, 0]
    tensor([2., 2., 3.])
    """
    if width == 0:
        return depth
    half = width // 2
    grown = over_square(dilation, pad(depth, (half,) * 4), width + 1)
    closed = over_square(erosion, grown, width + 1)[..., half:-half, half:-half]
    return depth.where(depth > 0, closed)


def remove_specks(depth: Tensor, size: int) -> Tensor:
    """Turn islands and spurs of measurement into holes, by an opening of what is measured.

    Args:
        depth: (N, 1, H, W) metres.
        size: what is thinner than this odd number of pixels goes.

    Returns:
        (N, 1, H, W) metres.

    >>> remove_specks(torch.tensor([[[[0.0, 2, 0, 3, 3, 3]]]]), 3)[0, 0, 0]
    tensor([0., 0., 0., 3., 3., 3.])
    """
    measured = (depth > 0).to(depth.dtype)
    return depth * over_square(dilation, over_square(erosion, measured, size), size)


class KeepDepth(nn.Module):
    """Depth as the sensor gave it."""

    def __init__(self) -> None:
        super().__init__()

    def forward(self, depth: Tensor, guide: Tensor | None = None) -> Tensor:
        return depth


class MedianCleanup(nn.Module):
    """Drop specks under `speck` pixels, take a `size` median, and close holes up to `fill` wide.

    It is called on (N, 1, H, W) metres, with 0 for missing, and (N, 3, H, W) uint8 colour, and
    returns depth of the same shape.

    >>> depth = torch.full((1, 1, 12, 12), 2.0)
    >>> depth[..., 6, 6] = 0
    >>> round(MedianCleanup()(depth, torch.zeros(1, 3, 12, 12).byte()).min().item(), 2)
    2.0
    """

    @checked
    def __init__(self, *, size: Window = 5, fill: HoleWidth = 6, speck: Window = 1) -> None:
        super().__init__()
        self.size, self.fill, self.speck = size, fill, speck

    def forward(self, depth: Tensor, guide: Tensor | None = None) -> Tensor:
        return in_pieces(self._clean, depth, None, self.speck - 1 + self.size // 2 + self.fill)

    def _clean(self, depth: Tensor, _guide: Tensor | None) -> Tensor:
        if self.speck > 1:
            depth = remove_specks(depth, self.speck)
        return fill_holes(median(depth, self.size), self.fill)
