"""How a recogniser is trained."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt
from pydantic.dataclasses import dataclass

from rgbd_face.recognition.phase import Phase


@dataclass(frozen=True, config={"extra": "forbid"})
class Schedule:
    """The three phases, and the images that each learns from.

    finetune_share: share of the whole data set, drawn from its training part, to fine-tune on.
    finetune_least: fine-tune on at least this many faces, where there are as many.
    validation_share: share of each person's training images, their last, that is held out.
    pairs_per_person: in pretrain and finetune, people with fewer images are topped up to this
        many with augmented copies.
    images_per_person: the same for the gallery; by default what suits the classifier.
    most_copies: a bound on one phase's copies, and so on memory.
    """

    pretrain: Phase = Phase(epochs=4, learning_rate=3e-3)
    finetune: Phase = Phase(epochs=4, learning_rate=3e-3)
    classify: Phase = Phase(epochs=20, learning_rate=3e-3)
    finetune_share: Annotated[float, Field(gt=0, le=1)] = 0.1
    finetune_least: NonNegativeInt = 500
    validation_share: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    pairs_per_person: NonNegativeInt = 50
    images_per_person: NonNegativeInt | None = None
    most_copies: NonNegativeInt = 30_000

    @property
    def checkpoints(self) -> list[Path]:
        phases = (self.pretrain, self.finetune, self.classify)
        return [phase.checkpoint for phase in phases if phase.checkpoint]

    def is_superseded(self, name: str, phases: Sequence[str]) -> bool:
        """Whether one of a model's `phases` after `name` starts from a checkpoint."""
        return any(getattr(self, later).checkpoint for later in phases[phases.index(name) + 1 :])

    def has_seen_the_data(self, phases: Sequence[str]) -> bool:
        """Whether the model starts from weights that were fitted to some split of the data."""
        return any(getattr(self, name).checkpoint for name in phases if name != "pretrain")

    def pretraining_used(self, phases: Sequence[str], face_set: str) -> str | None:
        """In words; None for a model that has no such phase."""
        if "pretrain" not in phases:
            return None
        if self.is_superseded("pretrain", phases) or (
            self.pretrain.skip and self.pretrain.checkpoint
        ):
            return "whatever the checkpoint had"
        return "none" if self.pretrain.skip else face_set
