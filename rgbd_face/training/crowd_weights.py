"""Rendering the crowd and training on it. What is learnt is kept, and keyed on what made it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pydantic
import torch
from filelock import FileLock
from pydantic import Field, PositiveFloat, PositiveInt
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn
from tqdm import tqdm

from rgbd_face.errors import UserError
from rgbd_face.files.atomic import replacing
from rgbd_face.files.cache import cache_folder, fingerprint
from rgbd_face.ops.head_crops import head_cropper
from rgbd_face.parts import describe
from rgbd_face.recognition.streams import LEARNT_SIZE, FaceWindow, HeadNetworks
from rgbd_face.simulation.crowd import render_crowd
from rgbd_face.structures import Faces
from rgbd_face.training.lessons import VIEWS, VIEWS_A_DAY, Adapting, Lesson, TellingApart

log = logging.getLogger(__name__)

# Training takes minutes, so only a change to these files repeats it.
_CODE = (
    "simulation/*.py",
    "ops/cropping.py",
    "ops/degradation.py",
    "ops/head_crops.py",
    "ops/regions.py",
    "recognition/streams.py",
    "training/crowd_weights.py",
    "training/lessons.py",
)


@pydantic.dataclasses.dataclass(frozen=True, config={"extra": "forbid"})
class Course:
    """How long one network trains."""

    steps: PositiveInt
    batch_size: int = Field(ge=2)
    learning_rate: PositiveFloat = 0.003


@dataclass(frozen=True)
class Crowd:
    """The simulated people, who are rendered when first needed."""

    people: int
    seed: int
    head_model: Path | None
    photos: Path | None
    device: torch.device

    @cached_property
    def identity(self) -> str:
        package = Path(__file__).parents[1]
        code = [path for pattern in _CODE for path in sorted(package.glob(pattern))]
        portraits = sorted(self.photos.iterdir()) if self.photos else []
        files = [(path.name, path) for path in portraits if path.is_file()]
        return fingerprint(self.people, self.seed, self.head_model, files, code)

    @cached_property
    def faces(self) -> Faces:
        """`VIEWS` crops of each person, on the host, with maps in half precision to save memory."""
        count, size = self.people * VIEWS, (LEARNT_SIZE, LEARNT_SIZE)
        depth, ir = torch.empty(2, count, 1, *size, dtype=torch.float16)
        faces = Faces(torch.empty(count, 3, *size, dtype=torch.uint8), depth, ir)
        cropper = head_cropper(size=LEARNT_SIZE)
        people = render_crowd(
            self.people, VIEWS_A_DAY, self.seed, self.head_model, self.photos, self.device
        )
        progress = tqdm(people, "rendering people", self.people, leave=False, mininterval=2)
        for person, (frames, found) in enumerate(progress):
            for name, crops in cropper(frames, found).tensors().items():
                getattr(faces, name)[person * VIEWS : (person + 1) * VIEWS] = crops
        return faces

    def teach_heads(self, networks: HeadNetworks, course: Course) -> None:
        def lesson() -> Lesson:
            for layer in networks.modules():
                if isinstance(layer, nn.Conv2d | nn.Linear | nn.BatchNorm1d | nn.BatchNorm2d):
                    layer.reset_parameters()
            return TellingApart(self.faces, networks, course.learning_rate)

        self._teach("heads", networks, describe(networks), course, lesson)

    def adapt(self, window: FaceWindow, course: Course) -> None:
        start = describe(window), window.state_dict()
        self._teach(
            "adapting",
            window,
            start,
            course,
            lambda: Adapting(self.faces, window, course.learning_rate),
        )

    def _teach(
        self,
        name: str,
        network: nn.Module,
        start: Any,
        course: Course,
        lesson: Callable[[], Lesson],
    ) -> None:
        key = fingerprint(self.identity, start, vars(course))
        path = cache_folder() / "learnt" / f"{name}-{key}.safetensors"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # A sweep's jobs wait for the first to train.
            try:
                network.load_state_dict(load_file(path))
                return
            except (FileNotFoundError, SafetensorError):
                log.info(f"Training once, which takes minutes on a CPU. It is kept as {path}.")
            torch.manual_seed(self.seed)
            lesson().run(course.steps, course.batch_size, self.seed, self.device)
            state = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
            if not all(value.isfinite().all() for value in state.values()):
                raise UserError(f"Training diverged. Lower descriptor.{name}.learning_rate.")
            with replacing(path) as scratch:
                save_file(state, scratch)
