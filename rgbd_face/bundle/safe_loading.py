"""Building a bundle's parts without trusting it. Each fault is raised as a ValueError."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rgbd_face.bundle.header import Header
from rgbd_face.enrolment.templates import Templates
from rgbd_face.errors import UserError
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import (
    PURE_PACKAGES,
    described_parts,
    is_trusted,
    own_classes,
    rebuild,
    restore,
)
from rgbd_face.recognition.forest import RandomForest
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.structures import Detections, Faces, Frames

_LARGEST_SETTING = 2**16
# Values that a part may hold without storing them, and the largest index that it may store.
_SPARE_VALUES = 2**26
_WHOLE_NUMBER = TypeAdapter(int)


class Untrusted(UserError):
    """A model holds parts from a module that the user has not named as trusted."""


def untrusted_modules(*descriptions: Any, trusted: Sequence[str] = ()) -> list[str]:
    """The modules that `trusted` must also name before these parts are built."""
    names = (str(part["class"]) for part in described_parts(descriptions))
    modules = {name.partition(":")[0] for name in names if ":" in name}
    return sorted({name.partition(".")[0] for name in modules if not is_trusted(name, trusted)})


def build(
    header: Header, state: dict[str, Tensor], people: Templates | None, trusted: Sequence[str]
) -> tuple[Cropper, Recognizer]:
    """On the CPU, and tried on a face, so that no fault waits for the middle of a night's work."""
    for part in described_parts([header.preprocessing, header.model]):
        if ":" not in part["class"]:
            _check_own_part(part["class"], part["settings"])
    for name, tensor in state.items():
        if not tensor.is_floating_point() and (tensor.long() > _SPARE_VALUES).any():
            raise ValueError(f"{name} holds an index over {_SPARE_VALUES}")
    with torch.no_grad():
        with _WeightsOfAtMost(_SPARE_VALUES + 4 * sum(map(Tensor.numel, state.values()))):
            cropper, model = rebuild([header.preprocessing, header.model], trusted)
        if not (isinstance(cropper, Cropper) and isinstance(model, Recognizer)):
            raise ValueError("it does not describe a cropper and a recogniser")
        restore(model, state)
        model.subjects = header.subjects
        if isinstance(model.classifier, RandomForest):
            _check_trees(model.classifier)
        _try_out(cropper, model.eval(), people)
    return cropper, model


def _check_own_part(name: str, settings: dict[str, Any]) -> None:
    if not own_classes().get(name, "").startswith(PURE_PACKAGES):
        raise ValueError(f"{name[:100]} is not a part that a bundle can hold")
    for key, value in settings.items():
        try:
            number = _WHOLE_NUMBER.validate_python(value)  # A part would read "1000000" so too.
        except ValidationError:
            continue
        if abs(number) > _LARGEST_SETTING:
            raise ValueError(f"{key} is over {_LARGEST_SETTING}")


class _WeightsOfAtMost(TorchFunctionMode):
    """Stops constructors before they allocate more values than `room`."""

    def __init__(self, room: int) -> None:
        super().__init__()
        self._room = room

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.empty, torch.full, torch.zeros, torch.ones):
            self._room -= func(*args, **kwargs | {"device": "meta"}).numel()
            if self._room < 0:
                raise ValueError("its settings describe far more weights than its file holds")
        return func(*args, **kwargs)


def _check_trees(forest: RandomForest) -> None:
    """A loop in a tree would never end, and one face does not visit every node."""
    node = torch.arange(len(forest.vote))[:, None]
    onward = (forest.branches > node) & (forest.branches < len(node))
    if len(node) and not onward.where(forest.vote[:, None] < 0, forest.branches == node).all():
        raise ValueError("a tree of its forest has a loop")


def noise_faces(cropper: Cropper, count: int, device: torch.device | str = "cpu") -> Faces:
    """The same crops of noise each time, in every modality."""
    noise = torch.rand(count, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    frames = Frames((noise * 255).byte(), 1 + noise[:, :1] / 50, 1 + noise[:, 1:2])
    found = Detections(torch.arange(count), torch.tensor([[8.0, 6.0, 24.0, 26.0]] * count))
    faces: Faces = cropper(frames.to(device), found.to(device))
    return faces


def _try_out(cropper: Cropper, model: Recognizer, people: Templates | None) -> None:
    features = model.features(noise_faces(cropper, 1))
    if features.ndim != 2 or not features.numel() or not features.isfinite().all():
        raise ValueError("its descriptor does not give a row of numbers")
    if people is not None and people.features.shape[1:] != features.shape[1:]:
        raise ValueError("its people's features are not its descriptor's")
    if model.subjects and model.classify(features).shape != (1, len(model.subjects)):
        raise ValueError("its classifier does not give a score for each subject")
