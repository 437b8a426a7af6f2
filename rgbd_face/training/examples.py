"""The images that a part learns from: real ones, augmented copies, and a held-out share."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from rgbd_face.datasets.store import FaceStore
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.pca import spread_rows
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.structures import Faces
from rgbd_face.training.schedule import Schedule

_VALIDATION_COPIES = 5
# Enough for a curve, however large the data set.
_MOST_VALIDATED = 8192
_NO_ROWS = torch.empty(0, dtype=torch.int64)


@dataclass(frozen=True)
class Examples:
    """Rows of a store: (n,) taken as they are, and (m,) to make an augmented copy of each."""

    real: Tensor
    copied: Tensor = _NO_ROWS
    seed: int = 0

    @property
    def rows(self) -> Tensor:
        """The source of each example, in the order of `stream`."""
        return torch.cat([self.real, self.copied])

    def stream(self, store: FaceStore, augmenter: Augmenter, model: Recognizer) -> Iterator[Faces]:
        """Batches of what `model` reads, on its device."""
        generator, size = torch.Generator().manual_seed(self.seed), model.faces_per_pass(store.size)
        reads = [name for name in model.descriptor.reads if name in store.modalities]
        for rows in self.real.split(size):  # Even with no rows, one empty batch.
            yield store.read(rows, reads or store.modalities).to(model.device)
        for rows in filter(len, self.copied.split(size)):
            yield augmenter(store.read(rows, reads or store.modalities).to(model.device), generator)


def _by_person(rows: Tensor, subjects: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows with each person's together, and for each its place among them and their number."""
    order, counts = subjects.argsort(stable=True), subjects.unique(return_counts=True)[1]
    place = torch.arange(len(rows)) - (counts.cumsum(0) - counts).repeat_interleave(counts)
    return rows[order], place, counts.repeat_interleave(counts)


def thinned(rows: Tensor, subjects: Tensor, most: int) -> Tensor:
    """About `most` of the (n,) `rows`, evenly spread over each person's, and one at least."""
    if len(rows) <= most:
        return rows
    rows, place, _ = _by_person(rows, subjects)
    return rows[place * most % len(rows) < most].sort().values


def choose_examples(
    rows: Tensor,
    subjects: Tensor,
    per_person: int,
    schedule: Schedule,
    seed: int,
    validate: bool = True,
) -> tuple[Examples, Examples]:
    """Training and validation examples from (n,) `rows`, whose people are (n,) `subjects`.

    A person's last images are held out, since a random choice would leave each one's neighbouring
    frame in training. Someone with too few images to spare one is validated on fresh copies.
    """
    rows, place, count = _by_person(rows, subjects)
    keep = count - (count.double() * schedule.validation_share * validate).long()
    first = (place == 0).nonzero()[:, 0]
    copies = (per_person - keep[first]).clamp(0, schedule.most_copies // len(first))
    owner, turn, _ = _by_person(*[first.repeat_interleave(copies)] * 2)
    held = rows[place >= keep]
    held_copies = rows[(place == count - 1) & (keep == count) & validate]
    held_copies = held_copies.repeat_interleave(_VALIDATION_COPIES)
    held, held_copies = (r[spread_rows(len(r), _MOST_VALIDATED)] for r in (held, held_copies))
    return (
        Examples(rows[place < keep], rows[owner + turn % keep[owner]], 2 * seed),
        Examples(held, held_copies, 2 * seed + 1),
    )
