"""Depth smoothed within surfaces and not across them, with colour as the guide.

Depth is (N, 1, H, W) float metres with 0 missing. The guide is (N, 3, H, W) uint8 on the same
grid, or None to go by depth alone.
"""

from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import pad

from rgbd_face.ops.depth_cleanup import HoleWidth, Window, fill_holes, in_pieces, median
from rgbd_face.parts import checked

Iterations = Annotated[int, Field(ge=1, le=200)]
# The median window of the first guess. Registration makes one stray measurement 3 pixels wide.
_FIRST_GUESS = 5


def _gaussian(squared_distance: Tensor) -> Tensor:
    # The floor keeps products of weights clear of denormal numbers, which are very slow.
    return squared_distance.mul_(-0.5).clamp_(min=-30).exp_()


def _window(padded: Tensor, row: int, column: int, like: Tensor) -> Tensor:
    return padded[..., row : row + like.shape[-2], column : column + like.shape[-1]]


class MarkovRandomField(nn.Module):
    """Diebel and Thrun (2006): the y that minimises sum (y - z)^2 + sum w (y_i - y_j)^2.

    The first sum is over measurements z and the second over adjacent pixels. w is `smoothness`
    times a Gaussian of the colour difference (`color_sigma`, in levels). Our additions: w also
    falls across a step in depth (`depth_sigma`, in metres), since a dark face and a dark wall
    look alike, and a measurement that far from its neighbours' median is not trusted. Holes up
    to `fill` pixels wide are filled; wider ones stay.

    It is called on (N, 1, H, W) metres, with 0 for missing, and (N, 3, H, W) uint8 colour, and
    returns depth of the same shape.

    >>> depth = torch.full((1, 1, 12, 12), 2.0)
    >>> depth[..., 6, 6] = 0
    >>> round(MarkovRandomField()(depth, torch.zeros(1, 3, 12, 12).byte()).min().item(), 2)
    2.0
    """

    @checked
    def __init__(
        self,
        *,
        smoothness: PositiveFloat = 3.0,
        color_sigma: PositiveFloat = 15.0,
        depth_sigma: PositiveFloat = 0.05,
        fill: HoleWidth = 6,
        iterations: Iterations = 14,
    ) -> None:
        super().__init__()
        self.smoothness, self.color_sigma, self.depth_sigma = smoothness, color_sigma, depth_sigma
        self.fill, self.iterations = fill, iterations

    def forward(self, depth: Tensor, guide: Tensor | None = None) -> Tensor:
        return in_pieces(self._solve, depth, guide, _FIRST_GUESS + self.fill + self.iterations)

    def _links(self, start: Tensor, guide: Tensor | None, dim: int) -> Tensor:
        """w between each pixel and the next along `dim`."""
        distance = start.diff(dim=dim).div_(self.depth_sigma).square_()
        if guide is not None:
            distance += guide.diff(dim=dim).square_().mean(1, keepdim=True) / self.color_sigma**2
        known, length = start.sign(), start.shape[dim] - 1
        both_known = known.narrow(dim, 0, length) * known.narrow(dim, 1, length)
        return _gaussian(distance).mul_(both_known).mul_(self.smoothness)

    def _solve(self, depth: Tensor, guide: Tensor | None) -> Tensor:
        start = fill_holes(median(depth, _FIRST_GUESS), self.fill)
        guide = None if guide is None else guide.to(depth.dtype).contiguous()
        across = pad(self._links(start, guide, -1), (1, 1))
        down = pad(self._links(start, guide, -2), (0, 0, 1, 1))
        links = [across[..., :-1], across[..., 1:], down[..., :-1, :], down[..., 1:, :]]
        trust = _gaussian(((depth - start) / self.depth_sigma).square_()).mul_(depth.sign())
        # A faint pull to the first guess settles pixels that have no measurement and no links.
        total = sum(links, trust + 1e-3)
        anchor = (trust * depth).add_(start, alpha=1e-3).div_(total)
        links = [link / total for link in links]

        # Jacobi steps with Chebyshev acceleration converge like conjugate gradients, but need no
        # sums over the image, so a strip or a batch gives the same answer as a whole or a single.
        current, previous = pad(start, (1,) * 4), pad(start, (1,) * 4)
        radius, momentum = 4 * self.smoothness / (1 + 4 * self.smoothness), 2.0
        for iteration in range(self.iterations):
            step = anchor.clone()
            for link, (row, column) in zip(links, ((1, 0), (1, 2), (0, 1), (2, 1)), strict=True):
                step.addcmul_(link, _window(current, row, column, depth))
            momentum = 1 / (1 - radius**2 * momentum / 4) if iteration else momentum
            _window(previous, 1, 1, depth).lerp_(step, momentum if iteration else 1.0)
            current, previous = previous, current
        return _window(current, 1, 1, depth)


class LayeredBilateral(nn.Module):
    """Yang et al. (2007): filter a cost volume by colour, take its minimum, refine, and repeat.

    A layer's cost is its squared distance to a measurement, cut off at `truncation` metres. Each
    layer is averaged over `size` x `size` neighbours, `spacing` pixels apart, weighted by nearness
    and by likeness of colour (`color_sigma`, in levels). A parabola through the best layer and its
    neighbours gives depth between layers. Our change: the `layers`, `step` metres apart, are
    centred on each pixel's own estimate, because layers spanning a room would number thousands.
    Holes up to `fill` pixels wide are filled; wider ones stay.

    It is called on (N, 1, H, W) metres, with 0 for missing, and (N, 3, H, W) uint8 colour, and
    returns depth of the same shape.

    >>> depth = torch.full((1, 1, 12, 12), 2.0)
    >>> depth[..., 6, 6] = 0
    >>> round(LayeredBilateral()(depth, torch.zeros(1, 3, 12, 12).byte()).min().item(), 2)
    2.0
    """

    @checked
    def __init__(
        self,
        *,
        size: Window = 5,
        spacing: Annotated[int, Field(ge=1, le=8)] = 2,
        color_sigma: PositiveFloat = 15.0,
        truncation: PositiveFloat = 0.2,
        layers: Annotated[Window, Field(ge=3)] = 5,
        step: PositiveFloat = 0.005,
        fill: HoleWidth = 6,
        iterations: Iterations = 1,
    ) -> None:
        super().__init__()
        self.size, self.spacing = size, spacing
        self.color_sigma, self.truncation = color_sigma, truncation
        self.layers, self.step, self.fill, self.iterations = layers, step, fill, iterations

    def forward(self, depth: Tensor, guide: Tensor | None = None) -> Tensor:
        reach = _FIRST_GUESS + self.fill + self.iterations * self.spacing * (self.size // 2)
        return in_pieces(self._enhance, depth, guide, reach)

    def _enhance(self, depth: Tensor, guide: Tensor | None) -> Tensor:
        estimate = fill_holes(median(depth, _FIRST_GUESS), self.fill)
        guide = None if guide is None else guide.to(depth.dtype).contiguous()
        for _ in range(self.iterations):
            offset = self._best_offset(self._cost_volume(estimate, depth, guide))
            depth = estimate = estimate + offset * estimate.sign()
        return estimate

    def _cost_volume(self, estimate: Tensor, depth: Tensor, guide: Tensor | None) -> Tensor:
        """(N, layers, H, W), less the truncated cost, so that a far measurement adds nothing."""
        half = self.size // 2 * self.spacing
        offsets = (torch.arange(self.layers, device=depth.device) - self.layers // 2) * self.step
        candidates = estimate + offsets[:, None, None]
        padded = pad(depth, (half,) * 4)
        measured = padded.sign()
        colors = None if guide is None else pad(guide, (half,) * 4)
        cost = torch.zeros_like(candidates)
        for row in range(0, 2 * half + 1, self.spacing):
            for column in range(0, 2 * half + 1, self.spacing):
                nearness = ((row - half) ** 2 + (column - half) ** 2) / (half + 0.5) ** 2
                distance = torch.full_like(depth, nearness)
                if colors is not None and guide is not None:
                    unlike = (_window(colors, row, column, depth) - guide).square_()
                    distance.add_(unlike.sum(1, keepdim=True), alpha=1 / (3 * self.color_sigma**2))
                weight = _gaussian(distance).mul_(_window(measured, row, column, depth))
                error = (candidates - _window(padded, row, column, depth)).square_()
                cost.addcmul_(weight, error.sub_(self.truncation**2).clamp_(max=0))
        return cost

    def _best_offset(self, cost: Tensor) -> Tensor:
        """Metres from the middle layer to the least cost; 0 where no measurement has a say."""
        least, best = cost.min(1, keepdim=True)
        best.clamp_(1, self.layers - 2)
        before, at, after = (cost.gather(1, best + shift) for shift in (-1, 0, 1))
        curvature = (before + after - 2 * at).clamp_(min=1e-20)
        between = ((before - after) / (2 * curvature)).clamp_(-1, 1)
        return (best - self.layers // 2 + between) * self.step * (least < 0)
