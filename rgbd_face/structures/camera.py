"""The camera model: x right, y down, z forward, metres; pixel centres at whole numbers."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Intrinsics:
    """One lens. `distortion` is OpenCV's k1, k2, p1, p2, k3, k4, k5, k6, or empty for a pinhole.

    The model holds for rays up to `max_radius` from the axis, measured on the plane z = 1.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    distortion: tuple[float, ...] = ()
    max_radius: float = 4.0

    def pinhole_rays(self, device: torch.device | str = "cpu") -> Tensor:
        """(H, W, 3) direction through each pixel with z = 1, ignoring distortion."""
        x = (torch.arange(self.width, device=device) - self.cx) / self.fx
        y = (torch.arange(self.height, device=device) - self.cy) / self.fy
        x, y = torch.meshgrid(x, y, indexing="xy")
        return torch.stack([x, y, torch.ones_like(x)], dim=-1)

    def rays(self, device: torch.device | str = "cpu") -> Tensor:
        """(H, W, 3) direction through each pixel with z = 1; NaN where the model does not hold.

        The tensor is cached and shared: do not write to it.
        """
        return _rays(self, torch.device(device))

    def project(self, points: Tensor) -> Tensor:
        """(..., 3) points to (..., 2) pixels; NaN behind the lens or beyond its model."""
        return torch.stack(self.project_planes(*points.unbind(-1)), dim=-1)

    def project_planes(self, x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """`project` with a tensor for each coordinate, which is faster on whole pictures."""
        inverse = z.reciprocal().masked_fill_(z <= 0, torch.nan)
        x, y = x * inverse, y * inverse
        if any(self.distortion):
            squared = (x * x).addcmul_(y, y)
            reach = _radial_table(self)[0][-1]
            gain = self._radial_gain(squared).masked_fill_(squared > reach**2, torch.nan)
            shift_x, shift_y = self._tangential_shift(x, y, squared)
            x, y = shift_x.addcmul_(x, gain), shift_y.addcmul_(y, gain)
        return x.mul_(self.fx).add_(self.cx), y.mul_(self.fy).add_(self.cy)

    def resized(self, width: int, height: int) -> Self:
        """The same view on another pixel grid."""
        across, down = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        fx, fy = self.fx * across, self.fy * down
        return replace(self, fx=fx, fy=fy, cx=cx, cy=cy, width=width, height=height)

    def mirrored(self) -> Self:
        """The lens of this one's pictures flipped left to right."""
        distortion = tuple(-k if n == 3 else k for n, k in enumerate(self.distortion))
        return replace(self, cx=self.width - 1 - self.cx, distortion=distortion)

    def turned(self, degrees: int) -> Self:
        """The lens of this one's pictures turned clockwise by a multiple of 90 degrees."""
        if not degrees % 360:
            return self
        k = self.distortion
        lens = replace(
            self,
            fx=self.fy,
            fy=self.fx,
            cx=self.height - 1 - self.cy,
            cy=self.cx,
            width=self.height,
            height=self.width,
            distortion=k and (*k[:2], k[3], -k[2], *k[4:]),
        )
        return lens.turned(degrees - 90)

    def _radial_gain(self, squared: Tensor) -> Tensor:
        k1, k2, _, _, k3, k4, k5, k6 = (*self.distortion, *[0.0] * 8)[:8]

        def cubic(a: float, b: float, c: float) -> Tensor:
            return (squared * c).add_(b).mul_(squared).add_(a).mul_(squared).add_(1)

        return cubic(k1, k2, k3).div_(cubic(k4, k5, k6))

    def _tangential_shift(self, x: Tensor, y: Tensor, squared: Tensor) -> tuple[Tensor, Tensor]:
        p1, p2 = (*self.distortion, *[0.0] * 4)[2:4]
        tilt = (x * (2 * p2)).add_(y, alpha=2 * p1)
        return (x * tilt).add_(squared, alpha=p2), (y * tilt).add_(squared, alpha=p1)


@lru_cache(maxsize=16)
def _radial_table(lens: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
    """Radii before and after distortion, up to where the polynomial folds back on itself."""
    ideal = torch.linspace(0, lens.max_radius, 16384, dtype=torch.float64, device="cpu")
    distorted = (ideal * lens._radial_gain(ideal**2)).numpy()
    end = np.argmin(np.append(np.diff(distorted) > 0, False)) + 1
    return ideal.numpy()[:end], distorted[:end]


@lru_cache(maxsize=8)
def _rays(lens: Intrinsics, device: torch.device) -> Tensor:
    if not any(lens.distortion):
        return lens.pinhole_rays(device)
    ideal, distorted = _radial_table(lens)
    seen_x, seen_y, ones = lens.pinhole_rays().unbind(-1)
    x, y = seen_x, seen_y
    # The radial part is inverted by table. The tangential part is tiny, so iterating removes it.
    for _ in range(5):
        shift_x, shift_y = lens._tangential_shift(x, y, x * x + y * y)
        x, y = seen_x - shift_x, seen_y - shift_y
        radius = torch.hypot(x, y).clamp_(min=1e-9)
        gain = torch.from_numpy(np.interp(radius.numpy(), distorted, ideal)).float() / radius
        x, y = x * gain, y * gain
    rays = torch.stack([x, y, ones], dim=-1)
    return rays.masked_fill_((radius > distorted[-1])[..., None], torch.nan).to(device)


@dataclass(frozen=True)
class Camera:
    """A colour lens and a depth lens. `rotation` and `translation` take depth points to colour."""

    color: Intrinsics | None
    depth: Intrinsics | None
    rotation: tuple[Vector, Vector, Vector] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
    translation: Vector = (0, 0, 0)

    def mirrored(self) -> Self:
        """The camera of this one's pictures flipped left to right, in a world with x negated."""
        (a, b, c), (d, e, f), (g, h, i) = self.rotation
        x, y, z = self.translation
        color, depth = (lens and lens.mirrored() for lens in (self.color, self.depth))
        rotation = ((a, -b, -c), (-d, e, f), (-g, h, i))
        return replace(self, color=color, depth=depth, rotation=rotation, translation=(-x, y, z))

    def turned(self, degrees: int) -> Self:
        """The camera of this one's pictures turned clockwise by a multiple of 90 degrees."""
        turn = np.linalg.matrix_power([[0, -1, 0], [1, 0, 0], [0, 0, 1]], degrees // 90 % 4)
        color, depth = (lens and lens.turned(degrees) for lens in (self.color, self.depth))
        camera = replace(self, color=color, depth=depth)
        return camera.posed(turn @ self.rotation @ turn.T, turn @ self.translation)

    def posed(self, rotation: np.ndarray | Tensor, translation: np.ndarray | Tensor) -> Self:
        """These lenses with another (3, 3) rotation and (3,) translation."""
        rows: Any = tuple(map(tuple, rotation.tolist()))
        return replace(self, rotation=rows, translation=tuple(translation.tolist()))
