"""Colour, depth and infrared as one vector, whose cosine is a weighted sum of five streams'."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal, get_args

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

from rgbd_face.errors import UserError
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.degradation import Draws
from rgbd_face.ops.head_crops import SIZE, head_cropper, resize, resize_depth
from rgbd_face.ops.turning import HeadTurner, imagine_views
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.embedder import Embedder, infrared_as_colour
from rgbd_face.recognition.pictures import Modalities
from rgbd_face.recognition.streams import LEARNT_SIZE, FaceWindow, HeadNetworks
from rgbd_face.recognition.whitening import WithinPersonWhitening
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import MODALITIES, Modality

Stream = Literal["embedder", "adapted", "appearance", "shape", "infrared"]
STREAMS: tuple[Stream, ...] = get_args(Stream)
WEIGHTS: dict[Stream, float] = dict(zip(STREAMS, (1.0, 0.5, 0.9, 0.4, 0.5), strict=True))
# How faces vary is as well known from this many people as from more.
_MOST_PEOPLE = 100


class FusedStreams(Descriptor):
    """A face may lack any modality: its streams are then 0, and infrared stands in for colour.

    `rgbd_face.fusion` builds one that can be fitted.

    Args:
        modalities: those to use, where a face has them.
        weights: of each stream's cosine.
        full_trust: the embedder's stream fades when its cosine with the adapted one is below this,
            as it is on a poor picture. 0 never fades it.
        views: imagined views of each training person, on which whitening is fitted. With 0,
            nothing is learnt from them.
        width: channels in the first layer of the head networks.
        recipe: a hash of how the networks are trained, so that runs and caches can tell.
    """

    needs_whitening = False

    @checked
    def __init__(
        self,
        embedder: Embedder,
        modalities: Modalities = MODALITIES,
        weights: dict[Stream, NonNegativeFloat] | None = None,
        full_trust: Annotated[float, Field(ge=0, le=1)] = 0.7,
        views: NonNegativeInt = 20,
        width: PositiveInt = 32,
        recipe: str = "",
    ) -> None:
        super().__init__()
        self.modalities, self.weights = modalities, WEIGHTS | (weights or {})
        self.full_trust, self.views, self.width, self.recipe = full_trust, views, width, recipe
        self.original, self.adapted = FaceWindow(embedder), FaceWindow(embedder)
        self.heads = HeadNetworks(width)
        self.whitening = nn.ModuleDict({name: WithinPersonWhitening() for name in STREAMS})
        # Trains the networks, given the training faces. It needs the simulator, so it is lent.
        self.pretrain: Callable[[FusedStreams, Faces], None] | None = None
        self.eval()

    @property
    def embedder(self) -> Embedder:
        return self.original.embedder

    @property
    def inputs(self) -> tuple[Modality, ...]:
        return self.modalities if len(self.modalities) == 1 else ()

    @property
    def reads(self) -> tuple[Modality, ...]:
        return self.modalities

    def cropper(self, asked: Cropper) -> Cropper:
        return head_cropper(asked.depth)

    def augmenter(self, asked: Augmenter | None) -> Augmenter:
        asked = asked or Augmenter()
        return HeadTurner(asked.yaw, asked.pitch, asked.roll)

    def train(self, mode: bool = True) -> "FusedStreams":
        """A classifier's Trainer must not wake the batch norms, which only lessons move."""
        return super().train(False)

    def fit(self, faces: Faces) -> None:
        self._used(faces)
        if self.pretrain:
            self.pretrain(self, faces)
        self._require_pretraining()
        if self.views:
            self.whiten(faces, self.views, torch.initial_seed())

    @torch.no_grad()
    def whiten(self, faces: Faces, views: int, seed: int) -> None:
        """Update each stream's whitening on turned and degraded views of labelled `faces`."""
        assert faces.labels is not None
        device, rng = self.original.grid.device, np.random.default_rng(seed)
        people = list(faces.labels.groupby("subject").indices.values())
        people = [people[number] for number in rng.permutation(len(people))[:_MOST_PEOPLE]]
        draws = Draws(len(people), torch.Generator(device).manual_seed(seed))
        turns, seen = torch.Generator().manual_seed(seed + 1), defaultdict(list)
        for _ in range(max(views, 2)):
            some = self._used(faces[[int(rng.choice(own)) for own in people]]).to(device)
            for name, vectors in self._streams(imagine_views(some, turns, draws)).items():
                seen[name].append(vectors)
        for name, parts in seen.items():
            vectors = torch.stack(parts, dim=1)
            if (complete := vectors.any(2).all(1)).any():
                self.whitening[name].update(vectors[complete])  # type: ignore[operator]

    def forward(self, faces: Faces) -> Tensor:
        self._require_pretraining()
        faces = self._used(faces)
        sample = next(iter(faces.tensors().values()))
        if sample.shape[-1] != SIZE:
            raise UserError("model=fusion needs its own crops. Cut them with its bundle's cropper.")
        blocks = {
            name: self.whitening[name](vectors) * _has(vectors[..., None, None])
            for name, vectors in self._streams(faces).items()
        }
        if self.full_trust and "embedder" in blocks:
            agreement = (blocks["embedder"] * blocks["adapted"]).sum(1, keepdim=True)
            blocks["embedder"] = blocks["embedder"] * (agreement / self.full_trust).clamp(0, 1)
        parts = []
        for name in STREAMS:
            absent = self.whitening[name].get_buffer("centre").expand(sample.shape[0], -1) * 0
            parts.append(blocks.get(name, absent) * self.weights[name] ** 0.5)
        return normalize(torch.cat(parts, dim=1))

    def _streams(self, faces: Faces) -> dict[Stream, Tensor]:
        """(N, D) for each stream that these faces could have; 0 for a face that does not."""
        streams: dict[Stream, Tensor] = {}
        rgb = None if faces.rgb is None else faces.rgb.float()
        if faces.ir is not None:
            grey = infrared_as_colour(faces.ir)
            streams["infrared"] = self.adapted(resize(grey, LEARNT_SIZE)) * _has(grey)
            rgb = grey if rgb is None else rgb.where(_has(rgb)[..., None, None], grey)
        if faces.depth is not None:
            relief = self.heads.relief(resize_depth(faces.depth, LEARNT_SIZE))
            streams["shape"] = _both_ways(self.heads.shape, relief) * _has(relief)
        if rgb is not None:
            small, has_colour = resize(rgb, LEARNT_SIZE), _has(rgb)
            if faces.depth is None:
                relief = self.heads.relief(torch.zeros_like(small[:, :1]))
            both = self.heads.with_colour(relief, small)
            streams["appearance"] = _both_ways(self.heads.appearance, both) * has_colour
            streams["embedder"] = self.original(rgb) * has_colour
            # Mirrored, so that the two embedders' errors have less in common.
            streams["adapted"] = self.adapted(small.flip(3)) * has_colour
        return streams

    def _used(self, faces: Faces) -> Faces:
        if not set(faces.modalities) & set(self.modalities):
            raise UserError(
                f"These faces have no {' or '.join(self.modalities)}. Add "
                f"{' or '.join(faces.modalities)} to descriptor.modalities."
            )
        return replace(faces, **{name: None for name in MODALITIES if name not in self.modalities})

    def _require_pretraining(self) -> None:
        if not self.whitening["embedder"].is_fitted:
            raise UserError(
                "The networks of this descriptor are untrained. Build it with rgbd_face.fusion, "
                "and fit it or give it to train."
            )


def _has(maps: Tensor) -> Tensor:
    """(N, C, H, W) -> (N, 1) bool. A modality that a face lacks is all 0."""
    return maps.abs().flatten(1).amax(1, keepdim=True) > 0


def _both_ways(network: nn.Module, maps: Tensor) -> Tensor:
    return normalize(network(maps) + network(maps.flip(3)))
