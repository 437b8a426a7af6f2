"""Folders of portraits with landmarks, and finding a face again in its second portrait."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.images import PICTURE_SUFFIXES, read_rgb
from rgbd_face.files.listing import list_files
from rgbd_face.simulation.archives import read_arrays
from rgbd_face.simulation.randomness import stream
from rgbd_face.simulation.rendering import sample_sheets

_REMEDY = (
    "simulation.photos takes a folder of portraits with a landmarks.npz that holds 189 x, y "
    "points under each portrait's name; see docs/simulation.md."
)


@dataclass(frozen=True, eq=False)
class Sitter:
    """A photographed person: a portrait with its (189, 2) landmarks, and perhaps a smiling one."""

    neutral: Path
    landmarks: np.ndarray
    smiling: Path | None


def list_sitters(folder: Path | None, seed: int) -> list[Sitter]:
    """Everyone in the folder, in an order that the seed sets."""
    if folder is None:
        return []
    index = folder / "landmarks.npz"
    marks = read_arrays(index, _REMEDY)
    files = {path.stem: path for path in list_files(folder, PICTURE_SUFFIXES)}
    if not marks:
        raise UserError(f"{index} is empty. {_REMEDY}")
    sitters = []
    for name, points in sorted(marks.items()):
        if name not in files:
            raise UserError(f"{index} names {name}, but there is no such picture. {_REMEDY}")
        if points.shape != (189, 2) or points[0, 0] >= points[1, 0]:
            raise UserError(
                f"{index}: {name} must be 189 points that start with the pupils, left to right "
                f"in the picture; its shape is {points.shape}. {_REMEDY}"
            )
        smiling = files.get(f"{name.removesuffix('_neutral')}_smiling")
        sitters.append(Sitter(files[name], points, smiling))
    return [sitters[i] for i in stream(seed, "sitters").permutation(len(sitters))]


@dataclass(frozen=True, eq=False)
class Portrait:
    """A (3, H, W) `picture` from 0 to 1, laid over head space.

    Points are complex numbers: x + iy mm is at the pixel `scale` * (x - iy) + `origin`.
    """

    picture: Tensor
    scale: complex
    origin: complex

    @classmethod
    def fit(cls, path: Path, pixels: np.ndarray, spots: np.ndarray, device: torch.device) -> Self:
        """Lay a picture so that its (K,) `pixels` come closest to (K,) `spots` in head space."""
        picture = read_rgb(path).to(device) / 255
        size = picture.shape[:0:-1]
        if not all(
            0 <= v.min() < v.max() < n
            for v, n in zip((pixels.real, pixels.imag), size, strict=True)
        ):
            raise UserError(
                f"{path} is {size[0]}x{size[1]}, and its landmarks lie outside it. {_REMEDY}"
            )
        scale, origin = np.polyfit(spots.conj(), pixels, 1)
        return cls(picture, complex(scale), complex(origin))

    def to_head_space(self, pixels: np.ndarray) -> np.ndarray:
        return ((pixels - self.origin) / self.scale).conj()

    def colours(self, spots: Tensor, blur: float) -> Tensor:
        """(3, ...) at complex `spots` in head space, each averaged over about `blur` mm."""
        height, width = self.picture.shape[1:]
        shrink = max(1, blur * abs(self.scale))
        size = max(2, round(height / shrink)), max(2, round(width / shrink))
        small = F.interpolate(self.picture[None], size, mode="bilinear", antialias=True)
        pixels = torch.view_as_real(spots.conj() * self.scale + self.origin).flatten(0, -2)
        edges = (pixels + 0.5) / pixels.new_tensor([width, height]) * 2 - 1
        places = edges * pixels.new_tensor([n / (n - 1) for n in size[::-1]])
        return sample_sheets(small, places).view(3, *spots.shape)

    def find_in(self, path: Path) -> Self:
        """The same face in another picture, matched on the eyes and nose, which a smile spares."""
        picture = read_rgb(path).to(self.picture.device) / 255
        zoom = picture.shape[2] / self.picture.shape[2]
        found = replace(self, picture=picture, scale=self.scale * zoom, origin=self.origin * zoom)
        for step, reach, spread in ((4, 14, 0.16), (1.5, 3, 0.04)):
            found = self._improve(found, step, reach, spread)
        return found

    def _improve(self, other: Self, step: float, reach: int, spread: float) -> Self:
        """The best correlated of 7 turns, 5 sizes and shifts by up to `reach` `step`s of mm."""
        device, centre = self.picture.device, 30j
        axis = torch.arange(-(45 // step + reach), 45 // step + reach + 1, device=device) * step
        square = axis + 1j * axis[:, None]
        turns, sizes = (torch.linspace(-1, 1, n, device=device) * spread for n in (7, 5))
        moves = (0.6 * sizes + 1j * turns[:, None]).exp().flatten()
        template = self.colours(square[reach:-reach, reach:-reach] + centre, step).mean(0)
        views = other.colours(moves[:, None, None] * square + centre, step).mean(0)[:, None]
        match = F.conv2d(views, (template - template.mean())[None, None])
        mean, power = (F.avg_pool2d(v, len(template), stride=1) for v in (views, views**2))
        match /= (power - mean**2).clamp(min=1e-4).sqrt()
        best, _, row, column = np.unravel_index(int(match.argmax()), match.shape)
        move, shift = complex(moves[best]), step * complex(column - reach, row - reach)
        offset = move * (shift - centre) + centre
        origin = other.origin + other.scale * offset.conjugate()
        return replace(other, scale=other.scale * move.conjugate(), origin=origin)
