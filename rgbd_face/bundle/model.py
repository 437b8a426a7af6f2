"""Saving and loading a recogniser with its preprocessing."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
import xxhash
from pydantic import InstanceOf
from safetensors import safe_open
from safetensors.torch import load, save
from torch import Tensor

from rgbd_face.bundle.header import FORMAT_VERSION, HEADER, Header, parse_header, read_header
from rgbd_face.bundle.safe_loading import Untrusted, build, noise_faces, untrusted_modules
from rgbd_face.datasets.store import FaceStore
from rgbd_face.devices import choose_device
from rgbd_face.enrolment.templates import Templates
from rgbd_face.errors import UserError, gist
from rgbd_face.files.atomic import replacing, write_json
from rgbd_face.files.cache import fingerprint
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import describe
from rgbd_face.recognition.recognizer import FACES_PER_PASS, Recognizer
from rgbd_face.structures import Faces

_WEIGHTS = "weights.safetensors"
_PEOPLE = ("people.features", "people.quality")
_FACES_PER_PERSON, _MOST_TEMPLATES = 32, 100_000
_MOST_BYTES = 2**33
# Two descriptors are one if their features differ by at most this share of the faces' spread.
_FACES_TO_COMPARE, _ROUNDING = 4, 0.01


@dataclass(frozen=True)
class Bundle:
    """`model(cropper(frames, detections))` scores each face against `model.subjects`.

    simulated: whether the people that it was trained on were.
    people: features of those people, by which `predict` can name them and no one else.
    folder: where it was loaded from.
    format_1_hash: how galleries of format 1 know it, if it was first written in that format.
    """

    cropper: Cropper
    model: Recognizer
    simulated: bool
    people: Templates | None = None
    folder: Path | None = None
    format_1_hash: str | None = None

    def with_people(self, faces: Faces | FaceStore, rows: Tensor | None = None) -> Self:
        """This bundle with the features of some of each person's `faces`, or of those at `rows`."""
        assert faces.labels is not None
        labels = faces.labels.reset_index(drop=True)
        people = labels.loc[slice(None) if rows is None else rows.numpy()].groupby("subject")
        each = np.clip(_MOST_TEMPLATES // max(people.ngroups, 1), 1, _FACES_PER_PERSON)
        step = np.ceil(people["subject"].transform("size") / each)
        kept = torch.tensor(step.index[people.cumcount() % step == 0].to_numpy())
        features = [self.model.features(faces[part]) for part in kept.split(FACES_PER_PASS)]
        return replace(self, people=Templates.of(torch.cat(features), labels.iloc[kept.numpy()]))

    @cached_property
    def descriptor_hash(self) -> str:
        """Of all that features depend on: the cropper, the descriptor and its weights."""
        descriptor = self.model.descriptor
        return fingerprint(describe([self.cropper, descriptor]), descriptor.state_dict())

    def has_features_of(self, other: "Bundle") -> bool:
        """Whether templates of one serve the other, as after a new classifier or a repeated run."""
        if fingerprint(describe(self.cropper)) != fingerprint(describe(other.cropper)):
            return False
        faces = noise_faces(self.cropper, _FACES_TO_COMPARE, self.model.device)
        own, theirs = (bundle.model.features(faces).cpu() for bundle in (self, other))
        # Against the spread and not the length, since some descriptors' features are nearly one.
        allowed = _ROUNDING * (own - own.mean(0)).norm() + 1e-6 * own.norm()
        return own.shape == theirs.shape and bool((own - theirs).norm() <= allowed)

    def pack(self) -> tuple[Header, bytes]:
        """What bundle.json and weights.safetensors hold."""
        state = self.model.state_dict()
        if self.people is not None:
            state |= zip(_PEOPLE, (self.people.features, self.people.quality), strict=True)
        # Copies, since safetensors refuses tied weights.
        weights = save({name: value.cpu().contiguous().clone() for name, value in state.items()})
        header = Header(
            format_version=FORMAT_VERSION,
            preprocessing=describe(self.cropper),
            model=describe(self.model),
            subjects=self.model.subjects,
            simulated=self.simulated,
            people=None if self.people is None else self.people.labels.to_dict("list"),
            weights_hash=_hash(weights),
            versions={name: version(name) for name in ("rgbd_face", "torch", "kornia")},
            format_1_hash=self.format_1_hash,
        )
        return header, weights

    def save(self, folder: str | Path) -> None:
        folder, (header, weights) = Path(folder).expanduser(), self.pack()
        with replacing(folder / _WEIGHTS) as scratch:
            scratch.write_bytes(weights)
            write_json(folder / HEADER, header.model_dump())

    @classmethod
    def load(
        cls,
        folder: "Bundle | str | Path",
        device: str | torch.device = "auto",
        trusted: Sequence[str] = (),
    ) -> "Bundle":
        """The bundle in `folder`, on `device`. One that is loaded already is only moved.

        Args:
            trusted: the modules whose classes may be imported and built, besides the package's.
        """
        if isinstance(folder, Bundle):
            return folder.to(choose_device(device))
        folder = Path(folder).expanduser()
        with _damage_to(folder):
            header = read_header(folder)
            _require_trust(header, trusted, folder)
            weights = _read_weights(folder / _WEIGHTS)
        return replace(cls.unpack(header, weights, folder, trusted), folder=folder).to(
            choose_device(device)
        )

    @classmethod
    def unpack(
        cls, header: Header | str, weights: bytes, origin: Path, trusted: Sequence[str]
    ) -> Self:
        """The inverse of `pack`, on the CPU. The header may be JSON; `origin` is for messages."""
        with _damage_to(origin):
            header = header if isinstance(header, Header) else parse_header(header, origin)
            _require_trust(header, trusted, origin)
            if _hash(weights) != header.weights_hash:
                raise ValueError(f"{_WEIGHTS} is not the file that {HEADER} was written with")
            state, people = load(weights), None
            if header.people is not None:
                labels = pd.DataFrame(header.people, dtype=str)[["subject", "track"]]
                tensors = (state.pop(key).to(torch.float32, copy=True) for key in _PEOPLE)
                people = Templates(next(tensors), next(tensors), labels).verified()
            cropper, model = build(header, state, people, trusted)
        return cls(cropper, model, header.simulated, people, format_1_hash=header.format_1_hash)

    def to(self, device: torch.device) -> Self:
        """In evaluation mode on `device`; a copy, if it was anywhere else."""
        cropper, model = self.cropper, self.model
        if model.device != torch.empty(0, device=device).device:
            cropper, model = copy.deepcopy((cropper, model))
        people = None if self.people is None else self.people.to(device)
        return replace(
            self, cropper=cropper.to(device), model=model.to(device).eval(), people=people
        )


# For an argument that takes a bundle or its folder.
BundleLike = InstanceOf[Bundle] | Path


def _hash(weights: bytes) -> str:
    return fingerprint(xxhash.xxh3_128_hexdigest(weights))


def _read_weights(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError(f"it has no {_WEIGHTS}")
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{_WEIGHTS} is over {_MOST_BYTES >> 30} GB")
    with safe_open(path, "pt"):  # A file that is not what its first bytes say is never read.
        return path.read_bytes()


def _require_trust(header: Header, trusted: Sequence[str], origin: Path) -> None:
    if modules := untrusted_modules(header.preprocessing, header.model, trusted=trusted):
        raise Untrusted(
            f"{origin} holds parts from the module {' and '.join(modules)[:100]}, and loading them "
            f"runs its code. If you trust it, add trusted=[{','.join([*trusted, *modules])[:100]}]."
        )


@contextmanager
def _damage_to(origin: Path) -> Iterator[None]:
    """Parts and torch raise many types on settings and weights that do not go together."""
    try:
        yield
    except UserError as error:
        raise error if str(origin) in str(error) else UserError(f"{origin}: {error}") from None
    except Exception as error:
        raise UserError(
            f"The model in {origin} is damaged, or from a newer release ({gist(error)}). Copy it "
            "again, or upgrade rgbd_face."
        ) from error
