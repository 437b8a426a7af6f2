"""One pass over a recording: every face, and the best views of each track."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from tqdm import tqdm

from rgbd_face.detection.base import Detector
from rgbd_face.detection.depth import DepthDetector
from rgbd_face.detection.face import FaceDetector
from rgbd_face.detection.guided import GuidedDetector
from rgbd_face.detection.tracking import Tracking
from rgbd_face.devices import choose_device
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.inference.best_shots import BestShots, Wanted
from rgbd_face.inference.quality import face_quality
from rgbd_face.inference.windows import Window
from rgbd_face.ops.depth_cleanup import KeepDepth
from rgbd_face.ops.flatness import face_relief
from rgbd_face.parts import describe
from rgbd_face.sources import Recording, Source, SourceSettings
from rgbd_face.sources.streaming import streaming
from rgbd_face.structures import Detections, Frames

REPORTED_COLUMNS = ["frame", "time", "track", *BOX_COLUMNS, "score", "distance_m"]
FACE_COLUMNS = [*REPORTED_COLUMNS, "relief", "quality"]
TRACK_COLUMNS = ["track", "first_frame", "last_frame", "start", "end", "faces", "nearest_m"]
# How many views of a track are kept for training and enrolment.
VIEWS_TO_LEARN = 30
# A camera drops frames while a large batch is decoded, and Ctrl-C would lose seconds of them.
_LIVE_BATCH = 4
_DECIMALS = {"time": 6, **dict.fromkeys(BOX_COLUMNS, 1), "score": 3, "distance_m": 3, "quality": 3}


@dataclass(frozen=True)
class Sighting:
    """faces: `FACE_COLUMNS`, a row per face, in order of frame and track."""

    faces: pd.DataFrame
    frames: int


class Pipeline:
    """Reads, detects and tracks, in memory that grows only by a table row for each face."""

    def __init__(
        self,
        detector: Detector,
        settings: SourceSettings | None,
        cleanup: nn.Module | None,
        batch_size: int | None,
        device: str | torch.device,
    ) -> None:
        self.device = choose_device(device)
        tracking = detector if isinstance(detector, Tracking) else Tracking(detector)
        self.tracking = tracking.to(self.device).eval()
        self.cleanup = (cleanup or KeepDepth()).to(self.device)
        self.settings = settings or SourceSettings()
        self.batch_size = batch_size

    def spare_infrared(self) -> None:
        """Leave infrared unread unless the detector may want it: it costs as much as depth."""
        streams = tuple(name for name in self.settings.modalities if name != "ir")
        if streams and isinstance(self.tracking.detector, DepthDetector | FaceDetector):
            self.settings = SourceSettings(modalities=streams).over(self.settings)

    def description(self) -> list[Any]:
        """Every setting that a result depends on."""
        return [describe(self.tracking), describe(self.cleanup), self.settings.model_dump_json()]

    def open(self, recording: Recording) -> Source:
        return recording.open(self.settings)

    @torch.no_grad()
    def follow(
        self,
        source: Source,
        wanted: Wanted,
        track_ended: Callable[[int, list[Window]], None],
        live: bool = False,
    ) -> Sighting:
        """Call `track_ended` for each track that has views, with them, best first.

        Args:
            live: Ctrl-C ends the recording, and not the program.
        """
        self.tracking.reset()
        shortlist, rows, count = BestShots(wanted), [np.empty((0, len(FACE_COLUMNS)))], 0
        progress = tqdm(desc=source.name, unit="frame", leave=False, disable=None)
        is_quick = isinstance(self.tracking.detector, DepthDetector | GuidedDetector)
        stream = streaming(
            source,
            self.device,
            self.batch_size or (_LIVE_BATCH if live else None),
            self.cleanup,
            coarse=self.tracking.takes_coarse_depth,
            share_cores=is_quick and "depth" in source.modalities,
        )
        with progress, suppress(*[KeyboardInterrupt] if live else []), stream as batches:
            for frames in batches:
                if len(found := self.tracking(frames)):
                    quality = face_quality(frames, found, wanted.needs_light)
                    rows.append(_face_rows(frames, found, quality))
                    shortlist.offer(frames, found, rows[-1])
                for track, windows in shortlist.take_all_but(self.tracking.live):
                    track_ended(track, windows)
                count += len(frames)
                progress.update(len(frames))
        for track, windows in shortlist.take_all_but(frozenset()):
            track_ended(track, windows)
        faces = pd.DataFrame(np.concatenate(rows), columns=FACE_COLUMNS)
        faces = faces.astype({"frame": int, "track": int}).round(_DECIMALS)
        faces["distance_m"] = faces["distance_m"].where(faces["distance_m"] > 0)
        return Sighting(faces.sort_values(["frame", "track"], ignore_index=True), count)


def _face_rows(frames: Frames, found: Detections, quality: Tensor) -> np.ndarray:
    """(K, `FACE_COLUMNS`) float64, brought to the host in one copy."""
    assert frames.index is not None
    assert frames.time is not None
    scores = torch.ones_like(quality) if found.scores is None else found.scores
    relief = torch.full_like(quality, torch.nan)
    if frames.depth is not None:
        relief = face_relief(frames.depth, found.frame, found.boxes / frames.depth_step)
    when = frames.index[found.frame], frames.time[found.frame]
    columns: Any = (*when, found.track, found.boxes, scores, found.distance, relief, quality)
    return torch.column_stack([column.double() for column in columns]).cpu().numpy()


def summarise_tracks(faces: pd.DataFrame) -> pd.DataFrame:
    """`TRACK_COLUMNS`, a row per track of a table of `FACE_COLUMNS`."""
    return faces.groupby("track", as_index=False).agg(
        first_frame=("frame", "min"),
        last_frame=("frame", "max"),
        start=("time", "min"),
        end=("time", "max"),
        faces=("frame", "size"),
        nearest_m=("distance_m", "min"),
    )
