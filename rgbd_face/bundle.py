"""A trained recogniser on disk: JSON and safetensors, with no pickle."""

import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from rgbd_face.devices import choose_device
from rgbd_face.errors import UserError
from rgbd_face.files.atomic import replacing, write_text
from rgbd_face.files.cache import fingerprint
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import describe, rebuild, restore
from rgbd_face.recognition.recognizer import Recognizer

FORMAT_VERSION = 1
_HEADER, _WEIGHTS = "bundle.json", "weights.safetensors"


@dataclass(frozen=True)
class Bundle:
    """`model(cropper(frames, detections))` scores each face against `model.subjects`.

    simulated: whether the people that it was trained on were.
    """

    cropper: Cropper
    model: Recognizer
    simulated: bool

    def save(self, folder: Path) -> None:
        state = {name: value.cpu().contiguous() for name, value in self.model.state_dict().items()}
        with replacing(folder / _WEIGHTS) as scratch:
            save_file(state, scratch)
        header = {
            "format_version": FORMAT_VERSION,
            "preprocessing": describe(self.cropper),
            "model": describe(self.model),
            "subjects": self.model.subjects,
            "simulated": self.simulated,
            "weights_hash": fingerprint(folder / _WEIGHTS),
            "versions": {name: version(name) for name in ("rgbd_face", "torch", "kornia")},
        }
        write_text(folder / _HEADER, json.dumps(header, indent=2, ensure_ascii=False))

    @classmethod
    def load(cls, folder: str | Path, device: str | torch.device = "auto") -> Self:
        folder, device = Path(folder), choose_device(device)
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
            restore(model, load_file(folder / _WEIGHTS))
            model.subjects = header["subjects"]
            return cls(cropper.to(device), model.to(device).eval(), header["simulated"])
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
