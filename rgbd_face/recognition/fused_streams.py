"""The descriptor in version 0.1's fusion bundles, so that they and their galleries still open.

It can no longer be trained: it names people by hair and light, which do not last.
"""

import copy
from typing import Annotated, Literal, get_args

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import grid_sample, normalize

from rgbd_face.ops.exposure import expose
from rgbd_face.ops.regions import crop_grid, landmark_regions, template_points
from rgbd_face.ops.relief import relief_maps, resize, resize_depth
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.embedder import Embedder, infrared_as_colour
from rgbd_face.recognition.pictures import Modalities
from rgbd_face.recognition.shape import SIDE, SmallNetwork, Wccn, both_ways, present
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

Stream = Literal["embedder", "adapted", "appearance", "shape", "infrared"]
_TEMPLATE = ((46.6, 50.7), (80.4, 50.7), (63.5, 72.1), (48.1, 87.2), (78.9, 87.2))
_CROP, _LEARNT = 128, 64


class _FaceWindow(nn.Module):
    """A copy of an embedder that is given its own part of a head crop, well exposed."""

    grid: Tensor

    def __init__(self, embedder: Embedder) -> None:
        super().__init__()
        self.embedder = copy.deepcopy(embedder)
        template = template_points(embedder.template, embedder.size)
        (region,) = landmark_regions(template_points(_TEMPLATE, _CROP)[None], template, True)
        grid = crop_grid(embedder.size, region.device) @ region[:, :2].T + region[:, 2]
        self.register_buffer("grid", grid, persistent=False)

    def forward(self, rgb: Tensor) -> Tensor:
        grid = self.grid.expand(rgb.shape[0], -1, -1, -1)
        return normalize(self.embedder(grid_sample(expose(rgb), grid, align_corners=False)))


class _Wccn(Wccn):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("covariance", torch.empty(0))


class FusedStreams(Descriptor):
    """One vector whose cosine is a weighted sum of five streams'. A missing modality's are 0."""

    needs_whitening = False

    @checked
    def __init__(
        self,
        embedder: Embedder,
        modalities: Modalities,
        weights: dict[Stream, NonNegativeFloat],
        full_trust: Annotated[float, Field(ge=0, le=1)],
        views: int,
        width: PositiveInt,
        recipe: str,
    ) -> None:
        super().__init__()
        self.modalities, self.weights, self.full_trust = modalities, weights, full_trust
        self.views, self.width, self.recipe = views, width, recipe
        self.original, self.adapted = _FaceWindow(embedder), _FaceWindow(embedder)
        heads = {"appearance": SmallNetwork(6, width), "shape": SmallNetwork(3, width)}
        self.heads = nn.ModuleDict(heads)
        self.whitening = nn.ModuleDict({name: _Wccn() for name in get_args(Stream)})

    @property
    def embedder(self) -> Embedder:
        return self.original.embedder

    @property
    def inputs(self) -> tuple[Modality, ...]:
        return self.modalities if len(self.modalities) == 1 else ()

    @property
    def reads(self) -> tuple[Modality, ...]:
        return self.modalities

    def forward(self, faces: Faces) -> Tensor:
        crops = {name: c.float() for name, c in faces.tensors().items() if name in self.modalities}
        blocks = {
            name: self.whitening[name](vectors) * present(vectors)
            for name, vectors in self._streams(**crops).items()
        }
        if self.full_trust and "embedder" in blocks:
            agreement = (blocks["embedder"] * blocks["adapted"]).sum(1, keepdim=True)
            blocks["embedder"] = blocks["embedder"] * (agreement / self.full_trust).clamp(0, 1)
        parts, count = [], next(iter(faces.tensors().values())).shape[0]
        for name in get_args(Stream):
            absent = self.whitening[name].get_buffer("centre").expand(count, -1) * 0
            parts.append(blocks.get(name, absent) * self.weights[name] ** 0.5)
        return normalize(torch.cat(parts, dim=1))

    def _streams(
        self, rgb: Tensor | None = None, depth: Tensor | None = None, ir: Tensor | None = None
    ) -> dict[Stream, Tensor]:
        streams: dict[Stream, Tensor] = {}
        if ir is not None:
            grey = infrared_as_colour(ir)
            streams["infrared"] = self.adapted(resize(grey, _LEARNT)) * present(grey)
            rgb = grey if rgb is None else rgb.where(present(rgb)[..., None, None], grey)
        if depth is not None:
            relief = relief_maps(resize_depth(resize_depth(depth, _LEARNT), SIDE))
            streams["shape"] = both_ways(self.heads["shape"], relief) * present(relief)
        if rgb is not None:
            small, has_colour = resize(rgb, _LEARNT), present(rgb)
            colour = resize(expose(small), SIDE) / 64 - 1.5
            both = torch.cat([colour, colour * 0 if depth is None else relief], dim=1)
            streams["appearance"] = both_ways(self.heads["appearance"], both) * has_colour
            streams["embedder"] = self.original(rgb) * has_colour
            streams["adapted"] = self.adapted(small.flip(3)) * has_colour
        return streams
