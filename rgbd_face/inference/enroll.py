"""The `enroll` command: adding people to a gallery, with no training."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import nn

from rgbd_face.bundle import Bundle
from rgbd_face.datasets.manifest import Manifest
from rgbd_face.detection.base import Detector
from rgbd_face.errors import UserError
from rgbd_face.files.cache import fingerprint
from rgbd_face.files.tables import tidy_name
from rgbd_face.gallery.calibration import FALSE_ALARM, calibrate
from rgbd_face.gallery.store import open_gallery
from rgbd_face.gallery.templates import QUALITY, Templates
from rgbd_face.inference.identification import TOO_FEW, FalseAlarm, people_in, views_for
from rgbd_face.inference.pipeline import VIEWS_TO_LEARN, Pipeline
from rgbd_face.inference.windows import Window, crop_windows
from rgbd_face.parts import checked
from rgbd_face.sources import Recording, SourceSettings, find_recordings
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import simulated_rows

log = logging.getLogger(__name__)

# A track with less than this share of the good faces of the longest is a passing mistake.
_FLEETING = 0.1


@checked
def enroll(
    source: str | Path | None,
    *,
    bundle: Path,
    gallery: Path,
    subject: str | None = None,
    session: str | None = None,
    track: NonNegativeInt | None = None,
    strangers: bool = False,
    false_alarm: FalseAlarm | None = None,
    detector: Detector | None = None,
    settings: SourceSettings | None = None,
    cleanup: nn.Module | None = None,
    batch_size: PositiveInt | None = None,
    device: str | torch.device = "auto",
) -> dict[str, Any]:
    """Add a manifest's people, or `subject` from recordings, and set the threshold anew.

    The gallery is created if need be. It gets all of `source` or, on any error, none of it.

    Args:
        subject: who the recordings show; of a manifest, the only person to take.
        session: of a manifest, the only session to take.
        track: which track of a recording is `subject`, as `prepare` and `predict` number them.
        strangers: these people are never named, and only help to set the threshold.
        false_alarm: the share of strangers' tracks that may get a name; by default the gallery's.
    """
    loaded, gallery = Bundle.load(bundle, device), gallery.expanduser()
    subject = None if subject is None else tidy_name(subject)
    if gallery.exists():
        with open_gallery(gallery, "create") as file:
            file.require_bundle(loaded.identity)
    if is_manifest(source):
        scale = (settings and settings.depth_scale) or 1000
        sets = [_from_manifest(Manifest(str(source), scale), loaded, subject, session)]
    else:
        recordings = find_recordings(source)
        if not subject or detector is None:
            key = "detector=" if subject else "subject=NAME"
            raise UserError(f"source={source} is recordings, and not a manifest. Add {key}.")
        if track is not None and len(recordings) > 1:
            raise UserError(f"track={track} needs one recording, and {source} holds several.")
        pipeline = Pipeline(detector, settings, cleanup, batch_size, device)
        sets = _from_recordings(recordings, pipeline, loaded, subject, track)
    labels = pd.concat([faces.labels for faces in sets])
    flags = simulated_rows(labels)
    templates = Templates.cat([_describe(faces, loaded) for faces in sets])

    with open_gallery(gallery, "create") as file:
        file.require_bundle(loaded.identity)
        simulated = bool(flags.any())
        occupied = file.subjects(strangers=False) or file.subjects(strangers=True)
        if flags.nunique() > 1 or (occupied and file.settings["simulated"] != simulated):
            raise UserError(
                f"{source} would put simulated and real people together in {gallery}, and a "
                "threshold for one is wrong for the other. Give each its own gallery=."
            )
        rate = false_alarm or file.settings.get("false_alarm", FALSE_ALARM)
        file.set(bundle=loaded.identity, bundle_path=str(bundle.expanduser().resolve()))
        file.set(simulated=simulated, false_alarm=rate)
        place = Path(str(source)).expanduser()
        file.add(templates, str(place.resolve() if place.exists() else source), strangers)
        known = people_in(file, loaded)
        assert known is not None
        threshold = calibrate(*known, rate, loaded.model.descriptor.needs_whitening)
        file.set(threshold=threshold)
    people, others = (len(group.subjects) for group in known)
    log.info(f"Added {len(templates)} faces of {len(templates.subjects)} people to {gallery}.")
    if threshold is None:
        log.warning(f"warning: {TOO_FEW}")
    else:
        log.info(
            f"{people} people can be named. For {rate:.1%} false alarms the threshold is "
            f"{threshold:.3f}, set on {people + others}{' simulated' * simulated} people."
        )
    summary = {"added": templates.subjects, "faces": len(templates), "subjects": known[0].subjects}
    return summary | {"threshold": threshold, "false_alarm": rate, "simulated": simulated}


def is_manifest(source: str | Path | None) -> bool:
    return str(source).lower().endswith((".csv", ".tsv", ".txt"))


def _describe(faces: Faces, bundle: Bundle) -> Templates:
    """Each track is known by its pixels, so enrolling it twice does not store it twice."""
    assert faces.labels is not None
    order = Templates.of(torch.arange(len(faces)).float()[:, None], faces.labels)
    faces = faces[order.features[:, 0].long()]
    pixels = replace(faces, labels=None)
    rows = order.labels.groupby("track").indices
    keys = {track: fingerprint(pixels[own].tensors()) for track, own in rows.items()}
    labels = order.labels.assign(track=order.labels["track"].map(keys))
    if len(clashes := labels[labels.groupby("track")["subject"].transform("nunique") > 1]):
        assert faces.labels is not None
        raise UserError(
            f"{faces.labels['origin'][clashes.index[0]]}: the same faces are given as "
            f"{' and '.join(clashes['subject'].unique()[:2])}. Remove one of them."
        )
    features = bundle.model.features(faces)
    return Templates(features, order.quality.to(features.device), labels)


def _from_manifest(
    manifest: Manifest, bundle: Bundle, subject: str | None, session: str | None
) -> Faces:
    table = manifest.table()
    for column, value in {"subject": subject, "session": session}.items():
        if value is not None:
            present = table.get(column, pd.Series(dtype=str))
            if value not in set(present):
                choices = ", ".join(present.unique()[:10]) or "none"
                raise UserError(f"{manifest.path} has no {column} {value!r}. It has: {choices}.")
            table = table[present == value]
    # Enrolling probes would flatter every later test on them.
    role = table.get("role", pd.Series("", table.index)).str.lower()
    if chosen := next((name for name in ("gallery", "train") if (role == name).any()), None):
        log.info(f"Taking the rows whose role is {chosen}.")
        table = table[role == chosen]
    return _Rows(manifest, table.reset_index(drop=True)).load(bundle.cropper, bundle.model.device)


class _Rows(Manifest):
    """Some rows of a manifest, so that nobody else's files are read or cached."""

    def __init__(self, manifest: Manifest, rows: pd.DataFrame) -> None:
        super().__init__(manifest.path, manifest.depth_scale)
        self._rows = rows

    def table(self) -> pd.DataFrame:
        return self._rows


def _from_recordings(
    recordings: list[Recording], pipeline: Pipeline, bundle: Bundle, subject: str, track: int | None
) -> list[Faces]:
    found = []
    for recording in recordings:
        source = pipeline.open(recording)
        views: dict[int, list[Window]] = {}
        wanted = views_for(bundle, source, VIEWS_TO_LEARN)
        seen = pipeline.follow(source, wanted, views.__setitem__, recording.live)
        for warning in source.warnings:
            log.warning(f"warning: {warning}")
        if not views:
            log.warning(f"warning: {recording.location} shows no face well enough to enrol.")
            continue
        windows = views[_choose_track(recording, seen.faces, list(views), track)]
        labels = pd.DataFrame({QUALITY: [str(window.quality) for window in windows]}).assign(
            subject=subject,
            recording=recording.name,
            origin=str(recording.location),
            simulated=str(source.simulated),
        )
        found.append(replace(crop_windows(windows, bundle.cropper), labels=labels))
    if not found:
        raise UserError(f"No face of {subject} was found. Try another detector=, or recording.")
    return found


def _choose_track(
    recording: Recording, faces: pd.DataFrame, usable: list[int], asked: int | None
) -> int:
    """The one that was asked for, or else the longest, if its person was alone."""
    good = faces[faces["track"].isin(usable) & (faces["quality"] > 0)]
    lengths = good.groupby("track").size()
    if asked in usable:
        return int(asked)
    longest, real = lengths.idxmax(), lengths.index[lengths >= _FLEETING * lengths.max()]
    during = faces["frame"].isin(faces["frame"][faces["track"] == longest])
    if asked is None and faces["track"][during & faces["track"].isin(real)].nunique() == 1:
        if len(real) > 1:
            log.info(f"{recording.name}: of {len(real)} tracks, only the longest is enrolled.")
        return int(longest)
    problem = "shows several people" if asked is None else f"has no usable track {asked}"
    first = good[good["track"].isin(real)].groupby("track").first()
    places = (
        f"track={number} (x={np.mean([face['x1'], face['x2']]):.0f} in frame {face['frame']:.0f})"
        for number, face in first.iterrows()
    )
    raise UserError(
        f"{recording.location} {problem}. Choose {' or '.join(places)}; or name them with prepare."
    )
