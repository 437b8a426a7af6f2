"""A trained recogniser on disk: JSON and safetensors, with no pickle."""

import json
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from rgbd_face.devices import choose_device
from rgbd_face.errors import UserError
from rgbd_face.files.atomic import replacing, write_text
from rgbd_face.files.cache import fingerprint
from rgbd_face.gallery.templates import Templates
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import describe, rebuild, restore
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.structures import Faces

FORMAT_VERSION = 1
_HEADER, _WEIGHTS = "bundle.json", "weights.safetensors"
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
        header = {
            "format_version": FORMAT_VERSION,
            "preprocessing": describe(self.cropper),
            "model": describe(self.model),
            "subjects": self.model.subjects,
            "simulated": self.simulated,
            "people": None if self.people is None else self.people.labels.to_dict("list"),
            "weights_hash": fingerprint(folder / _WEIGHTS),
            "versions": {name: version(name) for name in ("rgbd_face", "torch", "kornia")},
        }
        write_text(folder / _HEADER, json.dumps(header, indent=2, ensure_ascii=False))

    @classmethod
    def load(cls, folder: str | Path, device: str | torch.device = "auto") -> Self:
        folder, device = Path(folder).expanduser(), choose_device(device)
        if not (folder / _HEADER).is_file():
            raise UserError(f"{folder} has no {_HEADER}. Name the bundle folder that train wrote.")
        try:
            header = json.loads((folder / _HEADER).read_bytes())
            if header["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{folder} is in bundle format {header['format_version']}, and this release "
                    f"reads up to {FORMAT_VERSION}. Upgrade rgbd_face."
                )
            if fingerprint(folder / _WEIGHTS) != header["weights_hash"]:
                raise ValueError(f"{_WEIGHTS} is not the file that {_HEADER} was written with")
            cropper, model = rebuild(header["preprocessing"]), rebuild(header["model"])
            state, people = load_file(folder / _WEIGHTS), None
            if header.get("people"):
                labels = pd.DataFrame(header["people"], dtype=str)[["subject", "track"]]
                features, quality = (state.pop(key).to(device, copy=True) for key in _PEOPLE)
                people = Templates(features, quality, labels)
            restore(model, state)
            model.subjects = header["subjects"]
            identity = fingerprint({key: header[key] for key in header if key != "versions"})
            parts = cropper.to(device), model.to(device).eval()
            return cls(*parts, header["simulated"], people, identity)
        except (
            OSError,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ImportError,
            SafetensorError,
        ) as error:
            raise UserError(f"The bundle {folder} is damaged ({error}). Copy it again.") from error


def trained_subjects(folder: Path) -> list[str] | None:
    """The people that the bundle in `folder` was trained on; None if it cannot be read."""
    try:
        return list(json.loads((folder / _HEADER).read_bytes())["subjects"])
    except (OSError, ValueError, TypeError, LookupError):
        return None
