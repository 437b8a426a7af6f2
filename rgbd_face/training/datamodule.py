"""The DataModule that feeds every task: crops from disk, augmented on the device, or features."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from rgbd_face.datasets.store import FaceStore
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.recognition.phase import Phase
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

_VALIDATION_BATCHES = 4
# Processes that read ahead for a GPU. A CPU has no cores to spare for that.
_GPU_READERS = 4


@dataclass(frozen=True, eq=False)
class FaceExamples(Dataset):
    """(n,) `rows` of a store and their `subjects`. All but the first `plain` are augmented."""

    store: FaceStore
    modalities: tuple[Modality, ...]
    rows: Tensor
    subjects: Tensor
    plain: int

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: Tensor) -> tuple[Any, Tensor, int]:
        positions = positions.sort().values
        crops = self.store.read(self.rows[positions], self.modalities).tensors()
        return crops, self.subjects[positions], int((positions < self.plain).sum())


@dataclass(frozen=True, eq=False)
class FeatureExamples(Dataset):
    """(n, D) features of a descriptor that no longer changes, and their (n,) `subjects`."""

    features: Tensor
    subjects: Tensor

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, positions: Tensor) -> tuple[Any, Tensor, int]:
        return self.features[positions], self.subjects[positions], len(positions)


Examples = FaceExamples | FeatureExamples


@dataclass
class _Batches:
    """One process's positions for each batch. The order depends on the seed and epoch alone."""

    count: int
    size: int
    seed: int
    rank: int
    processes: int
    length: int | None  # Batches in an epoch, if that is not one pass over the examples.
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        # Batch normalisation cannot learn from a last batch of one.
        whole, rest = divmod(math.ceil(self.count / self.processes), self.size)
        return self.length or max(1, whole + (rest > 1))

    def __iter__(self) -> Iterator[Tensor]:
        generator = torch.Generator().manual_seed(self.seed + self.epoch)
        each = self.length * self.size if self.length else math.ceil(self.count / self.processes)
        passes = range(math.ceil(each * self.processes / self.count))
        order = torch.cat([torch.randperm(self.count, generator=generator) for _ in passes])
        order = order[: each * self.processes]
        yield from order[self.rank :: self.processes].split(self.size)[: len(self)]


class PhaseData(LightningDataModule):
    """Processes share each training batch. Each validates on everything, so none is padded."""

    def __init__(
        self,
        training: Examples,
        validation: Examples,
        augmenter: Augmenter,
        phase: Phase,
        seed: int,
    ) -> None:
        super().__init__()
        self.training, self.validation, self.augmenter = training, validation, augmenter
        self.batch_size, self.seed = phase.batch_size, seed
        self.length = phase.steps and math.ceil(phase.steps / min(phase.epochs, phase.steps))

    def train_dataloader(self) -> DataLoader:
        assert self.trainer is not None
        rank, processes = self.trainer.global_rank, self.trainer.world_size
        size = max(math.ceil(self.batch_size / processes), min(2, self.batch_size))
        batches = _Batches(len(self.training), size, self.seed, rank, processes, self.length)
        return self._loader(self.training, batches)

    def val_dataloader(self) -> DataLoader:
        positions = torch.arange(len(self.validation)).split(_VALIDATION_BATCHES * self.batch_size)
        return self._loader(self.validation, [batch for batch in positions if len(batch)])

    def _loader(self, examples: Examples, batches: Any) -> DataLoader:
        """A whole batch comes from one call, and not from an object for each row."""
        assert self.trainer is not None
        on_gpu = self.trainer.strategy.root_device.type == "cuda"
        reads_ahead = on_gpu and isinstance(examples, FaceExamples) and len(batches) > 16
        return DataLoader(
            examples,
            batch_size=None,
            sampler=batches,
            collate_fn=tuple,
            num_workers=_GPU_READERS * reads_ahead,
            persistent_workers=reads_ahead,
            pin_memory=reads_ahead,
            generator=torch.Generator(),  # Or it would draw from the one that dropout uses.
        )

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> tuple[Any, Tensor]:
        assert self.trainer is not None
        inputs, subjects, plain = batch
        if isinstance(inputs, Tensor):
            return inputs, subjects
        faces = Faces(**inputs)
        if plain < len(faces):
            # Validation sees the same copies in every epoch, so that its curve shows the model.
            fixed = None if self.trainer.training else torch.Generator().manual_seed(self.seed)
            copies = self.augmenter(faces[plain:], fixed or torch.default_generator)
            faces = Faces.cat([faces[:plain], copies]) if plain else copies
        return faces, subjects
