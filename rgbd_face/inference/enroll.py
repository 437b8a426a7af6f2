"""The `enroll` command: adding people to a gallery, with no training."""

import copy
import logging
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import nn

from rgbd_face.bundle import Bundle, BundleLike
from rgbd_face.detection.base import Detector
from rgbd_face.enrolment.calibration import FALSE_ALARM
from rgbd_face.enrolment.store import Gallery, open_gallery
from rgbd_face.enrolment.templates import Templates, same_faces
from rgbd_face.errors import UserError
from rgbd_face.files.tables import tidy_name
from rgbd_face.inference.enrolled_faces import FaceReader, is_unchanged, listed_faces, origin_of
from rgbd_face.inference.gallery_model import (
    chosen_model,
    default_model,
    model_of,
    must_be_fitted,
    note_bundle,
    store_model,
    watchlist_of,
)
from rgbd_face.inference.identification import TOO_FEW, FalseAlarm
from rgbd_face.inference.prepared import is_prepared
from rgbd_face.parts import checked
from rgbd_face.recognition.embedder import EmbedderLike
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.sources import SourceSettings, survey

log = logging.getLogger(__name__)


@checked
def enroll(
    source: str | Path | None,
    *,
    gallery: Path,
    bundle: BundleLike | None = None,
    model: Recognizer | None = None,
    embedder: EmbedderLike | None = None,
    trusted: Sequence[str] = (),
    subject: str | None = None,
    session: str | None = None,
    track: NonNegativeInt | None = None,
    strangers: bool = False,
    cropped: bool | None = None,
    false_alarm: FalseAlarm | None = None,
    detector: Detector | None = None,
    settings: SourceSettings | None = None,
    cleanup: nn.Module | None = None,
    batch_size: PositiveInt | None = None,
    device: str | torch.device = "auto",
) -> dict[str, Any]:
    """Add people to a gallery, and set its threshold anew.

    The gallery is created if need be. It gets all of `source` or, on any error, none of it.

    Args:
        source: a manifest, a folder per person, what `prepare` wrote, or recordings of `subject`.
        bundle, model, embedder: what describes faces; by default the gallery's, at first SFace.
        trusted: modules whose classes the bundle or gallery may build.
        subject: who the recordings show; of any other source, the only person to take.
        session: the only session to take.
        track: which track of a recording is `subject`, as `prepare` and `predict` number them.
        strangers: these people are never named, and only help to set the threshold.
        cropped: whether pictures with no box are face crops; None judges by their faces.
        false_alarm: the share of strangers' tracks that may get a name; by default the gallery's.
    """
    if source is None:
        raise UserError("source is not set. Give a folder per person, a manifest or recordings.")
    subject = None if subject is None else tidy_name(subject)
    table = listed_faces(source, subject, session)
    if table is None and not subject:
        survey(source, settings)  # It says so if there is nothing there.
        raise UserError(
            f"source={source} is not a manifest, a folder per person or a folder that prepare "
            "wrote. For recordings or pictures of one person, add subject=NAME."
        )
    chosen = chosen_model(bundle, embedder, copy.deepcopy(model), trusted, device)
    fit = model is not None and must_be_fitted(model.descriptor)
    if gallery.expanduser().exists():
        with open_gallery(gallery, "create") as file:
            if file.settings:
                chosen, fit = model_of(file, chosen, trusted, device, unfitted=fit), False
    chosen = chosen or default_model(device)
    reader = FaceReader(chosen, detector, settings, cleanup, batch_size, cropped)
    if table is not None:
        templates = reader.from_table(table, reader.depth_scale, fit)
    elif fit:
        raise UserError("This model learns from the first people enrolled. Give their pictures.")
    else:
        templates = reader.from_recordings(origin_of(source), str(subject), track)
    templates = without_repeats(templates)
    labels = templates.labels.assign(origin=origin_of(source), stranger=int(strangers))

    with open_gallery(gallery, "create") as file:
        if file.settings:  # Another process may have been first.
            model_of(file, chosen, trusted, device)
        if not file.settings.get("descriptor_hash"):
            store_model(file, chosen)
        keep_apart_simulated(file, set(labels["simulated"]), source)
        file.set(false_alarm=false_alarm or file.settings.get("false_alarm", FALSE_ALARM))
        if is_prepared(source) and not (subject or session or strangers):
            _withdraw(file, origin_of(source))
        for old, new in file.add(replace(templates, labels=labels)).items():
            log.info(f"Faces that were enrolled as {old} are now {new}.")
        note_bundle(file, chosen)
        log.info(f"Took {len(labels)} faces of {len(templates.subjects)} people for {gallery}.")
        state = assess(file, chosen, trusted)
        file.set(threshold=state["threshold"])
    return {"added": templates.subjects, "faces": len(templates), **state}


def _withdraw(gallery: Gallery, folder: str) -> None:
    """Remove the crops that `prepare`'s folder still holds, since names.csv may drop some now."""
    if (stored := gallery.templates()) is not None:
        own = stored.labels[(stored.labels["origin"] == folder) & (stored.labels["stranger"] == 0)]
        gallery.remove(own["id"][own["provenance"].map(is_unchanged).astype(bool)])


def without_repeats(templates: Templates) -> Templates:
    """Each face once. One that is given under two names is refused."""
    pairs = same_faces(templates.features, templates.features)
    first, repeat = pairs[pairs[:, 0] < pairs[:, 1]].T
    names, origins = (templates.labels[name].to_numpy() for name in ("subject", "origin"))
    for a, b in zip(first, repeat, strict=True):
        if names[a] != names[b]:
            raise UserError(
                f"{origins[b]}: the same faces are given as {names[a]} and {names[b]}. Remove one "
                "of them."
            )
    return templates[np.setdiff1d(np.arange(len(templates)), repeat)]


def keep_apart_simulated(gallery: Gallery, kinds: set[bool], source: object) -> None:
    """Record whether the gallery's people are simulated. `kinds` says it of those to be added."""
    if gallery.subjects(strangers=False) or gallery.subjects(strangers=True):
        kinds = kinds | {bool(gallery.settings["simulated"])}
    if len(kinds) > 1:
        raise UserError(
            f"{source} would put simulated and real people together in {gallery.path}, and a "
            "threshold for one is wrong for the other. Give each its own gallery=."
        )
    gallery.set(simulated=any(kinds))


def assess(gallery: Gallery, bundle: Bundle, trusted: Sequence[str]) -> dict[str, Any]:
    """Find the gallery's threshold and the people under two names, say so, and return them."""
    watchlist, settings = watchlist_of(gallery, bundle, trusted), gallery.settings
    subjects, rate = gallery.subjects(strangers=False), settings["false_alarm"]
    threshold = watchlist.threshold if watchlist else None
    if threshold is not None:
        log.info(
            f"{len(subjects)}{' simulated' * settings['simulated']} people can be named. For "
            f"{rate:.1%} false alarms the threshold is {threshold:.3f}."
        )
    elif watchlist:
        log.warning(f"warning: {TOO_FEW}")
    pairs = watchlist.same_people() if watchlist else []
    same = [list(pair) for pair in pairs if set(pair) <= set(subjects)]
    for first, second in same[:10]:
        keys = shlex.join([f"gallery={gallery.path}", f"merge={second}", f"into={first}"])
        log.warning(
            f"warning: {first} and {second} look like one person. If they are, run "
            f"`rgbd-face gallery {keys}`."
        )
    return {
        "subjects": subjects,
        "same_people": same,
        "threshold": threshold,
        "false_alarm": rate,
        "simulated": bool(settings["simulated"]),
    }
