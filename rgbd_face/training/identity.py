"""Hashes that tell one run from another, so that none is resumed or averaged with the wrong one."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from rgbd_face.datasets.store import FaceStore
from rgbd_face.files.cache import fingerprint
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import describe
from rgbd_face.recognition.embedder import Embedder
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.structures import Split
from rgbd_face.training.schedule import Schedule

# Trainer's arguments that change where and how visibly a phase runs, and not what it learns.
_NO_EFFECT = {"accelerator", "devices", "strategy", "logger", "profiler", "log_every_n_steps"}
_NO_EFFECT |= {"enable_progress_bar", "enable_model_summary"}
_LIBRARIES = ("rgbd_face", "timm", "torch", "torchvision", *sys.stdlib_module_names)


def data_hash(labels: pd.DataFrame) -> str:
    """The same for the same pictures of the same people, however they are then cropped."""
    rows = pd.util.hash_pandas_object(labels.filter(["subject", "content_hash"]), index=False)
    return fingerprint(torch.tensor(rows.to_numpy().view("int64")))


def split_hash(labels: pd.DataFrame, split: Split) -> str:
    sides = (split.train, split.gallery, split.probe)
    return fingerprint(data_hash(labels), *sides, split.fusion, split.pairs and vars(split.pairs))


def method_hash(
    model: Recognizer,
    cropper: Cropper,
    augmenter: Augmenter,
    schedule: Schedule,
    trainer: Mapping[str, Any],
    pretraining: FaceStore | None,
    shuffle_labels: bool,
) -> str:
    """Of all that decides how faces are recognised, but for the data, the split and the seed."""
    parts = list(model.modules())
    unsaved = [getattr(part, name) for part in parts for name in getattr(part, "unsaved", ())]
    # A checkpoint of a module that has been edited since is another model's.
    code = {_source(value) for value in (*map(type, parts), *unsaved)} if model.phases else set()
    return fingerprint(
        describe([model, cropper, augmenter]),
        [part.state_dict() for part in parts if isinstance(part, Embedder)],
        [_plain(unsaved), learning_options(trainer), sorted(filter(None, code))],
        [asdict(schedule), {n: asdict(phase) for n, phase in schedule.phases_of(model).items()}],
        [shuffle_labels, pretraining and data_hash(pretraining.labels)],
    )


def learning_options(trainer: Mapping[str, Any] | None) -> Any:
    """Those of the Trainer's arguments that change what is learnt, as JSON values."""
    return _plain({name: v for name, v in (trainer or {}).items() if name not in _NO_EFFECT})


def _plain(value: Any) -> Any:
    """As JSON values. An object stands for its class and its simple attributes."""
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords])
    if isinstance(value, Mapping):
        return {str(name): _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, str | int | float | None):
        return value
    if hasattr(value, "__qualname__") or not hasattr(value, "__dict__"):
        return getattr(value, "__qualname__", str(value))
    simple = {k: str(v) for k, v in vars(value).items() if isinstance(v, str | int | float | Path)}
    return [type(value).__qualname__, simple]


def _source(value: Any) -> Path | None:
    """The file of a user's own class or function."""
    module = inspect.getmodule(value.func if isinstance(value, partial) else value)
    if module is None or module.__name__.partition(".")[0] in (*_LIBRARIES, "__main__"):
        return None
    file = getattr(module, "__file__", None)
    return Path(file) if file and Path(file).is_file() else None
