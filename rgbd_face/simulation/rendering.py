"""Painted surfaces, lit and drawn through a lens. Heads, bodies and rooms are all surfaces."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from rgbd_face.simulation.raster import rasterise
from rgbd_face.structures import Intrinsics

GAMMA = 2.2
# Triangles with a corner nearer to the lens than this many metres are not drawn.
_NEAR_PLANE = 0.1


@dataclass(frozen=True, eq=False)
class Surface:
    """P sheets, each a grid of points. Seen from outside, rows run down and columns run right.

    points: (N, P, R, C, 3) in world space, for N frames.
    paint: (P, 4, h, w) linear reflectance in red, green, blue and infrared, corner to corner.
    gloss: the strength of highlights.
    """

    points: Tensor
    paint: Tensor
    gloss: float = 0.0


@dataclass(frozen=True, eq=False)
class Light:
    """One lamp at (N, 3) `position` gives the (N,) `share` of the light; the rest is ambient."""

    position: Tensor
    share: Tensor
    reach: float = torch.inf  # metres from the lamp at which all light has halved


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """A lens in the world. (3, 3) `rotation` takes world directions to the camera's axes.

    windows: (N, 3) left, top and side of a square of the sensor, in its pixels, that each frame
        shows on `window_size` pixels. Without them a frame is the whole sensor.
    """

    lens: Intrinsics
    rotation: Tensor
    position: Tensor
    windows: Tensor | None = None
    window_size: int = 0

    @classmethod
    def level(cls, lens: Intrinsics, device: torch.device) -> Self:
        """At the origin, looking along -z."""
        flip = torch.tensor([1.0, -1.0, -1.0], device=device).diag()
        return cls(lens, flip, torch.zeros(3, device=device))

    @property
    def size(self) -> tuple[int, int]:
        whole = self.windows is None
        return (self.lens.height, self.lens.width) if whole else (self.window_size,) * 2

    def project(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(N, V, 3) points to (N, V, 2) pixels, with centres at whole numbers, and (N, V) depth."""
        local = (points - self.position) @ self.rotation.T
        pixels = self.lens.project(local)
        if self.windows is not None:
            zoom = self.window_size / self.windows[:, None, 2:]
            pixels = (pixels + 0.5 - self.windows[:, None, :2]) * zoom - 0.5
        return pixels, local[..., 2]


def _unit(vectors: Tensor) -> Tensor:
    return vectors * _dot(vectors, vectors).clamp_(min=1e-24).rsqrt_()[..., None]


def _dot(a: Tensor, b: Tensor) -> Tensor:
    # Several times as fast as a sum over so short an axis.
    return (a[..., 0] * b[..., 0]).addcmul_(a[..., 1], b[..., 1]).addcmul_(a[..., 2], b[..., 2])


def surface_normals(points: Tensor) -> Tensor:
    """(..., R, C, 3) grid of points to its outward unit normals."""
    down, right = torch.gradient(points, dim=(-3, -2))
    return _unit(torch.linalg.cross(down, right))


def sample_sheets(sheets: Tensor, places: Tensor) -> Tensor:
    """(N, C, h, w) at (K, 2) places, x then y from -1 to 1 corner to corner, gives (N, C, K)."""
    grid = places.expand(len(sheets), 1, -1, -1)
    return F.grid_sample(sheets, grid, padding_mode="border", align_corners=True)[:, :, 0]


@lru_cache(maxsize=32)
def _topology(
    sheets: int, rows: int, columns: int, texel_rows: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """(T, 3) triangles, and each point's (V, 2) place in the paint, sheet under sheet."""
    index = torch.arange(sheets * rows * columns, device=device).view(sheets, rows, columns)
    a, b, c, d = index[:, :-1, :-1], index[:, 1:, :-1], index[:, 1:, 1:], index[:, :-1, 1:]
    triangles = torch.stack([a, b, c, a, c, d], dim=-1).view(-1, 3)
    down = torch.arange(sheets, device=device)[:, None] * texel_rows
    down = down + torch.linspace(0, texel_rows - 1, rows, device=device)
    down = down.flatten() * 2 / (sheets * texel_rows - 1) - 1
    across = torch.linspace(-1, 1, columns, device=device)
    return triangles, torch.cartesian_prod(down, across).flip(1)


def _illuminate(points: Tensor, normals: Tensor, eye: Tensor, light: Light) -> list[Tensor]:
    """Diffuse light, highlight, and the return of the sensor's own infrared, each (N, V)."""
    to_lamp, to_eye = light.position[:, None] - points, eye - points
    strength = 1 / (1 + _dot(to_lamp, to_lamp) / light.reach**2)
    spread = _dot(to_eye, to_eye)
    to_lamp, to_eye, share = _unit(to_lamp), _unit(to_eye), light.share[:, None]
    facing = _dot(normals, to_eye).clamp_(min=0)
    ambient = 0.65 + 0.15 * normals[..., 1] + 0.35 * facing
    diffuse = ambient.lerp(1.4 * _dot(normals, to_lamp).clamp_(min=0), share)
    highlight = _dot(normals, _unit(to_lamp + to_eye)).clamp_(min=0.5) ** 24
    return [diffuse * strength, highlight * share * strength, facing / spread]


@dataclass(frozen=True, eq=False)
class Canvas:
    """What an ideal camera sees.

    radiance: (4, N, H, W) linear red, green and blue, and infrared (1 for white, square on at 1 m).
    nearness: (N, H, W) 1 / depth in metres; 0 where there is nothing.
    """

    viewpoint: Viewpoint
    radiance: Tensor
    nearness: Tensor

    @classmethod
    def empty(cls, viewpoint: Viewpoint, frames: int) -> Self:
        radiance = viewpoint.position.new_zeros(4, frames, *viewpoint.size)
        return cls(viewpoint, radiance, torch.zeros_like(radiance[0]))

    def copy(self) -> Self:
        return replace(self, radiance=self.radiance.clone(), nearness=self.nearness.clone())

    @property
    def colour(self) -> Tensor:
        """(N, 3, H, W) linear light."""
        return self.radiance[:3].transpose(0, 1)

    @property
    def infrared(self) -> Tensor:
        """(N, 1, H, W)."""
        return self.radiance[3, :, None]

    @property
    def depth(self) -> Tensor:
        """(N, 1, H, W) metres; 0 where there is nothing."""
        return self.nearness.reciprocal().nan_to_num_(posinf=0)[:, None]

    def draw(self, surface: Surface, light: Light) -> None:
        _, sheets, rows, columns, _ = surface.points.shape
        points = surface.points.flatten(1, 3)
        triangles, places = _topology(sheets, rows, columns, surface.paint.shape[2], points.device)
        normals = surface_normals(surface.points).flatten(1, 3)
        pixels, depth = self.viewpoint.project(points)
        vertices = [
            *pixels.masked_fill_(depth[..., None] < _NEAR_PLANE, torch.nan).unbind(-1),
            depth.reciprocal(),
            *places.expand(len(points), -1, -1).unbind(-1),
            *_illuminate(points, normals, self.viewpoint.position, light),
        ]
        pixel, values = rasterise(torch.stack(vertices, dim=-1), triangles, self.nearness)
        atlas = surface.paint.transpose(0, 1).flatten(1, 2)
        radiance = sample_sheets(atlas[None], values[:, :2])[0]
        diffuse, highlight, infrared = values[:, 2:].T.contiguous()
        radiance[:3].mul_(diffuse).add_(highlight, alpha=surface.gloss)
        radiance[3].mul_(infrared)
        self.radiance.view(4, -1).scatter_(1, pixel.expand(4, -1), radiance)
