"""Drawing people. A person is a key: the same key always gives the same person."""

from pathlib import Path

import torch
from numpy.random import Generator

from rgbd_face.simulation.face_paint import Colouring, Painter, paint_face
from rgbd_face.simulation.grooming import grow_hair, paint_beard, paint_glasses
from rgbd_face.simulation.head_shape import (
    LANDMARKS,
    built_in_model,
    expression_offsets,
    locate,
    refine,
)
from rgbd_face.simulation.heads import Head, face_region
from rgbd_face.simulation.randomness import Key, floats, stream
from rgbd_face.simulation.rendering import GAMMA, sample_sheets


class Population:
    """People numbered from 0. Paint has `texels` steps across each cell of the head's grid."""

    def __init__(
        self,
        key: Key,
        *,
        head_model: Path | None,
        photos: Path | None,
        texels: int,
        device: torch.device,
    ) -> None:
        if head_model or photos:
            raise NotImplementedError
        self.key, self.texels, self.device = key, texels, device
        self.model = built_in_model(device)
        mean = self.model.mean
        self._places = refine(mean, texels)
        self._expressions = expression_offsets(mean)
        self._landmarks = locate(mean, floats(LANDMARKS, device))
        self._face = face_region(mean)

    def head(self, person: int, session: int) -> Head:
        def habit(name: str) -> Generator:
            return stream(*self.key, person, name)

        day = stream(*self.key, person, session, "grooming")
        weights = floats(habit("shape").normal(size=len(self.model.identity)), self.device)
        shape = self.model.shape(weights)
        colouring = Colouring.draw(habit("colouring"))
        painter = Painter(self._places, colouring.skin)
        paint_face(painter, habit("face"), colouring)
        paint_beard(painter, habit("beard"), day, colouring.hair)
        paint_glasses(painter, habit("glasses"), day)
        hair = grow_hair(painter, habit("hair"), day, colouring.hair, fringe=True)

        skin = torch.cat([shape[None], self._expressions])
        landmarks = sample_sheets(skin.permute(0, 3, 1, 2), self._landmarks).mT
        keypoints = torch.cat([landmarks, skin[:, self._face]], dim=1)
        skin[0] += hair[:, :: self.texels, :: self.texels].permute(1, 2, 0)
        paint = painter.picture.clamp(0, 1) ** GAMMA
        return Head(
            skin / 1000, keypoints / 1000, paint, floats(colouring.skin**GAMMA, self.device)
        )
