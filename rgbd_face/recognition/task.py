"""What a part tells the trainer about one of its phases."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch import Tensor, nn

from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

# Gives up to this many training faces, unaugmented and on the device, with their (n,) people.
Sampler = Callable[[int], Iterator[tuple[Faces, Tensor]]]
# Parameters, and their share of the phase's learning rate.
Group = tuple[Iterable[nn.Parameter], float]


class Task(ABC):
    """The parameters that a phase trains, its loss, and the data that it needs.

    A descriptor's task gets `Faces`. A classifier's gets the features of the gallery.

    data: the split's "train" rows, a "share" of them (`Schedule.finetune_share`), the
        "pretraining" set, or a data set of the task's own.
    augment_all: augment every face, and not only the copies that top a person up.
    mixed_precision: whether bfloat16 suits it, where the hardware has that.
    head: what only training needs, such as a loss's class centres. No bundle holds it.
    reusable: the module that it trains, if that depends on its own `data` alone. The result is
        then cached, under `data.identity(cropper)`.
    """

    data: Any = "train"
    augment_all = False
    mixed_precision = False
    head: nn.Module = nn.Identity()
    reusable: nn.Module | None = None

    @property
    def is_general(self) -> bool:
        """Whether it learns from other data than the split's, and so cannot have seen a probe."""
        return self.data not in ("train", "share")

    def needs(self, available: tuple[Modality, ...]) -> tuple[Modality, ...]:
        """The modalities to read. Faces that lack one are left out."""
        return available

    def prepare(self, people: int, sample: Sampler) -> None:  # noqa: B027
        """Called once before the first step, when the number of people is known."""

    def preprocess(self, features: Tensor) -> Tensor:
        """For a classifier's task: what is done once to the features, and not at every step."""
        return features

    @abstractmethod
    def parameter_groups(self) -> list[Group]:
        """Everything that learns. The rest is frozen."""

    @abstractmethod
    def loss(self, inputs: Any, subjects: Tensor) -> dict[str, Tensor]:
        """`loss`, and any other figures to log, each a mean over the batch."""


def relative_rates(module: nn.Module, share: float = 1) -> list[Group]:
    """A step is a share of each tensor's own size, so one rate suits a network of any scale."""
    return [([p], share * float(p.detach().square().mean().sqrt())) for p in module.parameters()]
