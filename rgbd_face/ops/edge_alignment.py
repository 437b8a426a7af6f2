"""Calibration without a target: moving a camera until depth's outlines lie on colour's edges.

The measure is Levinson and Thrun's (Automatic Online Calibration of Cameras and Lasers, 2013): the
colour edge strength under the projected depth discontinuities. Here an edge counts only in the
outline's own direction, and only by what it has over its surroundings, so texture attracts nothing.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

import torch
from kornia.filters import spatial_gradient
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, max_pool2d, normalize, pad

from rgbd_face.ops.outlines import outlines
from rgbd_face.structures import Camera

# Pictures are compared with this many pixels along their longer side. "px" below are those.
SIDE = 640
_DIRECTIONS = 6
_POINTS, _POINTS_A_FRAME, _LEAST_POINTS = 3000, 1000, 60
# Levels a pixel. A weaker gradient is a camera's noise.
_NOISE = 1.0
# What is adjusted, and how far real units lie from their sensor's nominal values.
_SPREADS = {
    "x": 14.0,  # px, of the centre
    "y": 14.0,
    "zoom": 0.015,
    "roll": 0.012,  # radians
    "yaw": 0.01,
    "pitch": 0.01,
    "aspect": 0.004,
    "baseline": 0.08,
    "growth": 1.5,  # depth pixels by which outlines lie inside or outside the true ones
}
# The share of the score that a change by one spread must gain.
_STIFFNESS = 0.006
_REACH = 36  # px
# The best few places of the search are climbed for some steps, and the best of them for the rest.
_STARTS, _FIRST_STEPS, _STEPS = 3, 10, 32


def _working_size(height: int, width: int) -> tuple[int, int]:
    shrink = min(1, SIDE / max(height, width))
    return max(1, round(height * shrink)), max(1, round(width * shrink))


def _blurred(maps: Tensor) -> Tensor:
    """By [1, 4, 6, 4, 1] / 16 each way, as sums of neighbours, which is quicker than a filter."""
    maps = pad(maps, [2] * 4)
    for _ in range(4):
        maps = maps[..., 1:, :] + maps[..., :-1, :]
        maps = maps[..., 1:] + maps[..., :-1]
    return maps / 256


def _surroundings(maps: Tensor) -> Tensor:
    """The mean over about 24 pixels each way."""
    means = avg_pool2d(avg_pool2d(maps, 8, ceil_mode=True), 3, 1, 1, count_include_pad=False)
    return interpolate(means, maps.shape[-2:], mode="bilinear")


def _edge_strength(rgb: Tensor) -> Tensor:
    """(N, 3, H, W) uint8 to (N, directions, h, w), from -1 to 1."""
    size = _working_size(*rgb.shape[2:])
    small = interpolate(rgb, size, mode="bilinear", antialias=True).float()
    x, y = spatial_gradient(small).unbind(2)
    moments = torch.stack([(x * x).mean(1), (x * y).mean(1), (y * y).mean(1)], dim=1)
    angle = torch.arange(_DIRECTIONS, device=rgb.device) * math.pi / _DIRECTIONS
    weights = torch.stack([angle.cos() ** 2, (2 * angle).sin(), angle.sin() ** 2], dim=1)
    along = torch.einsum("dc,nchw->ndhw", weights, moments).clamp_(min=0).sqrt_()
    whole = (moments[:, :1] + moments[:, 2:]).sqrt_()
    strength = along.div_(whole + 2 * _surroundings(whole) + _NOISE)
    return strength.sub_(_surroundings(strength))


def _outline_points(depth: Tensor) -> tuple[Tensor, ...] | None:
    """For a (1, 1, h, w) map: each point's direction, and the last three fields of `Edges`."""
    depth = interpolate(depth, _working_size(*depth.shape[2:]), mode="nearest-exact")
    nearness = depth.reciprocal().nan_to_num_(posinf=0)
    # A flying pixel, half way between two surfaces, has the distance of neither.
    marked = outlines(depth) & (nearness > 0.96 * max_pool2d(nearness, 3, 1, 1))
    points = marked[0, 0, 4:-4, 4:-4].nonzero() + 4
    if len(points) < _LEAST_POINTS:
        return None
    y, x = points[:: -(-len(points) // _POINTS_A_FRAME)].T
    behind = max_pool2d(depth, 5, 1, 2).reciprocal().nan_to_num_(posinf=0)
    slope = spatial_gradient(_blurred(_blurred(nearness.where(depth > 0, behind))))[0, 0]
    outward = -normalize(slope[:, y, x].T, dim=1)
    direction = torch.atan2(outward[:, 1], outward[:, 0]).mul(_DIRECTIONS / math.pi).round()
    sides = depth.new_tensor([depth.shape[3], depth.shape[2]])
    pixels = torch.stack([x, y], dim=1) + 0.5 + outward / 2
    return direction.long() % _DIRECTIONS, pixels / sides, outward / sides, depth[0, 0, y, x]


@dataclass(frozen=True, eq=False)
class Edges:
    """Points on the depth outlines of some frames, and those frames' edges in colour.

    strength: (N * directions, h, w) colour's edges at the working size.
    layer: (K,) each point's frame and direction, as a row of `strength`.
    pixels: (K, 2) x and y as shares of the depth picture's sides.
    outward: (K, 2) one depth pixel away from the nearer surface, in the same units.
    distance: (K,) metres.
    """

    strength: Tensor
    layer: Tensor
    pixels: Tensor
    outward: Tensor
    distance: Tensor

    @cached_property
    def smooth(self) -> Tensor:
        return _blurred(self.strength).contiguous()

    @cached_property
    def coarse(self) -> Tensor:
        """At half the size."""
        return _blurred(avg_pool2d(self.strength, 2))

    @classmethod
    def of(cls, frames: Iterable[tuple[Tensor, Tensor]], most: int | None = None) -> Self | None:
        """From pairs of (3, H, W) uint8 and (1, h, w) metres that have light and outlines."""
        parts: list[tuple[Tensor, ...]] = []
        for rgb, depth in frames:
            if min(*rgb.shape[1:], *depth.shape[1:]) < SIDE / 4:
                break
            is_lit = rgb[:, ::8, ::8].float().std((1, 2)).max() > 2 * _NOISE
            if is_lit and (points := _outline_points(depth[None])):
                direction, *rest = points
                parts.append(
                    (_edge_strength(rgb[None])[0], direction + len(parts) * _DIRECTIONS, *rest)
                )
                if len(parts) == most:
                    break
        if not parts:
            return None
        strength, *columns = map(torch.cat, zip(*parts, strict=True))
        every = -(-len(columns[0]) // _POINTS)
        return cls(strength, *(column[::every] for column in columns))


class Fit(NamedTuple):
    """camera: the best one found.
    score: mean edge strength under its outlines; about 0 if they are unrelated to colour.
    clarity: how many standard deviations its place stands above the other shifts.
    moved: px by which a typical outline moved.
    """

    camera: Camera
    score: float
    clarity: float
    moved: float


class _Projection:
    """Where the outlines fall in colour, under changes to `camera` that are given in spreads."""

    def __init__(self, edges: Edges, camera: Camera, keep_lenses: bool) -> None:
        assert camera.color is not None
        assert camera.depth is not None
        self.camera, self.keep_lenses = camera, keep_lenses
        height, width = edges.strength.shape[1:]
        self.lens = camera.color.resized(width, height)
        self.centre = edges.pixels.new_tensor([self.lens.cx, self.lens.cy])
        self.spreads = edges.pixels.new_tensor(list(_SPREADS.values()))
        if keep_lenses:
            self.spreads *= self.spreads.new_tensor([n not in ("zoom", "aspect") for n in _SPREADS])
        rays = camera.depth.rays(edges.pixels.device).permute(2, 0, 1)[None]
        places = torch.stack([edges.pixels, edges.pixels + edges.outward])[None] * 2 - 1
        rays = grid_sample(rays, places, align_corners=False)[0].permute(1, 2, 0)
        points = rays * edges.distance[:, None] @ rays.new_tensor(camera.rotation).T
        self.points, self.outward = points[0], points[1] - points[0]

    def _parts(self, changes: Tensor) -> tuple[Tensor, ...]:
        """(B, 9) changes as a turn, a translation, a zoom and shift of colour, and the growth."""
        x, y, zoom, roll, yaw, pitch, aspect, baseline, growth = (changes * self.spreads).T
        if self.keep_lenses:
            yaw, pitch, x, y = yaw + x / self.lens.fx, pitch - y / self.lens.fy, x * 0, y * 0
        else:  # The centre takes back the shift, so that these only tilt the picture.
            x, y = x - yaw * self.lens.fx, y + pitch * self.lens.fy
        zero = x * 0
        skew = torch.stack([zero, -roll, yaw, roll, zero, -pitch, -yaw, pitch, zero], dim=1)
        turn = torch.linalg.matrix_exp(skew.view(-1, 3, 3))
        translation = (1 + baseline[:, None]) * x.new_tensor(self.camera.translation)
        zoom = 1 + torch.stack([zoom, zoom + aspect], dim=1)
        return turn, translation, zoom, torch.stack([x, y], dim=1), growth

    def __call__(self, changes: Tensor) -> Tensor:
        """(B, K, 2) px. A point outside the lens's model goes far outside the picture."""
        turn, translation, zoom, shift, growth = self._parts(changes)
        points = (self.points + growth[:, None, None] * self.outward) @ turn.mT
        pixels = self.lens.project(points + translation[:, None]) - self.centre
        return (pixels * zoom[:, None] + (self.centre + shift)[:, None]).nan_to_num_(
            -SIDE, -SIDE, -SIDE
        )

    def changed(self, change: Tensor) -> Camera:
        turn, translation, zoom, shift, _ = (part[0] for part in self._parts(change[None]))
        assert self.camera.color is not None
        (across, down), (cx, cy) = zoom.tolist(), (self.centre + shift).tolist()
        lens = replace(self.lens, fx=self.lens.fx * across, fy=self.lens.fy * down, cx=cx, cy=cy)
        rotation = turn @ turn.new_tensor(self.camera.rotation)
        color = lens.resized(self.camera.color.width, self.camera.color.height)
        return replace(self.camera, color=color).posed(rotation, translation)


def _penalty(changes: Tensor) -> Tensor:
    return (1 - _STIFFNESS * changes.square().sum(-1)).clamp(min=0)


def _search(edges: Edges, project: _Projection) -> tuple[Tensor, float]:
    """The best few changes on a grid of shifts, zooms and rolls, and the clarity of the best."""
    reach = _REACH // 2
    coarse = edges.coarse
    side = 2 * reach + 1
    windows = pad(coarse, [side + reach] * 4).unfold(1, side, 1).unfold(2, side, 1)
    grid = coarse.new_tensor(
        [(0, 0, z, r, 0, 0, 0, 0, 0) for z, r in product((0, -1.3, 1.3), repeat=2)]
    )
    every = -(-len(edges.layer) // 1200)
    corners = ((project(grid)[:, ::every] - 0.5) / 2).round().long() + side
    x, y = (corners[..., axis].clamp(0, windows.shape[2 - axis] - 1) for axis in (0, 1))
    scores = torch.stack(
        [windows[edges.layer[::every], v, u].mean(0) for u, v in zip(x, y, strict=True)]
    )

    steps = torch.arange(-reach, reach + 1, device=grid.device) * 2 / _SPREADS["x"]
    changes = grid[:, None, None].repeat(1, side, side, 1)
    changes[..., 0], changes[..., 1] = steps, steps[:, None]
    best, layer = (scores * _penalty(changes)).max(0)
    peaks = best.where(best == max_pool2d(best[None], 5, 1, 2)[0], -1).flatten().topk(_STARTS)[1]
    clarity = (best.max() - scores.mean()) / scores.std().clamp(min=1e-6)
    return changes.flatten(1, 2)[layer.flatten()[peaks], peaks], float(clarity)


def _scores(strength: Tensor, layer: Tensor, pixels: Tensor) -> Tensor:
    """(B,) mean strength at (B, K, 2) pixels. The layers are sampled as one tall picture."""
    layers, height, width = strength.shape
    x, y = pixels.unbind(-1)
    inside = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
    places = torch.stack([(x + 0.5) / width, (y + 0.5 + layer * height) / (layers * height)], -1)
    tall = strength.view(1, 1, -1, width)
    return (grid_sample(tall, places[None] * 2 - 1, align_corners=False)[0, 0] * inside).mean(1)


def _climb(
    edges: Edges, project: _Projection, changes: Tensor, free: Tensor
) -> tuple[Tensor, float]:
    """Compass search from each of the (B, 9) starts, along the `free` axes."""
    axes = torch.eye(len(free), device=free.device)[free] * changes.new_tensor(
        [0.25, 0.25, *[1] * 7]
    )
    moves = torch.cat([axes[:1] * 0, axes, -axes])
    for step in range(_STEPS):
        size = 0.6 * 0.92**step
        tried = changes[:, None] + size * moves
        scores = _scores(edges.smooth, edges.layer, project(tried.flatten(0, 1)))
        scores = scores.view(len(changes), -1) * _penalty(tried)
        # Each axis steps towards the top of the parabola through its three scores.
        here, (more, less) = scores[:, :1], scores[:, 1:].chunk(2, dim=1)
        bend = (2 * here - more - less).clamp(min=1e-6)
        changes = changes + 0.7 * size * (((more - less) / (2 * bend)).clamp(-1, 1) @ axes)
        if step == _FIRST_STEPS:
            changes = changes[here.argmax(0)]
    return changes[0], float(here)


def align_edges(
    edges: Edges, camera: Camera, keep_lenses: bool = False, trusted: bool = False
) -> Fit:
    """Refine a nominal camera on a recording's own edges.

    Args:
        edges: the evidence.
        camera: both lenses, and a pose that is right within about 36 px at 640 wide.
        keep_lenses: change the pose alone.
        trusted: only measure the camera, allowing for the few px by which good ones are off.

    Returns:
        The refined camera, and how well it fits.

    >>> from rgbd_face.structures import Intrinsics
    >>> depth = torch.full((1, 1, 240, 320), 3.0)
    >>> depth[..., 80:160, 100:200] = 1
    >>> rgb = (depth * 60).byte().roll(12, -1).expand(1, 3, 240, 320)
    >>> lens = Intrinsics(260, 260, 159.5, 119.5, 320, 240)
    >>> round(align_edges(Edges.of(zip(rgb, depth)), Camera(lens, lens)).moved)
    12
    """
    project = _Projection(edges, camera, keep_lenses)
    still = edges.pixels.new_zeros(1, len(_SPREADS))
    free = project.spreads > 0
    if trusted:
        starts, clarity = still, 0.0
        free = free.new_tensor([name in ("x", "y", "growth") for name in _SPREADS])
    else:
        starts, clarity = _search(edges, project)
    change, score = _climb(edges, project, starts, free)
    lens_only = change * change.new_tensor([name != "growth" for name in _SPREADS])
    before, after = project(torch.cat([still, lens_only[None]]))
    return Fit(
        project.changed(change), score, clarity, float((after - before).norm(dim=1).median())
    )
