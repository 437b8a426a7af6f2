"""The `prepare` command: from recordings to groups of face crops for the user to name."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from typing import Any

import pandas as pd
import torch
from pydantic import PositiveInt
from torch import nn

from rgbd_face.bundle import BundleLike
from rgbd_face.detection.base import Detector
from rgbd_face.detection.guided import GuidedDetector
from rgbd_face.detection.yunet import YuNet
from rgbd_face.enrolment.templates import QUALITY
from rgbd_face.errors import UserError
from rgbd_face.files.atomic import replacing, write_text
from rgbd_face.files.boxes import BOX_COLUMNS, LANDMARK_COLUMNS
from rgbd_face.files.cache import fingerprint
from rgbd_face.files.images import MAX_LEVEL, write_picture
from rgbd_face.files.tables import as_csv
from rgbd_face.inference.anchors import Anchors, hash_frames, keep_hashes
from rgbd_face.inference.catalogue import Catalogue, keep_tracks
from rgbd_face.inference.describing import Describer
from rgbd_face.inference.erasure import note_results
from rgbd_face.inference.grouping import with_groups
from rgbd_face.inference.identification import Identifier, load_identifier
from rgbd_face.inference.job import Job
from rgbd_face.inference.names_file import (
    COLUMNS,
    NUMBERS,
    own_columns,
    read_names,
    set_aside_missing_names,
    typed_names,
    unused_path,
    write_names,
)
from rgbd_face.inference.naming import carry_names, with_labels
from rgbd_face.inference.pipeline import VIEWS_TO_LEARN, Pipeline
from rgbd_face.inference.prepared import CROP_COLUMNS, CROP_TABLE, PAGE, manifest_rows
from rgbd_face.inference.progress import PROGRESS, Figures, Part, read_summary
from rgbd_face.inference.released_names import anchor_released_names, is_released
from rgbd_face.inference.results import write_table
from rgbd_face.inference.worker import Work
from rgbd_face.parts import checked
from rgbd_face.recognition.embedder import Embedder, default_embedder
from rgbd_face.reporting.contact_sheet import render_contact_sheet
from rgbd_face.reporting.thumbnails import Thumbnails
from rgbd_face.sources import Recording, Source, SourceSettings, find_recordings
from rgbd_face.structures import Detections, Frames
from rgbd_face.structures.faces import MODALITIES
from rgbd_face.structures.tracks import REPORTED_COLUMNS

log = logging.getLogger(__name__)

_MANIFEST, _FACES, _CROPS = "manifest.csv", "faces.csv", "crops"
_FACES_SHOWN = 5


@checked
def prepare(
    source: str | Path | None,
    out: Path,
    *,
    detector: Detector | None = None,
    embedder: Embedder | Path | None = None,
    bundle: BundleLike | None = None,
    gallery: Path | None = None,
    trusted: Sequence[str] = (),
    labels: Path | None = None,
    crops_per_track: PositiveInt = VIEWS_TO_LEARN,
    settings: SourceSettings | None = None,
    cleanup: nn.Module | None = None,
    batch_size: PositiveInt | None = None,
    shard: str | None = None,
    workers: PositiveInt | None = None,
    overwrite: bool = False,
    device: str | torch.device = "auto",
) -> dict[str, Any]:
    """Write crops/, tracks.html, names.csv, manifest.csv and summary.json; return the summary.

    Name the groups in tracks.html or names.csv, and `enroll` takes the folder. Calling this again
    reads no recording twice, and puts the names into the manifest. A recording that fails is raised
    after the rest are done.

    Args:
        detector: by default a `GuidedDetector`.
        embedder, bundle: what groups tracks by person; by default the gallery's model, or SFace.
        gallery: suggests names.
        trusted: the modules whose classes a bundle may build.
        labels: a CSV of faces whose names are known, by recording, frame and box.
        shard: "i/n" does every n-th recording.
        workers: the most processes that share the recordings; None fills all cores or GPUs.
        overwrite: replace the results of other settings in `out`. The names are kept.
    """
    out = out.expanduser()
    known = read_names(labels.expanduser()) if labels else None
    typed_names(out)  # A mistake in it is refused now, and not after a night's work.
    pipeline = Pipeline(detector or GuidedDetector(), settings, cleanup, batch_size, device)
    is_default, warnings = not (embedder or bundle or gallery), []
    if is_default:
        # Labels name the tracks already, and a detector without weights is chosen to work offline.
        uses_weights = any(isinstance(part, YuNet) for part in pipeline.detector.modules())
        try:
            embedder = default_embedder(download=uses_weights and labels is None)
        except UserError as error:
            warnings = [] if labels else [f"Each track is a group of its own, since {error}"]
    identifier = load_identifier(gallery, bundle, embedder, trusted, device=device)

    if is_released(out):
        recordings = find_recordings(source, pipeline.settings)
        anchor_released_names(out, recordings, pipeline.settings)
        then = {row["recording"] for row in read_summary(out).get("recordings", [])}
        overwrite = overwrite or not then.isdisjoint(recording.name for recording in recordings)
    if overwrite:
        _set_aside_edited_manifest(out)
    results = (_MANIFEST, _FACES, PAGE, _CROPS)
    job = Job("prepare", source, out, pipeline, crops_per_track, results, overwrite)
    describer = identifier.describer if identifier else None
    work = _Cropping(pipeline, describer, is_default, crops_per_track, out)
    work.model = identifier.bundle.descriptor_hash if identifier else ""
    for warning in warnings:
        log.warning(f"warning: {warning}")
    with job.run(work, shard, workers) as (parts, summary):
        if gallery:
            note_results("prepare", out, gallery)
        summary |= _write_up(out, parts, known, identifier, summary["simulated"])
        summary["warnings"] += warnings
    return summary


@dataclass
class _Cropping(Work):
    """is_optional: nobody asked for the describer, so a recording may lack what it needs."""

    pipeline: Pipeline
    describer: Describer | None
    is_optional: bool
    crops_per_track: int
    out: Path

    def read(self, recording: Recording, source: Source, folder: Path) -> Figures:
        (self.out / _CROPS).mkdir(mode=0o700, exist_ok=True)
        rows: list[dict[str, Any]] = []
        hashes: list[tuple[int, str]] = []
        thumbnails, describer = Thumbnails(_FACES_SHOWN, self.crops_per_track), self.describer
        if describer and self.is_optional and not {*describer.inputs} <= {*source.modalities}:
            describer = None

        def keep(frames: Frames, found: Detections, quality: float) -> None:
            thumbnails.add(frames, found, quality)
            row = _save_crop(frames, found, self.out, Path(_CROPS, recording.name))
            rows.append(row | {QUALITY: quality})

        tracks = self.pipeline.run(
            source,
            describer,
            self.crops_per_track,
            keep=keep,
            on_frames=lambda frames: hashes.extend(hash_frames(frames)),
            live=recording.live,
        )
        keep_hashes(folder, hashes)
        crops = pd.DataFrame(rows, columns=CROP_COLUMNS).sort_values(["track", "frame"])
        crops["simulated"] = str(source.simulated).lower()
        crops.to_csv(folder / CROP_TABLE, index=False, float_format="%.3f")
        return keep_tracks(folder, tracks, source, thumbnails.jpegs()) | {"crops": len(crops)}

    def discard(self, name: str) -> None:
        for track in (self.out / _CROPS / name).glob("track[0-9]*"):
            rmtree(track)


def _save_crop(frames: Frames, found: Detections, out: Path, folder: Path) -> dict[str, Any]:
    """Lossless colour, depth in millimetres, and infrared. Returns their row of the manifest."""
    assert found.track is not None
    assert frames.index is not None
    row: dict[str, Any] = {"track": int(found.track), "frame": int(frames.index)}
    for name in (name for name in MODALITIES if getattr(frames, name) is not None):
        image = getattr(frames, name)[0]
        if name != "rgb":
            # Infrared has no unit, and only its level relative to the face's is used.
            gain = 1000 if name == "depth" else MAX_LEVEL / image.max().clamp(min=1e-6)
            image = (image * gain).round().clamp(max=MAX_LEVEL).to(torch.uint16)
        path = folder / f"track{row['track']}" / f"{row['frame']:06d}-{name}.png"
        with replacing(out / path) as scratch:
            write_picture(scratch, image)
        row[name] = path.as_posix()
    points = [] if found.landmarks is None else found.landmarks.flatten().tolist()
    numbers = [*found.boxes[0].tolist(), *points]
    return row | dict(zip([*BOX_COLUMNS, *LANDMARK_COLUMNS], numbers, strict=False))


def _write_up(
    out: Path,
    parts: list[Part],
    labels: pd.DataFrame | None,
    identifier: Identifier | None,
    simulated: bool,
) -> Figures:
    catalogue, typed = Catalogue.of(parts), typed_names(out)
    anchors = Anchors(catalogue)
    names, lost = carry_names(catalogue, anchors, typed)
    if labels is not None:
        names = with_labels(names, anchors, labels, out)
    names = with_groups(names, catalogue, identifier)
    everything = pd.concat([names, lost.set_axis(-1 - lost.index)])
    set_aside_missing_names(out, typed)
    write_names(out, everything)
    write_table(out / _FACES, catalogue.faces[["recording", *REPORTED_COLUMNS]])

    named = names[names["subject"] != ""]
    _write_manifest(out, manifest_rows(out, named if len(named) else names))
    sheet, strips = everything[[*COLUMNS, *own_columns(names)]], catalogue.thumbnails(names.index)
    page = render_contact_sheet(
        sheet, NUMBERS, catalogue.tracks, strips, catalogue.together, simulated
    )
    write_text(out / PAGE, page)
    groups = names.loc[names["group"] != "", "group"].nunique()
    log.info(
        f"{len(names)} tracks are in {groups} groups. {len(named)} tracks are named, as "
        f"{named['subject'].nunique()} people."
    )
    if named["group"].nunique() < groups:
        log.info(f"Name the groups in {out / PAGE}, save names.csv, and run enroll source={out}.")
    return {"tracks_with_crops": len(names), "groups": groups, "named_tracks": len(named)}


def _write_manifest(out: Path, rows: pd.DataFrame) -> None:
    content = as_csv(rows, [column for column in rows if column not in CROP_COLUMNS])
    _set_aside_edited_manifest(out)
    (out / PROGRESS / f"manifest-{fingerprint(content)}").touch()
    write_text(out / _MANIFEST, content)


def _set_aside_edited_manifest(out: Path) -> None:
    path = out / _MANIFEST
    if not (path.exists() and (out / PROGRESS).is_dir()):
        return
    content = path.read_text(encoding="utf-8", errors="replace")
    if not (out / PROGRESS / f"manifest-{fingerprint(content)}").exists():
        kept = path.rename(unused_path(out, "manifest-edited"))
        log.warning(f"warning: {path} was edited, so it is kept as {kept.name}.")
