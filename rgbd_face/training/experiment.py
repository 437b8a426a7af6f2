"""The `train` command: load, split, fit, score and report."""

import copy
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, SkipValidation

from rgbd_face.bundle import Bundle
from rgbd_face.datasets.face_set import FaceSet
from rgbd_face.datasets.protocols import Auto, SplitRule
from rgbd_face.devices import choose_device, deterministic
from rgbd_face.errors import UserError
from rgbd_face.files.atomic import replacing, write_text
from rgbd_face.files.cache import fingerprint
from rgbd_face.metrics.scores import Scores
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import checked, describe
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.reporting.console import summary_lines
from rgbd_face.reporting.run_report import render_report
from rgbd_face.simulation.dataset import SimulatedFaces
from rgbd_face.structures import Faces, Split
from rgbd_face.training.examples import Examples
from rgbd_face.training.fitting import Fitting
from rgbd_face.training.run_folder import claim
from rgbd_face.training.schedule import Schedule
from rgbd_face.training.tracker import Tracker

log = logging.getLogger(__name__)


@checked
def train(
    *,
    data: SkipValidation[FaceSet],
    model: Recognizer,
    out: Path,
    protocol: SplitRule | None = None,
    beside: SplitRule | None = None,
    cropper: Cropper | None = None,
    augmenter: Augmenter | None = None,
    schedule: Schedule | None = None,
    pretraining: SkipValidation[FaceSet | None] = None,
    breakdown: Sequence[str] = (),
    shuffle_labels: bool = False,
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0,
    device: str | torch.device = "auto",
    overwrite: bool = False,
    tracker: Tracker | None = None,
) -> dict[str, Any]:
    """Fit a copy of `model`, score the probes, write the results to `out` and return the metrics.

    Args:
        protocol: the split that gives the headline figures and the bundle.
        beside: a second split, fitted afresh and reported next to the first.
        pretraining: faces for the pretrain phase; by default simulated ones.
        breakdown: label columns to report each value of separately.
        shuffle_labels: deal the gallery's names out at random, which should score at chance.
        overwrite: replace another run in `out`. The same run there is resumed.
    """
    device = choose_device(device)
    cropper, augmenter = cropper or Cropper(), augmenter or Augmenter()
    schedule, tracker = schedule or Schedule(), tracker or Tracker()
    pretraining = pretraining or SimulatedFaces("eurecom")

    faces = data.load(cropper, device)
    labels = faces.labels
    assert labels is not None
    if absent := [column for column in breakdown if column not in labels]:
        raise UserError(f"breakdown names the column '{absent[0]}', which the data does not have.")
    simulated = "simulated" in labels and bool((labels["simulated"].str.lower() == "true").any())
    model = _adapted(model, faces, schedule)
    rules = [protocol or Auto()]
    if beside and schedule.has_seen_the_data(list(model.phases)):
        log.info("The second split is left out: the checkpoint may have learnt from its probes.")
    elif beside and type(beside) is not type(rules[0]):
        rules.append(beside)
    splits = [rule.split(labels, seed) for rule in rules]
    _check_modalities(model, faces, splits)
    pretrained_on = schedule.pretraining_used(list(model.phases), pretraining.name)
    log.info(f"Data: {data.name}, {len(faces)} faces of {labels['subject'].nunique()} people.")
    if pretrained_on:
        log.info(f"Pretraining: {pretrained_on}.")

    identity = fingerprint(
        [version("rgbd_face"), seed, shuffle_labels, asdict(schedule)],
        [describe(part) for part in (model, cropper, augmenter)],
        [faces.tensors(), labels["subject"].tolist(), [vars(split) for split in splits]],
        pretraining.load(cropper, device).tensors() if pretrained_on == pretraining.name else None,
    )
    with claim(out, identity, overwrite), deterministic(device):
        log.info(f"If this run is cut short, add out={out} to its command to resume it.")
        tracker.start(simulated=simulated)
        fittings: list[Fitting] = []
        results = []
        for split in splits:
            fitting = Fitting(
                copy.deepcopy(model).to(device),
                *(faces, split, schedule, augmenter, cropper, pretraining, seed),
                folder=out / "checkpoints",
                tracker=tracker,
                prefix=f"{split.protocol}_" if fittings else "",
                shuffle_labels=shuffle_labels,
            )
            fitting.run()
            scores = _score(fitting)
            name = f"scores_{split.protocol}.npz" if fittings else "scores.npz"
            with replacing(out / name) as scratch:
                scores.save(scratch)
            fittings.append(fitting)
            results.append(_evaluate(scores, fitting, breakdown))

        headline = fittings[0]
        metrics = {
            **results[0],
            "simulated": simulated,
            "data": data.name,
            "descriptor": type(model.descriptor).__name__,
            "classifier": type(model.classifier).__name__,
            "probe_modalities": list(model.descriptor.inputs),
            "pretraining": pretrained_on,
            "shuffled_labels": shuffle_labels,
            "seed": seed,
            "beside": results[1] if len(results) > 1 else None,
        }
        Bundle(cropper, headline.model, simulated).save(out / "bundle")
        page = render_report(metrics, headline.histories, headline.model, faces[splits[0].probe])
        write_text(out / "report.html", page)
        # Written last, so that it marks a finished run.
        write_text(out / "metrics.json", json.dumps(metrics, indent=2, ensure_ascii=False))
    tracker.result(_without_breakdown(metrics))
    log.info("\n".join([*summary_lines(metrics), f"Report: {out / 'report.html'}"]))
    return metrics


def _adapted(model: Recognizer, faces: Faces, schedule: Schedule) -> Recognizer:
    """A copy of `model`, changed where the data or the schedule leaves no choice, and saying so."""
    model = copy.deepcopy(model)
    if faces.rgb is None and faces.ir is not None and "rgb" in model.descriptor.inputs:
        log.info("The data has no colour, so infrared takes its place.")
        model.descriptor.use_infrared_for_colour()
    if "classify" in model.phases and schedule.classify.skip and not schedule.classify.checkpoint:
        log.info("The classify phase is skipped, so probes go to their nearest neighbour.")
        model.classifier = NearestNeighbour()
    return model


def _check_modalities(model: Recognizer, faces: Faces, splits: list[Split]) -> None:
    """Fail now, and not after training, on a face that could not be described."""
    rows = torch.cat([rows for split in splits for rows in (split.gallery, split.probe)]).unique()
    for modality in model.descriptor.inputs:
        lacking = rows[~faces.have(modality)[rows]]
        faces[lacking[:1]].require(modality, "this model")


def _score(fitting: Fitting) -> Scores:
    probes, model = fitting.split.probe, fitting.model
    scores = model.classify(fitting.features(Examples(probes, probes[:0], seed=0)))
    assert fitting.faces.labels is not None
    truth = fitting.faces.labels["subject"].to_numpy(dtype=str)[probes.numpy()]
    return Scores(scores.cpu().numpy(), np.array(model.subjects), truth)


def _evaluate(scores: Scores, fitting: Fitting, breakdown: Sequence[str]) -> dict[str, Any]:
    split = fitting.split
    assert fitting.faces.labels is not None
    probes = fitting.faces.labels.iloc[split.probe.numpy()]
    parts = {
        column: {
            value: scores.of_probes(rows).summary()
            for value, rows in probes.groupby(column).indices.items()
        }
        for column in breakdown
    }
    return {
        "protocol": split.protocol,
        "within_recording": split.within_recording,
        "n_gallery": len(split.gallery),
        **scores.summary(),
        "chosen": fitting.chosen,
        "breakdown": parts,
    }


def _without_breakdown(metrics: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in metrics.items() if name != "breakdown"}
    return {**kept, "beside": _without_breakdown(kept["beside"])} if kept.get("beside") else kept
