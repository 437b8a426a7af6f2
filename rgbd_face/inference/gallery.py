"""The `gallery` command: listing a gallery, renaming and merging, and changing its model."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pydantic import PositiveInt
from torch import nn

from rgbd_face.bundle import Bundle, BundleLike
from rgbd_face.detection.base import Detector
from rgbd_face.enrolment.store import Gallery, open_gallery
from rgbd_face.enrolment.templates import Templates
from rgbd_face.errors import UserError
from rgbd_face.files.tables import tidy_name
from rgbd_face.inference.enroll import assess, keep_apart_simulated
from rgbd_face.inference.enrolled_faces import FaceReader
from rgbd_face.inference.gallery_model import (
    UNTRAINED,
    BundleLost,
    chosen_model,
    default_model,
    model_of,
    must_be_fitted,
    note_bundle,
    store_model,
)
from rgbd_face.inference.identification import FalseAlarm
from rgbd_face.parts import checked
from rgbd_face.recognition.embedder import EmbedderLike
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.sources import SourceSettings

log = logging.getLogger(__name__)


@checked
def gallery(
    gallery: Path,
    *,
    rename: str | None = None,
    to: str | None = None,
    merge: str | Path | None = None,
    into: str | None = None,
    upgrade: bool = False,
    skip_missing: bool = False,
    false_alarm: FalseAlarm | None = None,
    bundle: BundleLike | None = None,
    model: Recognizer | None = None,
    embedder: EmbedderLike | None = None,
    trusted: Sequence[str] = (),
    detector: Detector | None = None,
    settings: SourceSettings | None = None,
    cleanup: nn.Module | None = None,
    batch_size: PositiveInt | None = None,
    device: str | torch.device = "auto",
) -> dict[str, Any]:
    """Make the changes asked for, all or none, and list the gallery.

    Returns `people`, a row for each; `subjects`, `same_people`, `threshold` and `model`.

    Args:
        rename, to: give a person a name that nobody has.
        merge, into: give one person's faces to another. Alone, `merge` is a gallery to add.
        upgrade: describe everyone again from their sources, with `bundle`, `model` or `embedder`;
            by default with SFace.
        skip_missing: upgrade without the faces whose sources are gone.
        false_alarm: the gallery's rate from now on.
    """
    if (rename is None) != (to is None) or (into is not None and merge is None):
        raise UserError("Give rename=OLD with to=NEW, and into=NAME with merge=NAME.")
    if model and must_be_fitted(model.descriptor):
        raise UserError(UNTRAINED)
    chosen = chosen_model(bundle, embedder, copy.deepcopy(model), trusted, device)
    changes = upgrade or any(key is not None for key in (rename, merge, false_alarm))
    with open_gallery(gallery, "change" if changes else "read") as file:
        if upgrade:
            chosen = chosen or default_model(device)
            _upgrade(
                file, FaceReader(chosen, detector, settings, cleanup, batch_size), skip_missing
            )
        try:
            chosen = model_of(file, chosen, trusted, device)
        except BundleLost as error:
            if chosen or (merge is not None and into is None):
                raise
            log.warning(f"warning: {error}")  # Names can be listed and changed without it.
        if changes and chosen and not file.settings.get("descriptor_hash"):
            store_model(file, chosen)
        if rename is not None and to is not None:
            _rename(file, tidy_name(rename), tidy_name(to))
        if merge is not None and into is not None:
            file.require(tidy_name(str(merge)))
            file.require(tidy_name(into))
            file.rename(tidy_name(str(merge)), tidy_name(into))
        elif merge is not None and chosen:
            _add_gallery(file, Path(merge).expanduser(), chosen, trusted)
        if false_alarm:
            file.set(false_alarm=false_alarm, threshold=None)
        people = _people(file)
        log.info(people.to_string(index=False) if len(people) else f"{gallery} holds nobody.")
        if chosen is None:
            return {"people": people.to_dict("records"), "subjects": file.subjects(strangers=False)}
        log.info(f"Model: {(name := type(chosen.model.descriptor).__name__)}.")
        state = assess(file, chosen, trusted)
        if changes:
            file.set(threshold=state["threshold"])
    return {"people": people.to_dict("records"), "model": name, **state}


def _rename(file: Gallery, old: str, new: str) -> None:
    file.require(old)
    if not new:
        raise UserError("to= is empty. Give the new name.")
    if new != old and new in file.subjects(strangers=False) + file.subjects(strangers=True):
        raise UserError(
            f"{file.path} has a {new!r} already. If they are one person, use merge= and into=."
        )
    file.rename(old, new)


def _add_gallery(file: Gallery, path: Path, bundle: Bundle, trusted: Sequence[str]) -> None:
    if not path.is_file() or path.samefile(file.path):
        raise UserError(f"merge={path} is not another gallery. To merge people, add into=NAME.")
    with open_gallery(path, "read") as other:
        model_of(other, bundle, trusted, bundle.model.device)
        if (templates := other.templates()) is not None:
            keep_apart_simulated(file, {bool(other.settings["simulated"])}, path)
            file.add(templates)
        file.set(learnt=any(g.settings.get("learnt") for g in (file, other)))
        for folder in other.bundles:
            file.note_bundle(folder)


def _upgrade(file: Gallery, reader: FaceReader, skip_missing: bool) -> None:
    if (stored := file.templates()) is not None:
        found, lost = reader.again(stored.labels)
        if lost and not (skip_missing and found):
            raise UserError(
                f"{len(lost)} of the sources of {file.path} cannot be read, so nothing changed "
                f"({lost[0]}). Restore them, or add skip_missing=true to go on without them."
            )
        for line in lost:
            log.warning(f"warning: left out {line}")
        strangers = file.subjects(strangers=True)
        file.remove(stored.labels["id"])
        # Their tracks were numbered apart.
        parts = [t.labels.assign(track=f"{n} " + t.labels["track"]) for n, t in enumerate(found)]
        labels = pd.concat(parts, ignore_index=True)
        labels["stranger"] = labels["subject"].isin(strangers).astype(int)
        file.add(replace(Templates.cat(found), labels=labels))
    store_model(file, reader.bundle)
    file.set(learnt=False)
    note_bundle(file, reader.bundle)


def _people(file: Gallery) -> pd.DataFrame:
    if (templates := file.templates()) is None:
        return pd.DataFrame()
    return templates.labels.groupby("subject", as_index=False).agg(
        faces=("id", "size"),
        tracks=("track", "nunique"),
        stranger=("stranger", "all"),
        sources=("origin", lambda origins: "; ".join(dict.fromkeys(origins))),
    )
