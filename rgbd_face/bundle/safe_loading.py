"""Building a bundle's parts without trusting it. Each fault is raised as a ValueError."""

from collections.abc import Iterator
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from rgbd_face.bundle.budget import Budget
from rgbd_face.bundle.header import Header
from rgbd_face.gallery.templates import Templates
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import rebuild, restore
from rgbd_face.recognition.forest import RandomForest
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.structures import Detections, Frames

# No part in these opens a file or a connection, as a detector does for its weights.
_PACKAGES = ("rgbd_face.recognition.", "rgbd_face.ops.")
NOT_OURS = (
    "{} is not one of rgbd_face's own parts, and a bundle builds no others, so that it can run "
    "nobody's code. For enroll, predict and export, train with the package's parts."
)
# A setting can also size a Python list or loop, which `Budget` does not see.
_LARGEST_SETTING = 2**16


def _parts(description: Any) -> Iterator[dict[str, Any]]:
    if isinstance(description, dict) and "class" in description:
        yield description
        for setting in description["settings"].values():
            yield from _parts(setting)


def foreign_classes(*descriptions: Any) -> list[str]:
    """Those among the described parts that a bundle will not build."""
    names = [str(part["class"]) for whole in descriptions for part in _parts(whole)]
    return [name for name in names if not name.startswith(_PACKAGES)]


def build(
    header: Header, state: dict[str, Tensor], people: Templates | None
) -> tuple[Cropper, Recognizer]:
    """On the CPU, and tried on a face, so that no fault waits for the middle of a night's work."""
    for part in (*_parts(header.preprocessing), *_parts(header.model)):
        for name, value in part["settings"].items():
            if _is_too_large(value):
                raise ValueError(f"{name} is over {_LARGEST_SETTING}")
    with torch.no_grad(), Budget(sum(tensor.numel() for tensor in state.values())):
        cropper, model = rebuild(header.preprocessing), rebuild(header.model)
        if not (isinstance(cropper, Cropper) and isinstance(model, Recognizer)):
            raise ValueError("it does not describe a cropper and a recogniser")
        restore(model, state)
        model.subjects = header.subjects
        if isinstance(model.classifier, RandomForest):
            _check_trees(model.classifier)
        _try_out(cropper, model.eval(), people)
    return cropper, model


def _is_too_large(value: Any) -> bool:
    """Whether a part would read it as a whole number over the limit, as it would "1000000"."""
    try:
        return abs(TypeAdapter(int).validate_python(value)) > _LARGEST_SETTING
    except ValidationError:
        return False


def _check_trees(forest: RandomForest) -> None:
    """A loop in a tree would never end, and one face does not visit every node."""
    node = torch.arange(len(forest.vote))[:, None]
    onward = (forest.branches > node) & (forest.branches < len(node))
    if len(node) and not onward.where(forest.vote[:, None] < 0, forest.branches == node).all():
        raise ValueError("a tree of its forest has a loop")


def _try_out(cropper: Cropper, model: Recognizer, people: Templates | None) -> None:
    noise = torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    frames = Frames((noise * 255).byte(), 1 + noise[:, :1] / 50, 1 + noise[:, 1:2])
    face = Detections(torch.tensor([0]), torch.tensor([[8.0, 6.0, 24.0, 26.0]]))
    features = model.features(cropper(frames, face))
    if features.ndim != 2 or not features.numel() or not features.isfinite().all():
        raise ValueError("its descriptor does not give a row of numbers")
    if people is not None and people.features.shape[1:] != features.shape[1:]:
        raise ValueError("its people's features are not its descriptor's")
    if model.subjects and model.classify(features).shape != (1, len(model.subjects)):
        raise ValueError("its classifier does not give a score for each subject")
