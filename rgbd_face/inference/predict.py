"""The `predict` command: from recordings to who was seen when."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from torch import nn

from rgbd_face.bundle import BundleLike
from rgbd_face.detection.base import Detector
from rgbd_face.detection.guided import GuidedDetector
from rgbd_face.errors import UserError
from rgbd_face.files.out_folder import is_result, place
from rgbd_face.inference.catalogue import Catalogue, keep_tracks
from rgbd_face.inference.describing import Describer
from rgbd_face.inference.erasure import erase_the_forgotten, is_whole_for, note_results
from rgbd_face.inference.identification import FalseAlarm, Identifier, load_identifier
from rgbd_face.inference.job import Job
from rgbd_face.inference.part_video import VIDEOS, PartVideo, video_of
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.inference.progress import Figures, Part
from rgbd_face.inference.results import RESULTS, decide, name_faces, obstacle_in, write_results
from rgbd_face.inference.worker import Opened, Work
from rgbd_face.parts import checked
from rgbd_face.recognition.embedder import Embedder
from rgbd_face.reporting.thumbnails import Thumbnails
from rgbd_face.reporting.video import Blur, VideoStyle
from rgbd_face.sources import Recording, Source, SourceSettings
from rgbd_face.structures.tracks import Tracks

log = logging.getLogger(__name__)


@checked
def predict(
    source: str | Path | None,
    out: Path,
    *,
    detector: Detector | None = None,
    gallery: Path | None = None,
    bundle: BundleLike | None = None,
    embedder: Embedder | Path | None = None,
    trusted: Sequence[str] = (),
    false_alarm: FalseAlarm | None = None,
    closed_set: bool = False,
    video: bool = False,
    blur: Blur = True,
    boxes: bool = True,
    captions: bool = True,
    settings: SourceSettings | None = None,
    cleanup: nn.Module | None = None,
    batch_size: PositiveInt | None = None,
    shard: str | None = None,
    workers: PositiveInt | None = None,
    overwrite: bool = False,
    device: str | torch.device = "auto",
) -> dict[str, Any]:
    """Write faces.csv, tracks.csv, people.csv, report.html and summary.json; return the summary.

    Calling it again resumes, and names the tracks anew from the features kept under `out`. A
    recording that fails is raised after the rest are done.

    Args:
        detector: by default a `GuidedDetector`.
        gallery: who can be named. It knows its own model.
        bundle: without a gallery, the people that it was trained on can be named.
        embedder: without a gallery it names nobody, but tells tracks apart by their looks.
        trusted: the modules whose classes a bundle may build.
        false_alarm: the share of strangers' tracks that may get a name; by default the gallery's.
        closed_set: everyone present is enrolled, so no threshold applies.
        video: also write videos/RECORDING.mp4.
        blur: in the video, hide the heads that have no name, or with "scene" all but the named.
        boxes, captions: in the video, draw a box round each face, and its track and name above.
        shard: "i/n" does every n-th recording.
        workers: the most processes that share the recordings; None fills all cores or GPUs.
        overwrite: replace the results of other settings in `out`.
    """
    out = out.expanduser()
    pipeline = Pipeline(detector or GuidedDetector(), settings, cleanup, batch_size, device)
    identifier = load_identifier(gallery, bundle, embedder, trusted, false_alarm, device)
    if closed_set and not (identifier and identifier.subjects):
        raise UserError("closed_set=true needs people to choose from. Give gallery=.")
    pipeline.spare_infrared(identifier.describer if identifier else None)
    has_videos = video or (is_result(out / VIDEOS, "predict") and not overwrite)
    results = [*RESULTS, VIDEOS] if has_videos else RESULTS
    # A gallery may change, and even change its model. Another gallery is another run.
    model = identifier.bundle.descriptor_hash if identifier else ""
    people = place(gallery) or [model, bool(identifier and identifier.subjects)]
    job = Job("predict", source, out, pipeline, people, results, overwrite)
    if video and job.live:
        raise UserError("video=true reads a recording twice, so it cannot be live. Record first.")
    # With nobody to name, now or later, features serve the tracker and are not kept.
    keeps_faces = bool(gallery or (identifier and identifier.subjects))
    if keeps_faces:
        note_results("predict", out, gallery)
    style = VideoStyle(blur, boxes, captions) if video else None
    work = _Naming(pipeline, identifier, keeps_faces, closed_set, style, out, has_videos)
    work.model = model
    with job.run(work, shard, workers) as (parts, summary):
        summary |= {
            "threshold": identifier and identifier.threshold,
            "false_alarm": identifier and identifier.false_alarm,
            "closed_set": closed_set,
        }
        if identifier:
            obstacles = (obstacle_in(part, identifier) for part in parts)
            for obstacle in dict.fromkeys(filter(None, obstacles)):
                log.warning(f"warning: {obstacle}")
                summary["warnings"].insert(0, obstacle)
        catalogue = Catalogue.of(parts)
        decisions = decide(catalogue, identifier, closed_set)
        erase_the_forgotten(out, catalogue, decisions, identifier.subjects if identifier else [])
        write_results(out, catalogue, decisions, summary)
        log.info(
            f"{summary['named_tracks']} of {summary['tracks']} tracks are named, as "
            f"{summary['people']} people, in {summary['frames']}"
            f"{' simulated' * summary['simulated']} frames. See {out / 'report.html'}"
        )
    return summary


@dataclass
class _Naming(Work):
    """style: of the videos to draw. has_videos: `out` holds some, or will."""

    pipeline: Pipeline
    identifier: Identifier | None
    keeps_faces: bool
    closed_set: bool
    style: VideoStyle | None
    out: Path
    has_videos: bool

    def read(self, recording: Recording, source: Source, folder: Path) -> Figures:
        thumbnails = Thumbnails(faces=1, among=1)
        keep = thumbnails.add if self.keeps_faces else None
        tracks = self.pipeline.run(source, self._describer, keep=keep, live=recording.live)
        return self._keep(tracks, thumbnails, source, folder)

    def read_photos(self, photos: Sequence[Opened]) -> list[Figures]:
        thumbnails = [Thumbnails(faces=1, among=1) for _ in photos]
        keeps = [each.add if self.keeps_faces else None for each in thumbnails]
        found = self.pipeline.run_photos([photo.source for photo in photos], self._describer, keeps)
        each = zip(found, thumbnails, photos, strict=True)
        return [self._keep(tracks, own, photo.source, photo.folder) for tracks, own, photo in each]

    @property
    def _describer(self) -> Describer | None:
        return self.identifier.describer if self.identifier else None

    def _keep(
        self, tracks: Tracks, thumbnails: Thumbnails, source: Source, folder: Path
    ) -> Figures:
        if not self.keeps_faces:
            tracks = replace(tracks, shots=tracks.shots[:0])
        return keep_tracks(folder, tracks, source, thumbnails.jpegs())

    def discard(self, name: str) -> None:
        if self.has_videos:
            (self.out / video_of(name)).unlink(missing_ok=True)

    def suffices(self, part: Part) -> bool:
        return is_whole_for(part, self.identifier)

    def finish(self, part: Part, recording: Recording) -> None:
        if self.has_videos:
            catalogue = Catalogue.of([part])
            decisions = decide(catalogue, self.identifier, self.closed_set)
            names = name_faces(catalogue, decisions)["subject"]
            PartVideo(self.out, part).update(names, self.style, recording, self.pipeline)
