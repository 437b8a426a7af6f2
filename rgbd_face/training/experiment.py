"""The `train` command: load, split, fit, score and report."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeInt, PositiveInt, SkipValidation

from rgbd_face.bundle import Bundle
from rgbd_face.bundle.safe_loading import NOT_OURS, foreign_classes
from rgbd_face.datasets.face_set import FaceSet
from rgbd_face.datasets.protocols import Auto, SplitRule
from rgbd_face.datasets.validation import Part
from rgbd_face.devices import choose_device, deterministic
from rgbd_face.errors import UserError
from rgbd_face.files.atomic import replacing, write_json, write_text
from rgbd_face.files.cache import fingerprint
from rgbd_face.files.out_folder import claim
from rgbd_face.files.tables import as_csv
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import checked, describe
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.reporting.console import summary_lines
from rgbd_face.reporting.run_report import render_report
from rgbd_face.simulation.dataset import SimulatedFaces
from rgbd_face.structures import Faces, Split
from rgbd_face.structures.faces import simulated_rows
from rgbd_face.training.evaluation import (
    data_hash,
    evaluate,
    figure_names,
    score_probes,
    split_hash,
    split_table,
)
from rgbd_face.training.fitting import Fitting
from rgbd_face.training.schedule import Schedule
from rgbd_face.training.tracker import Tracker

log = logging.getLogger(__name__)

# `outside` is the user's, but its scores belong to this run's probes.
_RESULTS = (
    "metrics.json",
    "split.csv",
    "report.html",
    "config.yaml",
    "bundle",
    "checkpoints",
    "outside",
)


@checked
def train(
    *,
    data: SkipValidation[FaceSet],
    model: Recognizer,
    out: Path,
    protocol: SplitRule | None = None,
    beside: SplitRule | None = None,
    part: Part | None = None,
    fold: NonNegativeInt | None = None,
    cropper: Cropper | None = None,
    augmenter: Augmenter | None = None,
    schedule: Schedule | None = None,
    pretraining: SkipValidation[FaceSet | None] = None,
    breakdown: Sequence[str] = (),
    shuffle_labels: bool = False,
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0,
    device: str | torch.device = "auto",
    processes: PositiveInt = 1,
    overwrite: bool = False,
    method: str | None = None,
    published: dict[str, Any] | None = None,
    objective: str = "rank1",
    config: str | None = None,
    tracker: Tracker | None = None,
) -> dict[str, Any]:
    """Fit a copy of `model`, score the probes, write the results to `out` and return the metrics.

    Args:
        protocol: the split that gives the headline figures and the bundle.
        beside: a second split, fitted afresh and reported next to the first.
        part: the test probes, or the validation probes on which settings may be chosen.
        fold: seeds the split; by default `seed`, which seeds everything else.
        pretraining: faces for the pretrain phase; by default simulated ones.
        breakdown: label columns to report each value of separately.
        shuffle_labels: deal the gallery's names out at random, which should score at chance.
        processes: how many GPUs, or CPU processes, share each phase's batches.
        method: the name of this run's row in tables.
        published: a paper's `percent` for some `metric`, with its `source`, to show beside ours.
        objective: a figure that the caller needs. It is refused at once if the run cannot give it.
        config: text to keep as config.yaml.
        overwrite: replace another run in `out`. The same run there is resumed.
    """
    device = choose_device(device)
    cropper = model.descriptor.cropper(cropper or Cropper())
    augmenter = model.descriptor.augmenter(augmenter or Augmenter())
    schedule, tracker = schedule or Schedule(), tracker or Tracker()
    pretraining = pretraining or SimulatedFaces("eurecom")
    part, fold = part or Part(), seed if fold is None else fold
    if device.type == "cuda" and processes > torch.cuda.device_count():
        raise UserError(f"processes={processes} is more than this machine's GPUs.")
    if foreign := foreign_classes(describe(cropper), describe(model)):
        log.warning(f"warning: this run's bundle will not load: {NOT_OURS.format(foreign[0])}")

    faces = data.load(cropper, device)
    labels = faces.labels
    assert labels is not None
    if absent := [column for column in breakdown if column not in labels]:
        raise UserError(f"breakdown names the column '{absent[0]}', which the data does not have.")
    simulated = bool(simulated_rows(labels).any())
    rules = [(protocol or Auto()).resolved(labels)]
    model = _adapted(model, faces, schedule, rules[0])
    if beside and schedule.has_seen_the_data(list(model.phases)):
        log.info("The second split is left out: the checkpoint may have learnt from its probes.")
    elif beside and beside.resolved(labels).title != rules[0].title and part.name == "test":
        rules.append(beside.resolved(labels))
    splits = [part.split(rule, labels, fold) for rule in rules]
    _check_modalities(model, faces, splits)
    if objective not in (names := figure_names(labels, splits[0])):
        raise UserError(f"objective={objective} is not one of {', '.join(names)}.")
    pretrained_on = schedule.pretraining_used(list(model.phases), pretraining.name)
    log.info(f"Data: {data.name}, {len(faces)} faces of {labels['subject'].nunique()} people.")
    if pretrained_on:
        log.info(f"Pretraining: {pretrained_on}.")

    pairs = pretraining.load(cropper, device) if pretrained_on == pretraining.name else None
    method_hash = fingerprint(
        [shuffle_labels, asdict(schedule), *map(describe, (model, cropper, augmenter))],
        None if pairs is None else data_hash(pairs.labels),
    )
    identity = (
        [version("rgbd_face"), seed, processes, method_hash, faces.tensors()],
        [split_hash(labels, split) for split in splits],
    )
    score_files = ["scores.npz", *(f"scores_{split.protocol}.npz" for split in splits[1:])]
    inputs = [*schedule.checkpoints, *out.glob("outside/*")]
    hold = claim(out, "train", identity, [*_RESULTS, *score_files], overwrite, inputs=inputs)
    with hold, deterministic(device):
        log.info(f"If this run is cut short, add out={out} to its command to resume it.")
        tracker.start(simulated=simulated)
        fittings: list[Fitting] = []
        results = []
        for rule, split, name in zip(rules, splits, score_files, strict=True):
            fitting = Fitting(
                copy.deepcopy(model).to(device),
                *(faces, split, schedule, augmenter, pairs, seed),
                folder=out / "checkpoints",
                tracker=tracker,
                prefix=f"{split.protocol}_" if fittings else "",
                shuffle_labels=shuffle_labels,
                processes=processes,
            )
            fitting.run()
            scores = score_probes(fitting)
            with replacing(out / name) as scratch:
                scores.save(scratch)
            if not fittings:
                table = split_table(labels, split, scores)
                write_text(out / "split.csv", as_csv(table, table.columns))
            fittings.append(fitting)
            settings = {**vars(rule), "name": split.protocol, "part": vars(part)}
            results.append({**evaluate(scores, fitting, breakdown), "protocol_settings": settings})

        headline = fittings[0]
        metrics = {
            **results[0],
            "simulated": simulated,
            "data": data.name,
            "sensors": sorted(set(labels.get("sensor", []))),
            "data_hash": data_hash(labels),
            "part": part.name,
            "fold": fold,
            "method": method or " + ".join(type(p).__name__ for p in model.children()),
            "method_hash": method_hash,
            "published": published,
            "descriptor": type(model.descriptor).__name__,
            "classifier": type(model.classifier).__name__,
            "probe_modalities": [m for m in model.descriptor.reads if m in faces.modalities],
            "pretraining": pretrained_on or headline.model.descriptor.pretrained_on,
            "shuffled_labels": shuffle_labels,
            "seed": seed,
            "beside": results[1] if len(results) > 1 else None,
        }
        bundle = Bundle(cropper, headline.model, simulated).with_people(faces, splits[0].gallery)
        bundle.save(out / "bundle")
        page = render_report(metrics, headline.histories, headline.model, faces, splits[0].probe)
        write_text(out / "report.html", page)
        if config:
            write_text(out / "config.yaml", config)
        # Written last, so that it marks a finished run.
        write_json(out / "metrics.json", metrics)
    tracker.result(metrics)
    log.info("\n".join([*summary_lines(metrics), f"Report: {out / 'report.html'}"]))
    return metrics


def _adapted(model: Recognizer, faces: Faces, schedule: Schedule, rule: SplitRule) -> Recognizer:
    """A copy of `model`, changed where the data, schedule or protocol needs it, and saying so."""
    model = copy.deepcopy(model)
    if faces.rgb is None and faces.ir is not None and "rgb" in model.descriptor.inputs:
        log.info("The data has no colour, so infrared takes its place.")
        model.descriptor.use_infrared_for_colour()
    if "classify" in model.phases and schedule.classify.skip and not schedule.classify.checkpoint:
        log.info("The classify phase is skipped, so probes go to their nearest neighbour.")
        model.classifier = NearestNeighbour()
    if rule.fusion and isinstance(model.classifier, NearestNeighbour):
        # The rule is over pairs, so it applies to the gallery's frames too.
        model.classifier.fusion = rule.fusion
    return model


def _check_modalities(model: Recognizer, faces: Faces, splits: list[Split]) -> None:
    """Fail now, and not after training, on a face that could not be described."""
    rows = torch.cat([rows for split in splits for rows in (split.gallery, split.probe)]).unique()
    for modality in model.descriptor.inputs:
        lacking = rows[~faces.have(modality)[rows]]
        faces[lacking[:1]].require(modality, "this model")
