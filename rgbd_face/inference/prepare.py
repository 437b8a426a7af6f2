"""The `prepare` command: from recordings to named face crops that `train` and `enroll` read."""

import logging
from functools import partial
from itertools import count
from pathlib import Path
from shutil import rmtree
from typing import Any

import pandas as pd
import torch
from pydantic import PositiveInt
from torch import nn

from rgbd_face.detection.base import Detector
from rgbd_face.files.atomic import replacing, write_text
from rgbd_face.files.boxes import BOX_COLUMNS, LANDMARK_COLUMNS
from rgbd_face.files.cache import fingerprint
from rgbd_face.files.images import MAX_LEVEL, write_picture
from rgbd_face.files.tables import as_csv
from rgbd_face.gallery.templates import QUALITY
from rgbd_face.inference.job import PROGRESS, Figures, Job, Part
from rgbd_face.inference.naming import NAME_COLUMNS, PLACE, name_tracks, read_names
from rgbd_face.inference.pipeline import VIEWS_TO_LEARN, Pipeline, Wanted, summarise_tracks
from rgbd_face.inference.windows import Window, crop_windows
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import checked
from rgbd_face.reporting.contact_sheet import face_strip, render_contact_sheet
from rgbd_face.sources import Recording, Source, SourceSettings
from rgbd_face.structures.faces import MODALITIES

log = logging.getLogger(__name__)

_NAMES, _MANIFEST, _SHEET, _CROPS = "names.csv", "manifest.csv", "tracks.html", "crops"
_CROP_COLUMNS = ["track", "frame", QUALITY, *MODALITIES, *BOX_COLUMNS, *LANDMARK_COLUMNS]
_THUMBNAILS = Cropper(size=96, scale=1.3)


@checked
def prepare(
    source: str | Path | None,
    out: Path,
    *,
    detector: Detector,
    labels: Path | None = None,
    crops_per_track: PositiveInt = VIEWS_TO_LEARN,
    settings: SourceSettings | None = None,
    cleanup: nn.Module | None = None,
    batch_size: PositiveInt | None = None,
    shard: str | None = None,
    overwrite: bool = False,
    device: str | torch.device = "auto",
) -> dict[str, Any]:
    """Write crops/, tracks.html, names.csv, manifest.csv and summary.json; return the summary.

    Fill in names.csv and call this again: finished recordings are not read twice, and the manifest
    then lists the named tracks. A recording that fails is raised after the rest are done.

    Args:
        labels: a CSV of faces whose names are known, by recording, frame and box.
        shard: "i/n" does every n-th recording.
        overwrite: replace the results of other settings in `out`. The names are kept.
    """
    known = read_names(labels.expanduser()) if labels else None
    _earlier_names(out)  # A mistake in it is refused now, and not after a night's work.
    if overwrite:
        _set_aside_edited_manifest(out)
    pipeline = Pipeline(detector, settings, cleanup, batch_size, device)
    results = (_MANIFEST, _SHEET, _CROPS)
    job = Job("prepare", source, out, pipeline, crops_per_track, results, overwrite)
    work = partial(_crop_recording, pipeline, Wanted(crops_per_track), out)
    with job.run(work, shard) as (parts, summary):
        faces = {part.name: pd.read_csv(part.folder / "faces.csv") for part in parts}
        crops = {part.name: _crops_of(part) for part in parts}
        tracks = {n: (faces[n], sorted(set(map(int, crops[n]["track"])))) for n in faces}
        everyone = [recording.name for recording in job.recordings]
        names = name_tracks(tracks, everyone, _earlier_names(out), known)
        found = names.pop("found").astype(bool)
        if len(names):
            text = [column for column in names if column not in ("track", *PLACE)]
            content = as_csv(names, text, for_editing=True)
            # Without a byte order mark, Excel would garble accents, and save them so.
            write_text(out / _NAMES, content if content.isascii() else f"\ufeff{content}")
        names = names[found]
        _write_manifest(out, names, list(crops.values()))
        write_text(out / _SHEET, _contact_sheet(parts, faces, names))
        named = names["subject"][names["subject"] != ""]
        summary |= {"tracks_with_crops": len(names), "named_tracks": len(named)}
        log.info(f"{len(named)} of {len(names)} tracks are named, as {named.nunique()} people.")
        if len(named) < len(names):
            log.info(f"Look at {out / _SHEET}, fill in {out / _NAMES}, and run this again.")
    return summary


def _earlier_names(out: Path) -> pd.DataFrame | None:
    return read_names(out / _NAMES) if (out / _NAMES).exists() else None


def _crop_recording(
    pipeline: Pipeline, wanted: Wanted, out: Path, recording: Recording, source: Source, part: Path
) -> Figures:
    folder = Path(_CROPS, recording.name)
    (out / _CROPS).mkdir(mode=0o700, exist_ok=True)
    for stale in (out / folder).glob("track[0-9]*"):
        rmtree(stale)
    rows: list[dict[str, Any]] = []

    def save(track: int, windows: list[Window]) -> None:
        rows.extend(
            _save_window(w, out, folder / f"track{track}") | {"track": track} for w in windows
        )
        in_order = sorted(windows, key=lambda window: window.frame)
        strip = face_strip(crop_windows(in_order, _THUMBNAILS))
        write_picture(part / f"track{track}.jpg", strip)

    seen = pipeline.follow(source, wanted, save, recording.live)
    seen.faces.to_csv(part / "faces.csv", index=False)
    crops = pd.DataFrame(rows, columns=_CROP_COLUMNS).sort_values(["track", "frame"])
    crops.to_csv(part / "crops.csv", index=False, float_format="%.3f")
    tracks = seen.faces["track"].nunique()
    return {"frames": seen.frames, "faces": len(seen.faces), "tracks": tracks, "crops": len(crops)}


def _save_window(window: Window, out: Path, folder: Path) -> dict[str, Any]:
    """Lossless colour, depth in millimetres, and infrared. Returns their row of the manifest."""
    row: dict[str, Any] = {"frame": window.frame, QUALITY: window.quality}
    for name, image in window.images.items():
        if name != "rgb":
            # Infrared has no unit, and only its level relative to the face's is used.
            gain = 1000 if name == "depth" else MAX_LEVEL / image.max().clamp(min=1e-6)
            image = (image * gain).round().clamp(max=MAX_LEVEL).cpu().to(torch.uint16)
        path = folder / f"{window.frame:06d}-{name}.png"
        with replacing(out / path) as scratch:
            write_picture(scratch, image)
        row[name] = path.as_posix()
    numbers = [*window.box, *window.landmarks.flat]
    return row | dict(zip([*BOX_COLUMNS, *LANDMARK_COLUMNS], numbers, strict=True))


def _crops_of(part: Part) -> pd.DataFrame:
    crops = pd.read_csv(part.folder / "crops.csv", dtype=str, keep_default_na=False)
    return crops.assign(recording=part.name, simulated=str(part.figures["simulated"]).lower())


def _write_manifest(out: Path, names: pd.DataFrame, crops: list[pd.DataFrame]) -> None:
    """The crops of the named tracks; until there is one, of all."""
    named = names[names["subject"] != ""]
    if len(named) and (named.groupby("subject")["session"].nunique() == 1).all():
        named = _recordings_as_sessions(named)
    empty = pd.DataFrame(columns=["recording", *_CROP_COLUMNS, "simulated"])
    rows = pd.concat([empty, *crops])
    own = [column for column in names if column not in (*NAME_COLUMNS, *rows)]
    text = ["subject", "session", "recording", *own]
    table = (named if len(named) else names)[[*text, "track"]].merge(
        rows, on=["recording", "track"]
    )
    unused = [c for c in (*MODALITIES, *LANDMARK_COLUMNS) if len(table) and (table[c] == "").all()]
    content = as_csv(table.drop(columns=unused), text)
    _set_aside_edited_manifest(out)
    (out / PROGRESS / f"manifest-{fingerprint(content)}").touch()
    write_text(out / _MANIFEST, content)


def _recordings_as_sessions(named: pd.DataFrame) -> pd.DataFrame:
    """Where folders are people and not days, they leave `train` nothing to test on."""
    if (named.groupby("subject")["recording"].nunique() == 1).all():
        return named
    log.info("Nobody is in two sessions, so in the manifest each recording is a session.")
    return named.assign(session=named["recording"])


def _set_aside_edited_manifest(out: Path) -> None:
    path = out / _MANIFEST
    if not (path.exists() and (out / PROGRESS).is_dir()):
        return
    content = path.read_text(encoding="utf-8", errors="replace")
    if not (out / PROGRESS / f"manifest-{fingerprint(content)}").exists():
        copies = (out / f"manifest-edited-{number}.csv" for number in count(1))
        kept = path.rename(next(copy for copy in copies if not copy.exists()))
        log.warning(f"warning: {path} was edited, so it is kept as {kept.name}.")


def _contact_sheet(parts: list[Part], faces: dict[str, pd.DataFrame], names: pd.DataFrame) -> str:
    subjects = names.set_index(["recording", "track"])["subject"].to_dict()
    tracks = [
        row | {"recording": part.name, "subject": subjects[key], "strip": strip.read_bytes()}
        for part in parts
        for row in summarise_tracks(faces[part.name]).to_dict("records")
        if (key := (part.name, str(row["track"]))) in subjects
        for strip in [part.folder / f"track{row['track']}.jpg"]
    ]
    return render_contact_sheet(tracks, any(part.figures["simulated"] for part in parts))
