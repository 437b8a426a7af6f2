"""Drawing people. A person is a key and a number: the same two always give the same person."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor

from rgbd_face.simulation.face_paint import Colouring, Painter, paint_face
from rgbd_face.simulation.grooming import grow_hair, paint_beard, paint_glasses
from rgbd_face.simulation.head_shape import (
    LANDMARKS,
    HeadModel,
    built_in_model,
    expression_offsets,
    locate,
    refine,
)
from rgbd_face.simulation.heads import Head, face_region
from rgbd_face.simulation.likeness import Likeness
from rgbd_face.simulation.photos import Sitter
from rgbd_face.simulation.randomness import Key, floats, stream
from rgbd_face.simulation.rendering import GAMMA, sample_sheets
from rgbd_face.simulation.scanned_model import load_head_model

log = logging.getLogger(__name__)


def choose_model(path: Path | None, device: torch.device) -> HeadModel:
    return built_in_model(device) if path is None else load_head_model(path, device)


def warn_if_too_few(sitters: Sequence[Sitter], people: int) -> None:
    if 0 < len(sitters) < people:
        log.warning(
            f"simulation.photos has {len(sitters)} people and {people} are needed, so "
            f"{people - len(sitters)} get painted faces."
        )


class Population:
    """People numbered from 0. The first look like the `sitters`; the rest are painted.

    Paint has `texels` steps across each cell of the head's grid.
    """

    def __init__(self, key: Key, model: HeadModel, sitters: Sequence[Sitter], texels: int) -> None:
        self.key, self.model, self.sitters, self.texels = key, model, sitters, texels
        self._places = refine(model.mean, texels)
        self._expressions = expression_offsets(model.mean)
        self._landmarks = locate(model.mean, floats(LANDMARKS, model.mean.device))
        self._face = face_region(model.mean)

    def sitter(self, person: int) -> Sitter | None:
        return self.sitters[person] if person < len(self.sitters) else None

    def head(self, person: int, session: int) -> Head:
        weights = self._habit(person, "shape").normal(size=len(self.model.identity))
        shape = self.model.shape(floats(weights, self.model.mean.device))
        day = stream(*self.key, person, session, "grooming")
        if sitter := self.sitter(person):
            return self._photographed(person, shape, day, sitter, smiling=session == 2)
        return self._painted(person, shape, day)

    def _habit(self, person: int, name: str) -> Generator:
        return stream(*self.key, person, name)

    def _painted(self, person: int, shape: Tensor, day: Generator) -> Head:
        colouring = Colouring.draw(self._habit(person, "colouring"))
        painter = Painter(self._places, colouring.skin)
        paint_face(painter, self._habit(person, "face"), colouring)
        paint_beard(painter, self._habit(person, "beard"), day, colouring.hair)
        paint_glasses(painter, self._habit(person, "glasses"), day)
        hair = grow_hair(painter, self._habit(person, "hair"), day, colouring.hair)
        return self._assemble(shape, self._expressions, hair, painter, colouring)

    def _photographed(
        self, person: int, shape: Tensor, day: Generator, sitter: Sitter, smiling: bool
    ) -> Head:
        likeness = Likeness.fit(sitter, shape, self.model.mean)
        colouring, long = likeness.colouring(), likeness.has_long_hair()
        if smiling and sitter.smiling:
            portrait = likeness.portrait.find_in(sitter.smiling)
            likeness = Likeness(likeness.shape + 0.6 * self._expressions[0], portrait)
        painter = Painter(self._places, colouring.skin)
        hair = grow_hair(painter, self._habit(person, "hair"), day, colouring.hair, long=long)
        likeness.paint(painter, self.texels)
        # A portrait has its own expression, and would only be stretched by a strong one on top.
        return self._assemble(likeness.shape, 0.25 * self._expressions, hair, painter, colouring)

    def _assemble(
        self, shape: Tensor, expressions: Tensor, hair: Tensor, painter: Painter, colours: Colouring
    ) -> Head:
        skin = torch.cat([shape[None], expressions])
        landmarks = sample_sheets(skin.permute(0, 3, 1, 2), self._landmarks).mT
        keypoints = torch.cat([landmarks, skin[:, self._face]], dim=1)
        skin[0] += hair[:, :: self.texels, :: self.texels].permute(1, 2, 0)
        paint = painter.picture.clamp(0, 1) ** GAMMA
        return Head(skin / 1000, keypoints / 1000, paint, floats(colours.skin**GAMMA, skin.device))
