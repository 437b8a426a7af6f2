"""Giving a head the proportions and skin of a photographed person."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rgbd_face.simulation.face_paint import Colouring, Painter
from rgbd_face.simulation.head_shape import locate, ramp, refine
from rgbd_face.simulation.photos import Portrait, Sitter
from rgbd_face.simulation.randomness import floats
from rgbd_face.simulation.rendering import sample_sheets

# Landmarks of the 189-point scheme: left and right numbers, then x, y on the mean head.
_PAIRS = (
    (0, 1, 32, 35),  # pupils
    (18, 27, 45, 33),  # eye corners
    (22, 23, 18, 32),
    (74, 79, 30, 58),  # brows
    (62, 67, 18, -1),  # wings of the nose
    (87, 93, 25, -35),  # mouth corners
    (109, 112, 72, 28),  # the outline, from the temples to the chin
    (110, 113, 69, 5),
    (125, 133, 60, -36),
    (126, 132, 52, -52),
    (127, 131, 37, -66),
    (128, 130, 20, -75),
)
# The base of the nose, the lips and the chin: number, then y.
_MIDLINE = ((55, -11), (90, -27), (96, -34), (106, -45), (129, -79))
_ANCHORS = {
    **{left: (-x, y) for left, _, x, y in _PAIRS},
    **{right: (x, y) for _, right, x, y in _PAIRS},
    **{number: (0, y) for number, y in _MIDLINE},
}
# Where to look for colours, as x + iy in head space.
_CHEEKS = (-42 + 5j, 42 + 5j, -35 - 10j, 35 - 10j, 66j, -45 - 25j, 45 - 25j)
_SCALP = (-55 + 110j, -30 + 125j, 128j, 30 + 125j, 55 + 110j)
_BESIDE_THE_JAW = (-78 - 45j, 78 - 45j, -72 - 70j, 72 - 70j)
_BACKGROUND = (-170 + 60j, 170 + 60j)


def _closeness(a: Tensor, b: Tensor) -> Tensor:
    return (-torch.cdist(a, b) / 60).exp()


def _with_infrared(colours: Tensor) -> Tensor:
    """A portrait has no infrared, so it is guessed from red."""
    return torch.cat([colours, 0.25 + 0.65 * colours[:1]])


@dataclass(frozen=True, eq=False)
class Likeness:
    """An (R, C, 3) `shape` in mm that lines up with a `portrait` when seen from the front."""

    shape: Tensor
    portrait: Portrait

    @classmethod
    def fit(cls, sitter: Sitter, shape: Tensor, mean: Tensor) -> Self:
        """Bend `shape` in x and y onto the landmarks. One portrait shows no z, so that stays."""
        device = shape.device
        places = locate(mean, floats(list(_ANCHORS.values()), device))
        own, on_mean = sample_sheets(torch.stack([shape, mean]).permute(0, 3, 1, 2), places).mT
        spots = own[:, :2].cpu().numpy() @ (1, 1j)
        pixels = sitter.landmarks[list(_ANCHORS)] @ (1, 1j)
        portrait = Portrait.fit(sitter.neutral, pixels, spots, device)
        misses = portrait.to_head_space(pixels) - spots
        moves = floats(np.stack([misses.real, misses.imag, 0 * misses.real], axis=1), device)
        stiffness = _closeness(on_mean, on_mean) + 0.02 * torch.eye(len(moves), device=device)
        bend = _closeness(mean.flatten(0, 1), on_mean) @ torch.linalg.solve(stiffness, moves)
        return cls(shape + bend.view_as(shape), portrait)

    def _colour(self, spots: tuple[complex, ...]) -> np.ndarray:
        colours = self.portrait.colours(torch.tensor(spots, device=self.shape.device), blur=6)
        return _with_infrared(colours).median(1).values.cpu().numpy()

    def colouring(self) -> Colouring:
        # The cheeks are the best lit part of a portrait.
        return Colouring(0.93 * self._colour(_CHEEKS), self._colour(_SCALP))

    def has_long_hair(self) -> bool:
        return bool(np.abs(self._colour(_BESIDE_THE_JAW) - self._colour(_BACKGROUND)).mean() > 0.2)

    def paint(self, painter: Painter, texels: int) -> None:
        """Project the portrait on the front of the head, fading out where it would smear."""
        x, y, _ = refine(self.shape, texels)
        colours = self.portrait.colours(torch.complex(x, y), blur=3.5 / texels)
        half_width = painter.side.amax(1, keepdim=True).clamp(1, 77)
        cover = ramp(painter.side / half_width, 0.99, 0.86) * ramp(painter.z, 22, 50)
        cover *= ramp(painter.y, 132, 116) * ramp(painter.y, -104, -88)
        painter.coat(_with_infrared(colours), cover)
