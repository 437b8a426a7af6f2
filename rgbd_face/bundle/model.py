"""Saving and loading a recogniser with its preprocessing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from rgbd_face.bundle.header import FORMAT_VERSION, HEADER, Header, read_header
from rgbd_face.bundle.safe_loading import NOT_OURS, build, foreign_classes
from rgbd_face.devices import choose_device
from rgbd_face.errors import UserError, gist
from rgbd_face.files.atomic import replacing, write_json
from rgbd_face.files.cache import fingerprint
from rgbd_face.gallery.templates import Templates
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import describe
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.structures import Faces

_WEIGHTS = "weights.safetensors"
_PEOPLE = ("people.features", "people.quality")
_FACES_PER_PERSON = 32


@dataclass(frozen=True)
class Bundle:
    """`model(cropper(frames, detections))` scores each face against `model.subjects`.

    simulated: whether the people that it was trained on were.
    people: features of those people, by which `predict` can name them and no one else.
    identity: of a loaded bundle, a hash of its files, which ties a gallery to it.
    """

    cropper: Cropper
    model: Recognizer
    simulated: bool
    people: Templates | None = None
    identity: str = ""

    def with_people(self, faces: Faces, rows: Tensor | None = None) -> Self:
        """This bundle with the features of some of each person's `faces`, or of those at `rows`."""
        assert faces.labels is not None
        labels = faces.labels.reset_index(drop=True)
        people = labels.loc[slice(None) if rows is None else rows.numpy()].groupby("subject")
        step = np.ceil(people["subject"].transform("size") / _FACES_PER_PERSON)
        kept = faces[step.index[people.cumcount() % step == 0].tolist()]
        assert kept.labels is not None
        return replace(self, people=Templates.of(self.model.features(kept), kept.labels))

    def save(self, folder: Path) -> None:
        state = {name: value.cpu().contiguous() for name, value in self.model.state_dict().items()}
        if self.people is not None:
            tensors = self.people.features.cpu().contiguous(), self.people.quality.cpu()
            state |= zip(_PEOPLE, tensors, strict=True)
        with replacing(folder / _WEIGHTS) as scratch:
            save_file(state, scratch)
        header = Header(
            format_version=FORMAT_VERSION,
            preprocessing=describe(self.cropper),
            model=describe(self.model),
            subjects=self.model.subjects,
            simulated=self.simulated,
            people=None if self.people is None else self.people.labels.to_dict("list"),
            weights_hash=fingerprint(folder / _WEIGHTS),
            versions={name: version(name) for name in ("rgbd_face", "torch", "kornia")},
        )
        write_json(folder / HEADER, header.model_dump())

    @classmethod
    def load(cls, folder: str | Path, device: str | torch.device = "auto") -> Self:
        folder, device = Path(folder).expanduser(), choose_device(device)
        with _damage_to(folder, (OSError, ValueError, RecursionError, LookupError, AttributeError)):
            header = read_header(folder)
            foreign = foreign_classes(header.preprocessing, header.model)
        if foreign:
            raise UserError(f"{folder} cannot be loaded: {NOT_OURS.format(foreign[0][:100])}")
        # Parts and torch raise many types on settings and weights that do not go together.
        with _damage_to(folder, Exception):
            weights = folder / _WEIGHTS
            if not weights.is_file() or fingerprint(weights) != header.weights_hash:
                raise ValueError(f"{_WEIGHTS} is not the file that {HEADER} was written with")
            state, people = load_file(weights), None
            if header.people is not None:
                labels = pd.DataFrame(header.people, dtype=str)[["subject", "track"]]
                tensors = (state.pop(key).to(torch.float32, copy=True) for key in _PEOPLE)
                people = Templates(next(tensors), next(tensors), labels).verified()
            cropper, model = build(header, state, people)
        people = None if people is None else people.to(device)
        return cls(cropper.to(device), model.to(device), header.simulated, people, header.identity)


@contextmanager
def _damage_to(folder: Path, kinds: Any) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise UserError(
            f"The bundle {folder} is damaged, or from a newer release ({gist(error)}). Copy it "
            "again, or upgrade rgbd_face."
        ) from error
