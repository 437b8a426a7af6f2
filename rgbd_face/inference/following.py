"""One pass over a recording: every face, and the best views of each track."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from tqdm import tqdm

from rgbd_face.detection.base import Detector
from rgbd_face.detection.depth import DepthDetector
from rgbd_face.detection.face import FaceDetector
from rgbd_face.detection.tracking import Tracking
from rgbd_face.devices import choose_device
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.inference.quality import face_quality
from rgbd_face.inference.windows import Window
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.depth_cleanup import KeepDepth
from rgbd_face.ops.flatness import face_relief
from rgbd_face.parts import describe
from rgbd_face.sources import Recording, Source, SourceSettings
from rgbd_face.structures import Detections, Frames
from rgbd_face.structures.faces import Modality

REPORTED_COLUMNS = ["frame", "time", "track", *BOX_COLUMNS, "score", "distance_m"]
FACE_COLUMNS = [*REPORTED_COLUMNS, "relief", "quality"]
TRACK_COLUMNS = ["track", "first_frame", "last_frame", "start", "end", "faces", "nearest_m"]
# How many views of a track are kept for training and enrolment.
VIEWS_TO_LEARN = 30
_DECIMALS = {"time": 6, **dict.fromkeys(BOX_COLUMNS, 1), "score": 3, "distance_m": 3, "quality": 3}
# Neighbouring frames say the same, so a track keeps at most one view in this many seconds.
_SLOT = 0.2
# A view with less than this share of the quality of its track's best would only add noise.
_WORST_SHARE = 0.2
# A window's side over the crop's: room for a crop that landmarks have turned and shifted.
_SLACK = 1.6
_CPU_BATCH, _GPU_BATCH = 2, 32


@dataclass(frozen=True)
class Wanted:
    """The views to keep of each track.

    count: how many at most.
    margin: a window's side as a multiple of the face box.
    needs_light: whether a face in the dark is useless.
    """

    count: int
    margin: float = _SLACK
    needs_light: bool = False

    @classmethod
    def to_describe(cls, count: int, cropper: Cropper, inputs: Sequence[Modality]) -> Self:
        margin = max(_SLACK, _SLACK * cropper.scale, cropper.reach or 0)
        return cls(count, margin, needs_light="rgb" in inputs)


@dataclass(frozen=True)
class Sighting:
    """faces: `FACE_COLUMNS`, a row per face, in order of frame and track."""

    faces: pd.DataFrame
    frames: int


class Follower:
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
        self.batch_size = batch_size or (_CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH)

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
        shortlist, rows, count = _Shortlist(wanted), [np.empty((0, len(FACE_COLUMNS)))], 0
        progress = tqdm(desc=source.name, unit="frame", leave=False, disable=None)
        with progress, suppress(*[KeyboardInterrupt] if live else []):
            for frames in _read_ahead(source.batches(self.batch_size, self.device)):
                if frames.depth is not None:
                    frames = replace(frames, depth=self.cleanup(frames.depth, frames.rgb))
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


def _read_ahead(batches: Iterator[Frames]) -> Iterator[Frames]:
    """Decode the next batch in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (frames := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield frames


def _face_rows(frames: Frames, found: Detections, quality: Tensor) -> np.ndarray:
    """(K, `FACE_COLUMNS`) float64, brought to the host in one copy."""
    assert frames.index is not None
    assert frames.time is not None
    scores = torch.ones_like(quality) if found.scores is None else found.scores
    relief = torch.full_like(quality, torch.nan)
    if frames.depth is not None:
        relief = face_relief(frames.depth, found.frame, found.boxes)
    when = frames.index[found.frame], frames.time[found.frame]
    columns: Any = (*when, found.track, found.boxes, scores, found.distance, relief, quality)
    return torch.column_stack([column.double() for column in columns]).cpu().numpy()


class _Shortlist:
    """For each live track, its best slots of time, and the best view in each."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._tracks: dict[int, dict[int, Window]] = defaultdict(dict)

    def offer(self, frames: Frames, found: Detections, rows: np.ndarray) -> None:
        host, fresh = found.to("cpu"), []
        boxes = host.boxes.numpy()
        points = np.full((len(host), 5, 2), np.nan, np.float32)
        points = points if host.landmarks is None else host.landmarks.numpy()
        for face in np.flatnonzero(rows[:, -1]) if self._wanted.count else []:
            frame, time, track, *_, quality = rows[face].tolist()
            slots, slot = self._tracks[int(track)], int(time / _SLOT + 1e-3)
            if slot in slots and slots[slot].quality >= quality:
                continue
            place = frames, int(host.frame[face]), boxes[face], points[face], self._wanted.margin
            slots[slot] = Window.around(*place, frame=int(frame), quality=quality)
            fresh.append((slots, slot, slots[slot]))
            if len(slots) > self._wanted.count:
                del slots[max(slots, key=lambda other: _rank(slots[other]))]
        for slots, slot, window in fresh:
            if slots.get(slot) is window:
                slots[slot] = window.copy()

    def take_all_but(self, live: frozenset[int]) -> Iterator[tuple[int, list[Window]]]:
        for track in sorted(self._tracks.keys() - live):
            windows = sorted(self._tracks.pop(track).values(), key=_rank)
            yield track, [w for w in windows if w.quality >= _WORST_SHARE * windows[0].quality]


def _rank(window: Window) -> tuple[float, int]:
    return -window.quality, window.frame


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
