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
from rgbd_face.detection.tracking import Tracking
from rgbd_face.devices import choose_device
from rgbd_face.errors import UserError
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.inference.best_shots import BestShots, Wanted
from rgbd_face.inference.quality import face_quality
from rgbd_face.inference.windows import Window, crop_windows
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.depth_cleanup import KeepDepth
from rgbd_face.ops.flatness import face_relief
from rgbd_face.parts import describe
from rgbd_face.sources import Recording, Source, SourceSettings
from rgbd_face.sources.streaming import streaming
from rgbd_face.structures import Detections, Frames
from rgbd_face.structures.faces import Modality
from rgbd_face.structures.tracks import Shots, Tracks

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


@dataclass(frozen=True)
class Describer:
    """How faces become features. The descriptor is on the pipeline's device.

    impostors: the mean and standard deviation of the cosine between different people's faces.
    """

    cropper: Cropper
    descriptor: Any
    impostors: tuple[float, float] | None = None

    @property
    def inputs(self) -> tuple[Modality, ...]:
        return tuple(self.descriptor.inputs)

    @property
    def reads(self) -> tuple[Modality, ...]:
        return tuple(getattr(self.descriptor, "reads", self.inputs))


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

    def spare_infrared(self, describer: Describer | None = None) -> None:
        """Leave infrared unread beside colour unless a part wants it: it costs as much as depth."""
        # A model that names people in the dark needs infrared too: it shows who faces the camera.
        wanted = describer and ("rgb" not in describer.inputs or "ir" in describer.reads)
        if not (wanted or self.tracking.reads_infrared):
            self.settings = SourceSettings(spare_ir=True).over(self.settings)

    def description(self) -> list[Any]:
        """Every setting that a result depends on."""
        return [describe(self.tracking), describe(self.cleanup), self.settings.model_dump_json()]

    def open(self, recording: Recording) -> Source:
        return recording.open(self.settings)

    @torch.no_grad()
    def run(
        self,
        source: Source,
        describer: Describer | None = None,
        shots: int = 10,
        keep: Callable[[Frames, Detections, float], None] | None = None,
        on_frames: Callable[[Frames], None] | None = None,
        live: bool = False,
    ) -> Tracks:
        wanted, kept, features = Wanted(shots), [], []
        if describer:
            if lacking := [name for name in describer.inputs if name not in source.modalities]:
                raise UserError(
                    f"{source.reader.location} has no {lacking[0]}, and the model needs it. Use "
                    f"a model that reads {' and '.join(source.modalities)} alone."
                )
            wanted = Wanted.to_describe(shots, describer.cropper, describer.inputs)
        views: dict[int, list[Window]] = {}
        seen = self.follow(source, wanted, views.__setitem__, live, on_frames)
        for track, windows in sorted(views.items()):
            if describer:
                features.append(describer.descriptor(crop_windows(windows, describer.cropper)))
            for w in windows:
                kept.append((track, w.frame, w.quality))
                if keep:
                    images: Any = {name: image[None].cpu() for name, image in w.images.items()}
                    place = torch.from_numpy(w.box)[None], torch.from_numpy(w.landmarks)[None]
                    found = Detections(torch.tensor([0]), *place, track=torch.tensor([track]))
                    keep(Frames(**images, index=torch.tensor([w.frame])), found, w.quality)
        number, frame, quality = torch.tensor(kept).reshape(-1, 3).T
        rows = (torch.cat(features).cpu() if kept else torch.empty(0, 0)) if describer else None
        best = Shots(number.long(), frame.long(), quality, rows)
        return Tracks(seen.faces.assign(tracklet=seen.faces["track"]), best, seen.frames)

    @torch.no_grad()
    def follow(
        self,
        source: Source,
        wanted: Wanted,
        track_ended: Callable[[int, list[Window]], None],
        live: bool = False,
        on_frames: Callable[[Frames], None] | None = None,
    ) -> Sighting:
        """Call `track_ended` for each track that has views, with them, best first.

        Args:
            live: Ctrl-C ends the recording, and not the program.
        """
        self.tracking.reset()
        shortlist, rows, count = BestShots(wanted), [np.empty((0, len(FACE_COLUMNS)))], 0
        progress = tqdm(desc=source.name, unit="frame", leave=False, disable=None)
        stream = streaming(
            source,
            self.device,
            self.batch_size or (_LIVE_BATCH if live else None),
            self.cleanup,
            coarse=self.tracking.takes_coarse_depth,
            share_cores=self.tracking.is_light and "depth" in source.modalities,
        )
        with progress, suppress(*[KeyboardInterrupt] if live else []), stream as batches:
            for frames in batches:
                if on_frames:
                    on_frames(frames)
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
