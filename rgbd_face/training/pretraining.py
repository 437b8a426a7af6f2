"""Building `fusion` so that, when it is first fitted, it learns from simulated people."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from rgbd_face.files.cache import cached, fingerprint
from rgbd_face.ops.head_crops import SIZE
from rgbd_face.ops.turning import resize_faces
from rgbd_face.parts import checked, restore
from rgbd_face.recognition.embedder import Embedder
from rgbd_face.recognition.fusion import FusedStreams
from rgbd_face.recognition.whitening import WithinPersonWhitening
from rgbd_face.simulation.dataset import check_real_heads
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import simulated_rows
from rgbd_face.training.crowd_weights import Course, Crowd
from rgbd_face.training.lessons import VIEWS, VIEWS_A_DAY

log = logging.getLogger(__name__)

_HEADS, _ADAPTING = Course(steps=2000, batch_size=64), Course(steps=1000, batch_size=16)
# Whitening starts from this many simulated people, so that it works with a gallery of one.
_PEOPLE_TO_WHITEN, _VIEWS_TO_WHITEN = 48, 16


@dataclass(frozen=True)
class _Pretraining:
    crowd: Crowd
    heads: Course
    adapting: Course

    def __call__(self, descriptor: FusedStreams, faces: Faces) -> None:
        crowd = replace(self.crowd, device=descriptor.original.grid.device)
        if crowd.photos and simulated_rows(faces.labels).any():
            log.info("The portraits may be the people under test, so fusion does not learn them.")
            crowd = replace(crowd, photos=None)
        descriptor.pretrained_on = (
            f"{crowd.people} simulated people with "
            f"{'scanned' if crowd.head_model else 'built-in'} heads and "
            f"{'photographed' if crowd.photos else 'painted'} skin"
        )
        log.info(f"Fusion learns from {descriptor.pretrained_on}.")

        descriptor.adapted.load_state_dict(descriptor.original.state_dict())
        descriptor.whitening.update(
            {name: WithinPersonWhitening() for name in descriptor.whitening}
        )
        descriptor.to(crowd.device)
        with torch.random.fork_rng([]):
            crowd.teach_heads(descriptor.heads, self.heads)
            crowd.adapt(descriptor.adapted, self.adapting)
        descriptor.eval()

        def whiten() -> dict[str, Tensor]:
            everything = FusedStreams(descriptor.embedder, width=descriptor.width).to(crowd.device)
            everything.load_state_dict(descriptor.state_dict())
            few = replace(crowd, people=min(crowd.people, _PEOPLE_TO_WHITEN))
            everything.whiten(_frontal(few.faces), _VIEWS_TO_WHITEN, crowd.seed)
            return everything.whitening.state_dict()

        start = cached("whitening", (crowd.identity, descriptor.state_dict()), whiten)
        restore(descriptor.whitening, start)


def _frontal(crowd: Faces) -> Faces:
    """Each day's first view, labelled, and at the size of real crops."""
    labels = pd.DataFrame({"subject": [row // VIEWS for row in range(len(crowd))]})
    return resize_faces(replace(crowd, labels=labels)[::VIEWS_A_DAY], SIZE)


@checked
def fusion(
    embedder: Embedder,
    *,
    head_model: Path | None = None,
    photos: Path | None = None,
    people: int = Field(default=3000, ge=2),
    seed: NonNegativeInt = 0,
    heads: Course = _HEADS,
    adapting: Course = _ADAPTING,
    **settings: Any,
) -> FusedStreams:
    """A descriptor that trains its networks when it is fitted, or finds them in the cache.

    Args:
        head_model, photos: real heads for the simulator; without them it uses its own.
        people, seed: how many to simulate, and which.
        heads, adapting: the training of the two head networks, and of the embedder's copy.
        settings: the rest of `FusedStreams`' arguments.
    """
    check_real_heads(head_model, photos)
    crowd = Crowd(people, seed, head_model, photos, torch.device("cpu"))
    recipe = fingerprint(crowd.identity, vars(heads), vars(adapting), embedder.state_dict())
    descriptor = FusedStreams(embedder, recipe=recipe, **settings)
    descriptor.pretrain = _Pretraining(crowd, heads, adapting)
    return descriptor
