"""One run of `train` or `evaluate`: load, split, fit, score and report."""

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from rgbd_face.bundle import Bundle
from rgbd_face.bundle.safe_loading import untrusted_modules
from rgbd_face.datasets.face_set import FaceSet, open_faces
from rgbd_face.datasets.overlap import refuse_pretraining_on_probes
from rgbd_face.datasets.protocols import Auto, SplitRule
from rgbd_face.datasets.store import FaceStore
from rgbd_face.datasets.validation import Part
from rgbd_face.devices import choose_device, deterministic
from rgbd_face.errors import UserError
from rgbd_face.files.atomic import replacing, write_json, write_text
from rgbd_face.files.cache import fingerprint
from rgbd_face.files.out_folder import claim, resume_hint
from rgbd_face.files.tables import as_csv
from rgbd_face.metrics.scores import Scores
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import describe
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.reporting.console import summary_lines
from rgbd_face.reporting.run_report import render_report
from rgbd_face.simulation.dataset import SimulatedFaces
from rgbd_face.structures import Split
from rgbd_face.structures.faces import simulated_rows
from rgbd_face.training.evaluation import figure_names, score_split, split_table
from rgbd_face.training.fitting import Fitting
from rgbd_face.training.identity import data_hash, method_hash, split_hash
from rgbd_face.training.schedule import Schedule
from rgbd_face.training.seen import record_seen, refuse_seen
from rgbd_face.training.trainer import trainer_options

log = logging.getLogger(__name__)

# `outside` is the user's, but its scores belong to this run's probes.
_RESULTS = ("metrics.json", "split.csv", "report.html", "config.yaml", "outside")
_TRAINED = ("bundle", "checkpoints")


@dataclass(frozen=True)
class Plan:
    """An experiment with its defaults filled in, and its data read and split."""

    device: torch.device
    model: Recognizer
    cropper: Cropper
    augmenter: Augmenter
    schedule: Schedule
    trainer: dict[str, Any]
    method_hash: str
    store: FaceStore
    rules: list[SplitRule]
    splits: list[Split]
    part: Part
    fold: int
    pretraining: FaceStore | None
    pretrained_on: str | None

    @property
    def simulated(self) -> bool:
        return bool(simulated_rows(self.store.labels).any())


@dataclass(kw_only=True)
class Experiment:
    """The fields are the arguments of `train`. `frozen` is what `evaluate` takes as it is."""

    data: FaceSet
    model: Recognizer
    out: Path
    protocol: SplitRule | None
    part: Part | None
    fold: int | None
    cropper: Cropper | None
    breakdown: Sequence[str]
    seed: int
    device: str | torch.device
    overwrite: bool
    method: str | None
    objective: str
    config: str | None
    logger: Any
    beside: SplitRule | None = None
    augmenter: Augmenter | None = None
    schedule: Schedule | None = None
    pretraining: FaceSet | None = None
    trainer: Mapping[str, Any] | None = None
    shuffle_labels: bool = False
    processes: int = 1
    published: dict[str, Any] | None = None
    frozen: Bundle | None = None

    def run(self) -> dict[str, Any]:
        plan, out = self._plan(), self.out
        splits, labels = plan.splits, plan.store.labels
        score_files = ["scores.npz", *(f"scores_{split.protocol}.npz" for split in splits[1:])]
        command, results = ("evaluate", _RESULTS) if self.frozen else ("train", _RESULTS + _TRAINED)
        identity = [version("rgbd_face"), self.seed, plan.method_hash, plan.store.identity]
        identity += [plan.trainer["devices"], *(split_hash(labels, split) for split in splits)]
        inputs = [*plan.schedule.checkpoints(plan.model).values(), *out.glob("outside/*")]
        names = [*results, *score_files]
        hold = claim(out, command, identity, names, self.overwrite, inputs=inputs)
        with hold, deterministic(plan.device):
            if plan.model.phases and not self.frozen:
                log.info(resume_hint(out))
            if self.logger:
                self.logger.log_hyperparams({"simulated": plan.simulated})
            (fitting, scores, figures), *others = [
                self._fit_and_score(plan, number, out / name)
                for number, name in enumerate(score_files)
            ]
            table = split_table(labels, fitting.split, scores)
            write_text(out / "split.csv", as_csv(table, table.columns))
            metrics = figures | self._about(plan, fitting.model)
            metrics["beside"] = others[0][2] if others else None
            if not self.frozen:
                _save_bundle(plan, fitting, out / "bundle")
            probes = fitting.split.probe
            page = render_report(metrics, fitting.histories, fitting.model, plan.store, probes)
            write_text(out / "report.html", page)
            if self.config:
                write_text(out / "config.yaml", self.config)
            # Written last, so that it marks a finished run.
            write_json(out / "metrics.json", metrics)
        log.info("\n".join([*summary_lines(metrics), f"Report: {out / 'report.html'}"]))
        return metrics

    def _plan(self) -> Plan:
        """Read and split the data, and refuse now whatever would fail after training."""
        device, descriptor = choose_device(self.device), self.model.descriptor
        cropper = self.cropper or Cropper(scale=descriptor.crop_scale)
        cropper = cropper if self.frozen else descriptor.cropper(cropper)
        augmenter, schedule = descriptor.augmenter(self.augmenter), self.schedule or Schedule()
        part, fold = self.part or Part(), self.seed if self.fold is None else self.fold
        trainer = {"logger": self.logger or None, **(self.trainer or {})}
        trainer = trainer_options(trainer, device, self.processes)

        protocol, learns = self.protocol or Auto(), descriptor.learns and not self.frozen
        only_for = None if self.beside else protocol
        store = open_faces(self.data, cropper, device, only_for, learns=learns)
        model = _adapted(self.model, store, schedule, protocol.resolved(store.labels))
        rules = self._rules(store, model, schedule)
        splits = [part.split(rule, store.labels, fold) for rule in rules]
        self._check(model, store, splits)
        people = store.labels["subject"].nunique()
        log.info(f"Data: {self.data.name}, {len(store)} faces of {people} people.")
        pretraining, pretrained_on = self._pretraining(model, schedule, cropper, device)
        if pretraining is not None:
            probes = torch.cat([split.probe for split in splits])
            refuse_pretraining_on_probes(pretraining.labels, store.labels, probes)
        recipe = method_hash(
            model, cropper, augmenter, schedule, trainer, pretraining, self.shuffle_labels
        )
        recipe = fingerprint(recipe, self.frozen.descriptor_hash) if self.frozen else recipe
        return Plan(
            *(device, model, cropper, augmenter, schedule, trainer, recipe),
            *(store, rules, splits, part, fold, pretraining, pretrained_on),
        )

    def _fit_and_score(
        self, plan: Plan, number: int, path: Path
    ) -> tuple[Fitting, Scores, dict[str, Any]]:
        """A fresh copy of the model on one of the splits. Its scores are saved as `path`."""
        split = plan.splits[number]
        fitting = Fitting(
            copy.deepcopy(plan.model).to(plan.device),
            *(plan.store, split, plan.schedule, plan.augmenter, plan.pretraining, self.seed),
            folder=self.out / "checkpoints",
            trainer=plan.trainer,
            prefix=f"{split.protocol}_" if number else "",
            shuffle_labels=self.shuffle_labels,
            cropper=plan.cropper,
        )
        fitting.run(frozen=bool(self.frozen))
        trained_on = plan.store.labels["subject"].iloc[split.train.numpy()]
        trained_on = self.frozen.model.subjects if self.frozen else trained_on
        learnt = not set(fitting.model.subjects).isdisjoint(trained_on)
        scores, figures = score_split(fitting, self.breakdown, learnt)
        with replacing(path) as scratch:
            scores.save(scratch)
        settings = {**vars(plan.rules[number]), "name": split.protocol, "part": vars(plan.part)}
        return fitting, scores, {**figures, "protocol_settings": settings}

    def _about(self, plan: Plan, model: Recognizer) -> dict[str, Any]:
        """The part of metrics.json that says what was run on what."""
        store = plan.store
        return {
            "simulated": plan.simulated,
            "data": self.data.name,
            "n_left_out": len(store.left_out),
            "sensors": sorted(set(store.labels.get("sensor", []))),
            "data_hash": data_hash(store.labels),
            "part": plan.part.name,
            "fold": plan.fold,
            "method": self.method or " + ".join(type(p).__name__ for p in model.children()),
            "method_hash": plan.method_hash,
            "published": self.published,
            "descriptor": type(model.descriptor).__name__,
            "classifier": type(model.classifier).__name__,
            "probe_modalities": [m for m in model.descriptor.reads if m in store.modalities],
            "pretraining": plan.pretrained_on or model.descriptor.pretrained_on,
            "shuffled_labels": self.shuffle_labels,
            "seed": self.seed,
        }

    def _rules(self, store: FaceStore, model: Recognizer, schedule: Schedule) -> list[SplitRule]:
        first, second = (
            (rule or Auto()).resolved(store.labels)
            for rule in (self.protocol, self.beside or self.protocol)
        )
        if second.title == first.title or (self.part and self.part.name != "test"):
            return [first]
        if any(not model.phases[n].task(n).is_general for n in schedule.checkpoints(model)):
            log.info(
                "The second split is left out: the checkpoint may have learnt from its probes."
            )
            return [first]
        return [first, second]

    def _check(self, model: Recognizer, store: FaceStore, splits: list[Split]) -> None:
        if self.frozen:
            refuse_seen(self.frozen.folder, store.labels.iloc[splits[0].probe.numpy()])
        elif model.descriptor.learns and not len(splits[0].train):
            raise UserError(
                f"protocol={splits[0].protocol} tests everyone, which leaves this model nobody to "
                "learn from. Train it on other people, and give its bundle to evaluate."
            )
        if absent := [column for column in self.breakdown if column not in store.labels]:
            raise UserError(
                f"breakdown names the column '{absent[0]}', which the data does not have."
            )
        rows = torch.cat([rows for s in splits for rows in (s.gallery, s.probe)]).unique()
        for modality in model.descriptor.inputs:
            store[rows[~store.have(modality)[rows]][:1]].require(modality, "this model")
        if self.objective not in (names := figure_names(store.labels, splits[0])):
            raise UserError(f"objective={self.objective} is not one of {', '.join(names)}.")

    def _pretraining(
        self, model: Recognizer, schedule: Schedule, cropper: Cropper, device: torch.device
    ) -> tuple[FaceStore | None, str | None]:
        """The pretraining faces if they are needed, and in words what was pretrained on."""
        phases = model.phases.items()
        name = next((n for n, part in phases if part.task(n).data == "pretraining"), None)
        if name is None or self.frozen:
            return None, None
        settings, data = schedule.phases_of(model).get(name), self.pretraining
        store, words = None, "whatever the checkpoint had"
        if settings and not settings.skip:
            data = data or SimulatedFaces("eurecom")
            store, words = open_faces(data, cropper, device), data.name
        elif settings and not settings.checkpoint:
            words = "none"
        log.info(f"Pretraining: {words}.")
        return store, words


def _save_bundle(plan: Plan, fitting: Fitting, folder: Path) -> None:
    bundle = Bundle(plan.cropper, fitting.model, plan.simulated)
    bundle.with_people(plan.store, fitting.enrolled).save(folder)
    if plan.model.descriptor.learns:
        record_seen(folder, plan.store.labels.iloc[fitting.split.train.numpy()])
    if modules := untrusted_modules(describe(plan.cropper), describe(fitting.model)):
        log.info(f"To use this bundle, add trusted=[{','.join(modules)}].")


def _adapted(
    model: Recognizer, store: FaceStore, schedule: Schedule, rule: SplitRule
) -> Recognizer:
    """A copy of `model`, changed where the data, schedule or protocol needs it, and saying so."""
    model = copy.deepcopy(model)
    if (
        "rgb" not in store.modalities
        and "ir" in store.modalities
        and "rgb" in model.descriptor.inputs
    ):
        log.info("The data has no colour, so infrared takes its place.")
        model.descriptor.use_infrared_for_colour()
    for name, phase in schedule.phases_of(model).items():
        if name in model.classifier.phases and phase.skip and not phase.checkpoint:
            log.info(f"The {name} phase is skipped, so probes go to their nearest neighbour.")
            model.classifier = NearestNeighbour()
    if rule.fusion and isinstance(model.classifier, NearestNeighbour):
        # The rule is over pairs, so it applies to the gallery's frames too.
        model.classifier.fusion = rule.fusion
    return model
