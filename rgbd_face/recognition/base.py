"""The two kinds of part that make a recogniser."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from torch import Tensor, nn

from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.recognition.phase import Phase
from rgbd_face.recognition.task import Task
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality


class Labelled(NamedTuple):
    """features: (N, D) float32. subjects: (N,) int64, counting from 0."""

    features: Tensor
    subjects: Tensor


def without_subject(subjects: Tensor, subject: int) -> tuple[Tensor, Tensor]:
    """Which of (N,) `subjects` are someone else, and their numbers with the gap closed."""
    kept = subjects != subject
    return kept, (subjects - (subjects > subject).long())[kept]


class Trainable(nn.Module):
    """A part with a loss lists its `phases`, and gives a `Task` for each."""

    # In order, with the settings that each has unless the schedule gives others.
    phases: Mapping[str, Phase] = MappingProxyType({})

    def task(self, phase: str) -> Task:
        raise NotImplementedError(f"{type(self).__name__} lists the phase {phase}, and no task.")


class Descriptor(Trainable, ABC):
    """Turns faces into vectors."""

    # False if plain cosine already suits the vectors, so that a gallery only centres them.
    needs_whitening = True
    # In words, what `fit` learnt from besides the faces that it was given.
    pretrained_on: str | None = None
    # True if it needs so little memory for each face that a GPU can take thousands at once.
    is_light = False
    # True if it is trained with labels, so that those people look further apart than strangers.
    learns_identities = False
    # The extent of its crops unless another is asked for, as a multiple of the face box.
    crop_scale = 1.0
    # `fit` gets no more of the training faces than this, evenly spread.
    most_fit_faces: int | None = None

    @property
    @abstractmethod
    def inputs(self) -> tuple[Modality, ...]:
        """The modalities that a probe must have."""

    @property
    def reads(self) -> tuple[Modality, ...]:
        """`inputs`, and the modalities that are used where a face has them."""
        return self.inputs

    @property
    def impostors(self) -> tuple[float, float] | None:
        """The mean and deviation of the cosine between different people, if known beforehand."""
        return None

    @property
    def has_fit(self) -> bool:
        return type(self).fit is not Descriptor.fit

    @property
    def learns(self) -> bool:
        return self.has_fit or bool(self.phases)

    def cropper(self, asked: Cropper) -> Cropper:
        """The cropper to use. A pretrained network has crops of its own."""
        return asked

    def augmenter(self, asked: Augmenter | None) -> Augmenter:
        """The augmenter that suits this descriptor's crops."""
        return asked or Augmenter()

    def use_infrared_for_colour(self) -> None:
        """Called before training on data that has infrared and no colour."""

    def fit(self, faces: Faces) -> None:
        """Before any phase, learn what needs no loss from the training faces, on the CPU."""

    def finish(self, faces: Faces) -> None:
        """After the last phase, with the faces that `fit` got."""

    @abstractmethod
    def forward(self, faces: Faces) -> Tensor:
        """(N, D) float32."""


class Classifier(Trainable, ABC):
    """Scores vectors against the people that it was fitted on. Its fitted state is tensors."""

    # People with fewer gallery images than this are topped up with augmented copies.
    images_per_person = 50
    # False if `fit` chooses nothing. It then gets every image as training, and no validation.
    validates = True

    def adapt_to(self, descriptor: Descriptor) -> None:
        """Called before `fit`, and after loading, with the descriptor whose features it gets."""

    def forget(self, subject: int) -> bool:
        """Drop one person's templates and column. False if it has no way to."""
        return False

    @abstractmethod
    def fit(self, training: Labelled, validation: Labelled) -> dict[str, float]:
        """Fit on `training`, which has every subject. Returns what was chosen on `validation`."""

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor:
        """(N, D) -> (N, subjects); higher is more alike."""
