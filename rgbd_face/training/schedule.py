"""How a recogniser is trained."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from rgbd_face.recognition.phase import Phase
from rgbd_face.recognition.recognizer import Recognizer


@dataclass(frozen=True, config={"extra": "forbid"})
class Schedule:
    """The settings of each phase, and the images that it learns from.

    pretrain, finetune, classify, learn: where one is None, and for a phase of any other name, the
        part's own settings apply.
    finetune_share: share of the whole data set, drawn from its training part, to fine-tune on.
    finetune_least: fine-tune on at least this many faces, where there are as many.
    validation_share: share of each person's training images, their last, that is held out.
    pairs_per_person: in each epoch of a descriptor's phases, people with fewer images are topped
        up to this many with augmented copies.
    images_per_person: the same for the gallery; by default what suits the classifier.
    most_copies: a bound on one epoch's copies, and on the gallery's.
    most_enrolled: a bound on the gallery's real images, and so on memory.
    """

    pretrain: Phase | None = None
    finetune: Phase | None = None
    classify: Phase | None = None
    finetune_share: Annotated[float, Field(gt=0, le=1)] = 0.1
    finetune_least: NonNegativeInt = 500
    validation_share: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    pairs_per_person: NonNegativeInt = 50
    images_per_person: NonNegativeInt | None = None
    most_copies: NonNegativeInt = 30_000
    most_enrolled: PositiveInt = 50_000
    learn: Phase | None = None

    def phases_of(self, model: Recognizer) -> dict[str, Phase]:
        """The model's phases and their settings, from the last that starts at a checkpoint."""
        phases: dict[str, Phase] = {}
        for name, part in model.phases.items():
            settings = getattr(self, name, None) or part.phases[name]
            phases = {**({} if settings.checkpoint else phases), name: settings}
        return phases

    def checkpoints(self, model: Recognizer) -> dict[str, Path]:
        return {name: p.checkpoint for name, p in self.phases_of(model).items() if p.checkpoint}
