"""The `predict` command: from recordings to tracks with names."""

import logging
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pydantic import PositiveInt
from torch import nn

from rgbd_face.bundle import Bundle
from rgbd_face.detection.base import Detector
from rgbd_face.errors import UserError
from rgbd_face.files.atomic import replacing
from rgbd_face.files.tables import as_csv
from rgbd_face.inference.identification import FalseAlarm, Identifier, views_for
from rgbd_face.inference.job import VIDEOS, Figures, Job, Part
from rgbd_face.inference.pipeline import (
    REPORTED_COLUMNS,
    TRACK_COLUMNS,
    Pipeline,
    Wanted,
    summarise_tracks,
)
from rgbd_face.inference.windows import Window
from rgbd_face.ops.flatness import FLAT_RELIEF
from rgbd_face.parts import checked
from rgbd_face.reporting.video import Blur, write_video
from rgbd_face.sources import Recording, Source, SourceSettings

log = logging.getLogger(__name__)

_TABLES = {
    "faces.csv": ["recording", *REPORTED_COLUMNS, "subject", "similarity"],
    "tracks.csv": [
        "recording",
        *TRACK_COLUMNS,
        "faces_compared",
        "relief_mm",
        "flat",
        "subject",
        "similarity",
    ],
}


@checked
def predict(
    source: str | Path | None,
    out: Path,
    *,
    detector: Detector,
    bundle: Path | None = None,
    gallery: Path | None = None,
    false_alarm: FalseAlarm | None = None,
    video: bool = False,
    blur: Blur = True,
    settings: SourceSettings | None = None,
    cleanup: nn.Module | None = None,
    batch_size: PositiveInt | None = None,
    shard: str | None = None,
    overwrite: bool = False,
    device: str | torch.device = "auto",
) -> dict[str, Any]:
    """Write faces.csv, tracks.csv and summary.json under `out`, and return the summary.

    Calling it again resumes. A recording that fails is raised after the rest are done.

    Args:
        bundle: without one, faces are found and tracked and nobody is named.
        gallery: who can be named; by default the people that the bundle was trained on.
        false_alarm: the share of strangers' tracks that may get a name; by default the gallery's.
        video: also write videos/RECORDING.mp4.
        blur: in the video, hide the heads that have no name, or with "scene" all but the named.
        shard: "i/n" does every n-th recording.
        overwrite: replace the results of other settings in `out`.
    """
    if gallery and not bundle:
        raise UserError(f"gallery={gallery} needs the bundle that it was made with. Add bundle=.")
    pipeline = Pipeline(detector, settings, cleanup, batch_size, device)
    identifier = None
    if bundle:
        identifier = Identifier.load(Bundle.load(bundle, device), gallery, false_alarm)
    descriptor = identifier.bundle.model.descriptor if identifier else None
    # A model that names people in the dark needs infrared too: it shows who faces the camera.
    if descriptor is None or ("rgb" in descriptor.inputs and "ir" not in descriptor.reads):
        pipeline.spare_infrared()
    depends_on = [identifier and identifier.identity, video, video and blur]
    results = [*_TABLES, VIDEOS] if video else [*_TABLES]
    job = Job("predict", source, out, pipeline, depends_on, results, overwrite)
    if video and job.live:
        raise UserError("video=true reads a recording twice, so it cannot be live. Record first.")
    work = partial(_predict_recording, pipeline, identifier, out / VIDEOS if video else None, blur)
    with job.run(work, shard) as (parts, summary):
        for name, columns in _TABLES.items():
            _join(parts, name, columns, out)
        summary |= {
            "named_tracks": sum(part.figures["named_tracks"] for part in parts),
            "flat_tracks": sum(part.figures["flat_tracks"] for part in parts),
            "threshold": identifier and identifier.threshold,
            "false_alarm": identifier and identifier.false_alarm,
        }
        log.info(
            f"{summary['named_tracks']} of {summary['tracks']} tracks are named, in "
            f"{summary['frames']}{' simulated' * summary['simulated']} frames. Wrote {out}"
        )
    return summary


def _predict_recording(
    pipeline: Pipeline,
    identifier: Identifier | None,
    videos: Path | None,
    blur: Blur,
    recording: Recording,
    source: Source,
    part: Path,
) -> Figures:
    obstacle = identifier.obstacle_for(source) if identifier else ""
    wanted = views_for(identifier.bundle, source) if identifier and not obstacle else Wanted(0)
    verdicts = []

    def name(track: int, windows: list[Window]) -> None:
        assert identifier is not None
        verdicts.append((track, len(windows), *identifier.identify(windows)))

    seen = pipeline.follow(source, wanted, name, recording.live)
    warnings = [obstacle] if obstacle else []
    kinds = {"track": int, "faces_compared": int, "subject": str, "similarity": float}
    named = pd.DataFrame(verdicts, columns=list(kinds)).astype(kinds).round({"similarity": 4})
    tracks = summarise_tracks(seen.faces).merge(named, "left", on="track")
    tracks = tracks.fillna({"faces_compared": 0, "subject": ""}).astype({"faces_compared": int})
    relief = tracks["track"].map(seen.faces.groupby("track")["relief"].median())
    flat = (relief < FLAT_RELIEF).astype("Int64").where(relief.notna())
    tracks = tracks.assign(relief_mm=(1000 * relief).round(1), flat=flat)
    faces = seen.faces.merge(tracks[["track", "subject", "similarity"]], "left", on="track")
    for (file, columns), table in zip(_TABLES.items(), (faces, tracks), strict=True):
        rows = table.assign(recording=recording.name)[columns]
        (part / file).write_bytes(as_csv(rows, ["recording", "subject"], header=False).encode())
    if videos:
        # Names are known only when tracks end, so the frames are read a second time.
        write_video(part / "video.mp4", source.batches(1), faces, source.settings.fps, blur)
        videos.mkdir(mode=0o700, exist_ok=True)
        with replacing(videos / f"{recording.name}.mp4") as scratch:
            (part / "video.mp4").replace(scratch)
    return {
        "frames": seen.frames,
        "faces": len(faces),
        "tracks": len(tracks),
        "named_tracks": int((tracks["subject"] != "").sum()),
        "flat_tracks": int(flat.sum()),
        "warnings": warnings,
    }


def _join(parts: list[Part], name: str, columns: list[str], out: Path) -> None:
    with replacing(out / name) as scratch, scratch.open("wb") as whole:
        whole.write(f"{','.join(columns)}\n".encode())
        for part in parts:
            with (part.folder / name).open("rb") as piece:
                shutil.copyfileobj(piece, whole)
