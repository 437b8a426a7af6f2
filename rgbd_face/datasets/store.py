"""Face crops on disk, read by row, so that a data set need not fit in memory."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rgbd_face.files.cache import Entry, Erased, fingerprint
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import MODALITIES, Modality

Rows = Tensor | np.ndarray | Sequence[int] | slice | int
# Each modality's type and the shape of one crop. Its file holds the crops end to end.
_LAYOUT = "layout.json"


def write_crops(
    folder: Path, batches: Iterable[tuple[Sequence[int], Faces]], count: int = 0
) -> None:
    """Write each batch to its rows, in any order. What a row of the `count` lacks is zeros."""
    layout, files, sizes = {}, {}, {}
    with ExitStack() as stack:
        for rows, faces in batches:
            for name, crops in faces.tensors().items():
                values = crops.cpu().contiguous().numpy()
                if name not in files:
                    files[name] = stack.enter_context((folder / name).open("wb"))
                    layout[name] = (values.dtype.str, values.shape[1:])
                for start, run in _runs(np.asarray(rows), values):
                    sizes[name] = run[0].nbytes
                    files[name].seek(start * sizes[name])
                    files[name].write(run.data)
                    count = max(count, start + len(run))
        for name, size in sizes.items():
            files[name].truncate(count * size)
    (folder / _LAYOUT).write_text(json.dumps(layout), "utf-8")


def in_order(batches: Iterable[Faces]) -> Iterator[tuple[range, Faces]]:
    """Consecutive batches with their rows."""
    start = 0
    for faces in batches:
        yield range(start, start := start + len(faces)), faces


def _runs(rows: np.ndarray, values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The first row of each unbroken run of `rows`, and a view of that run's `values`."""
    starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
    return zip(rows[starts].tolist(), np.split(values, starts[1:]), strict=False)


@dataclass(frozen=True)
class _CropFile:
    """One modality. It is read and not mapped, since mapped pages stay in a process's memory."""

    path: Path
    dtype: str
    crop_shape: tuple[int, ...]

    def __getitem__(self, rows: Tensor) -> Tensor:
        crops = np.empty((len(rows), *self.crop_shape), self.dtype)
        try:
            with self.path.open("rb") as file:  # Each call's own, so threads share no position.
                for start, run in _runs(rows.numpy(), crops):
                    file.seek(start * run[0].nbytes)
                    if file.readinto(run.data) != run.nbytes:
                        raise Erased
        except FileNotFoundError:
            raise Erased from None
        return torch.from_numpy(crops)


@dataclass(frozen=True, eq=False)
class FaceStore:
    """A data set's faces. `store[rows]` gives `Faces` on the CPU, and is safe in threads.

    A pickled store is for a worker process to read crops from: it leaves the labels behind.

    identity: a hash of what the crops were cut from, and how. Labels are no part of it.
    left_out: a line for each picture in which the person's face could not be found.
    """

    _crops: Mapping[str, Tensor | _CropFile]
    _count: int
    _labels: pd.DataFrame | None = field(repr=False)
    identity: str
    left_out: Sequence[str] = ()
    _rows: Tensor | None = None  # Of `_crops`, where the store is only some of them.
    _entry: Entry | None = None

    @classmethod
    def of(cls, faces: Faces) -> Self:
        """Faces that are in memory already."""
        crops = faces.to("cpu").tensors()
        labels = None if faces.labels is None else faces.labels.reset_index(drop=True)
        return cls(crops, len(faces), labels, fingerprint(crops))

    @classmethod
    def on_disk(cls, entry: Entry, labels: pd.DataFrame, identity: str) -> Self:
        """What `write_crops` put in a cache entry."""
        layout = json.loads((entry.folder / _LAYOUT).read_bytes())
        files = {n: _CropFile(entry.folder / n, kind, shape) for n, (kind, shape) in layout.items()}
        return cls(files, len(labels), labels, identity, _entry=entry)

    def __len__(self) -> int:
        return self._count

    @property
    def labels(self) -> pd.DataFrame:
        """As `Faces.labels`."""
        if self._labels is None:
            raise ValueError("This store has no labels: it was pickled, or made without any.")
        return self._labels

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return tuple(name for name in MODALITIES if name in self._crops)

    @property
    def size(self) -> int:
        """The side of a crop in pixels."""
        return next(iter(self.read([]).tensors().values())).shape[-1]

    def have(self, modality: Modality) -> Tensor:
        """(N,) bool: which faces have the modality."""
        if modality in self.labels:
            return Faces(labels=self.labels).have(modality)
        return torch.full((len(self),), modality in self._crops)

    def read(self, rows: Rows, modalities: Iterable[str] = MODALITIES) -> Faces:
        """Crops without labels, of those `modalities` that the store has."""
        rows = self._positions(rows)
        rows = rows if self._rows is None else self._rows[rows]
        crops: dict[str, Any] = {n: self._crops[n][rows] for n in modalities if n in self._crops}
        return Faces(**crops)

    def __getitem__(self, rows: Rows) -> Faces:
        """Rows by position or mask, in any order and with repeats."""
        rows = self._positions(rows)
        return replace(self.read(rows), labels=self._labels_of(rows))

    def batches(self, size: int) -> Iterator[Faces]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def subset(self, rows: Rows) -> Self:
        """A store of some rows. Nothing is read or copied."""
        rows = self._positions(rows)
        return replace(
            self,
            _count=len(rows),
            _labels=self._labels_of(rows),
            identity=fingerprint(self.identity, rows),
            _rows=rows if self._rows is None else self._rows[rows],
        )

    def _labels_of(self, rows: Tensor) -> pd.DataFrame | None:
        return Faces(labels=self._labels)[rows].labels

    def _positions(self, rows: Rows) -> Tensor:
        if isinstance(rows, slice):
            return torch.from_numpy(np.arange(*rows.indices(len(self))))
        chosen = rows.cpu() if isinstance(rows, Tensor) else torch.tensor(np.array(rows))
        if chosen.dtype == torch.bool:
            return torch.arange(len(self))[chosen]
        chosen = chosen.long().flatten()
        if ((chosen >= len(self)) | (chosen < -len(self))).any():
            raise IndexError(f"A row is beyond the store's {len(self)}.")
        return chosen.where(chosen >= 0, chosen + len(self))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_labels": None, "_entry": None}

    def __deepcopy__(self, _: object) -> Self:
        return self
