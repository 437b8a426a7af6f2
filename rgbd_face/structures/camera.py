"""The camera model: x right, y down, z forward, metres; pixel centres at whole numbers."""

from dataclasses import dataclass

import torch
from torch import Tensor

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Intrinsics:
    """One lens. `distortion` is OpenCV's k1, k2, p1, p2, k3, k4, k5, k6, or empty for a pinhole."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    distortion: tuple[float, ...] = ()

    def pinhole_rays(self, device: torch.device | str = "cpu") -> Tensor:
        """(H, W, 3) direction through each pixel with z = 1, ignoring distortion."""
        x = (torch.arange(self.width, device=device) - self.cx) / self.fx
        y = (torch.arange(self.height, device=device) - self.cy) / self.fy
        x, y = torch.meshgrid(x, y, indexing="xy")
        return torch.stack([x, y, torch.ones_like(x)], dim=-1)


@dataclass(frozen=True)
class Camera:
    """A colour lens and a depth lens. `rotation` and `translation` take depth points to colour."""

    color: Intrinsics | None
    depth: Intrinsics | None
    rotation: tuple[Vector, Vector, Vector] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
    translation: Vector = (0, 0, 0)
