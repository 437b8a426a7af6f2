"""Fitting a recogniser to one split: its descriptor, then its classifier."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from rgbd_face.datasets.face_set import open_faces
from rgbd_face.datasets.overlap import originals
from rgbd_face.datasets.store import FaceStore
from rgbd_face.errors import UserError
from rgbd_face.files.cache import cached
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.pca import spread_rows
from rgbd_face.parts import describe
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.phase import Epoch
from rgbd_face.recognition.recognizer import FACES_PER_PASS, Recognizer, stack_rows
from rgbd_face.recognition.task import Task
from rgbd_face.structures import Faces, Split
from rgbd_face.structures.faces import real_subjects
from rgbd_face.training import datamodule
from rgbd_face.training.checkpoints import load_weights
from rgbd_face.training.datamodule import FaceExamples, FeatureExamples, PhaseData
from rgbd_face.training.examples import Examples, choose_examples, thinned
from rgbd_face.training.identity import learning_options
from rgbd_face.training.learner import Learner
from rgbd_face.training.schedule import Schedule
from rgbd_face.training.trainer import run_phase, trainer_options

log = logging.getLogger(__name__)


@dataclass
class Fitting:
    """One model being fitted in place. `histories` and `chosen` fill in as it goes.

    pretraining: the faces of a task that asks for them, if its phase runs.
    folder: where checkpoints go. A phase that does not depend on the split is shared.
    trainer: from `trainer_options`.
    prefix: starts the names of this split's checkpoints and curves.
    shuffle_labels: deal the gallery's names out at random, as a control.
    cropper: cuts the faces of a task that has data of its own.
    """

    model: Recognizer
    store: FaceStore
    split: Split
    schedule: Schedule
    augmenter: Augmenter
    pretraining: FaceStore | None
    seed: int
    folder: Path
    trainer: Mapping[str, Any] | None = None
    prefix: str = ""
    shuffle_labels: bool = False
    cropper: Cropper = field(default_factory=Cropper)
    histories: dict[str, list[Epoch]] = field(default_factory=dict)
    chosen: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        rows, most = self.split.gallery, self.schedule.most_enrolled
        # The gallery's rows that are enrolled, and for every row its person's column, or -1.
        self.enrolled = thinned(rows, _number_subjects(self.store, rows)[1][rows], most)
        self.model.subjects, self.person = _number_subjects(self.store, self.enrolled)
        if len(self.enrolled) < len(rows):
            log.info(f"Enrolling {len(self.enrolled)} of {len(rows)}: see schedule.most_enrolled.")
        if self.shuffle_labels:
            dealt = self.enrolled[torch.randperm(len(self.enrolled), generator=self._generator())]
            self.person[self.enrolled] = self.person[dealt]

    def run(self, frozen: bool = False) -> None:
        """With `frozen`, the descriptor is taken as it is."""
        descriptor, classifier = self.model.eval().descriptor, self.model.classifier
        torch.manual_seed(self.seed)
        if not frozen:
            rows = self.split.train if descriptor.has_fit else self.split.train[:0]
            faces = self.store[rows[spread_rows(len(rows), descriptor.most_fit_faces or len(rows))]]
            descriptor.fit(faces)
            for name in descriptor.phases:
                self._descriptor_phase(name, descriptor.task(name))
            torch.manual_seed(self.seed)
            descriptor.eval().finish(faces)
        for name in classifier.phases:
            self._phase(name, classifier.task(name), self._feature_examples)
        if not classifier.phases:
            self._fit_classifier()
        self.model.eval()

    def features(self, examples: Examples) -> Tensor:
        """(n, D) on the model's device. Those of a descriptor that learns nothing are cached."""
        model = self.model

        def compute() -> dict[str, Tensor]:
            stream = examples.stream(self.store, self.augmenter, model)
            return {"features": stack_rows(map(model.features, stream), len(examples.rows))}

        # A learnt descriptor is new every run, and the cache cannot tell when a user's is edited.
        if model.descriptor.phases or not type(model.descriptor).__module__.startswith(
            "rgbd_face."
        ):
            return compute()["features"]
        descriptor = (describe(model.descriptor), model.descriptor.state_dict())
        inputs = (descriptor, self.store.identity, vars(examples), describe(self.augmenter))
        stored = cached("features", inputs, compute, real_subjects(self.store.labels))
        return stored["features"].to(model.device)

    def _generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed)

    def _descriptor_phase(self, name: str, task: Task) -> None:
        if (module := task.reusable) is None:
            return self._phase(name, task, self._face_examples)

        def train() -> dict[str, Tensor]:
            # The data's seed and not the run's, since every run shares the result.
            shared._phase(name, task, shared._face_examples)
            return module.state_dict()

        shared = replace(self, seed=task.data.seed)
        settings = vars(self.schedule.phases_of(self.model)[name]), learning_options(self.trainer)
        inputs = task.data.identity(self.cropper), module.state_dict(), settings
        module.load_state_dict(cached("learnt", inputs, train, task.data.subjects))
        return None

    def _phase(
        self, name: str, task: Task, examples: Callable[[str, Task], list[datamodule.Examples]]
    ) -> None:
        model, settings = self.model, self.schedule.phases_of(self.model).get(name)
        if settings is None:  # A later phase's checkpoint holds its result.
            return
        label = name if task.is_general else f"{self.prefix}{name}"
        finished, device = self.folder / f"{label}.ckpt", model.device
        if not finished.exists():
            if settings.checkpoint:
                load_weights(model, name, settings.checkpoint)
            if settings.skip:
                return
            torch.manual_seed(self.seed)
            training, validation = examples(name, task)
            log.info(f"{label}: {len(training)} images, and {len(validation)} to validate")
            run_phase(
                Learner(model, task, settings, label, self.seed),
                PhaseData(training, validation, self.augmenter, settings, self.seed),
                self.trainer or trainer_options(None, device, 1),
                finished,
                name,
            )
        self.histories[name] = load_weights(model.to(device), name, finished)

    def _face_examples(self, name: str, task: Task) -> list[datamodule.Examples]:
        """A descriptor's training and validation faces."""
        store, rows, device = self.store, self.split.train, self.model.device
        if task.is_general:
            store = self._other_faces(name, task)
            rows = torch.arange(len(store))
        for modality in (needs := task.needs(store.modalities)):
            if not len(rows := rows[store.have(modality)[rows]]):
                raise UserError(
                    f"The {name} phase needs faces with {' and '.join(needs)}, and none has "
                    f"{modality}. Add it, or set {name}.skip=true."
                )
        if task.data == "share":
            count = max(self.schedule.finetune_least, self.schedule.finetune_share * len(store), 1)
            drawn = torch.randperm(len(rows), generator=self._generator())[: round(count)]
            rows = rows[drawn.sort().values]
        people, person = _number_subjects(store, rows)
        phase, wanted = self.schedule.phases_of(self.model)[name], self.schedule.pairs_per_person
        training, validation = choose_examples(
            rows, person[rows], 0 if phase.steps else wanted, self.schedule, self.seed
        )
        if phase.steps:  # A few batches, or validating could take longer than the steps.
            held = validation.rows
            validation = Examples(held[spread_rows(len(held), 4 * phase.batch_size)])

        def sample(most: int) -> Iterator[tuple[Faces, Tensor]]:
            for part in thinned(training.real, person[training.real], most).split(FACES_PER_PASS):
                yield store.read(part, needs).to(device), person[part].to(device)

        task.prepare(len(people), sample)
        plain = 0 if task.augment_all else len(training.real), len(validation.real)
        return [
            FaceExamples(store, needs, each.rows, person[each.rows], count)
            for each, count in zip((training, validation), plain, strict=True)
        ]

    def _other_faces(self, name: str, task: Task) -> FaceStore:
        """Those of a task that does not learn from the split. No probe may be among them."""
        store = self.pretraining
        if task.data != "pretraining":
            store = open_faces(task.data, self.cropper, self.model.device)
            probes = self.store.labels.iloc[self.split.probe.numpy()]
            if len(seen := probes[originals(probes, store.labels) >= 0]):
                raise UserError(
                    f"{seen['origin'].iloc[0]}: this probe is in {task.data.name} too, so the "
                    f"{name} phase would learn from it. Remove the probes from there."
                )
        assert store is not None
        return store

    def _feature_examples(self, name: str, task: Task) -> list[datamodule.Examples]:
        """A classifier's. They are worked out once, since the descriptor no longer changes."""
        is_started = name in self.schedule.checkpoints(self.model)
        sets = self._labelled() if is_started else self._fit_classifier()
        return [FeatureExamples(task.preprocess(f).cpu(), people.cpu()) for f, people in sets]

    def _labelled(self) -> list[Labelled]:
        """The gallery's training and validation features."""
        classifier, rows, wanted = self.model.classifier, self.enrolled, self.schedule
        count = wanted.images_per_person
        count = classifier.images_per_person if count is None else count
        sets = choose_examples(
            rows, self.person[rows], count, wanted, self.seed, classifier.validates
        )
        return [Labelled(self.features(e), self.person[e.rows].to(self.model.device)) for e in sets]

    def _fit_classifier(self) -> list[Labelled]:
        training, validation = sets = self._labelled()
        torch.manual_seed(self.seed)
        self.model.classifier.adapt_to(self.model.descriptor)
        self.chosen = self.model.classifier.fit(training, validation)
        return sets


def _number_subjects(store: FaceStore, rows: Tensor) -> tuple[list[str], Tensor]:
    """The names in `rows`, sorted, and for every row of the store its place among them, or -1."""
    subjects = store.labels["subject"]
    names = sorted(subjects.iloc[rows.numpy()].unique())
    return names, torch.from_numpy(pd.Index(names).get_indexer(subjects))
