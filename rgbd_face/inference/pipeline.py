"""One pass over a recording, from its frames to its `Tracks`."""

from collections.abc import Callable
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn
from tqdm import tqdm

from rgbd_face.detection.appearance import thumbnails
from rgbd_face.detection.association import SIGHTING
from rgbd_face.detection.base import Detector
from rgbd_face.detection.tracking import Tracker, Tracking
from rgbd_face.devices import choose_device
from rgbd_face.errors import UserError
from rgbd_face.inference.best_shots import Describer as Describer
from rgbd_face.inference.best_shots import (
    FeatureStore,
    Sampler,
    Spool,
    as_frame,
    best_shots,
    cut_outs,
)
from rgbd_face.inference.cuts import Observations
from rgbd_face.inference.linking import link
from rgbd_face.inference.quality import face_quality
from rgbd_face.ops.depth_cleanup import KeepDepth
from rgbd_face.ops.flatness import face_relief
from rgbd_face.parts import describe
from rgbd_face.sources import Recording, Source, SourceSettings
from rgbd_face.sources.streaming import streaming
from rgbd_face.structures import Detections, Frames
from rgbd_face.structures.tracks import FACE_COLUMNS, Shots, Tracks

# How many shots of a track are kept for training and enrolment.
VIEWS_TO_LEARN = 30
# A camera drops frames while a large batch is decoded, and Ctrl-C would lose seconds of them.
_LIVE_BATCH = 4
_SPOOL_IN_MEMORY = 2**25
_DECIMALS = {"time": 6, "x1": 1, "y1": 1, "x2": 1, "y2": 1, "score": 3, "distance_m": 3}
_MEASURED = [name for name in FACE_COLUMNS if name != "tracklet"]
_ROW = np.dtype(
    [
        *((name, float) for name in _MEASURED),
        ("weight", "f4"),
        ("sighting", SIGHTING),
        ("change", "f4"),
        ("sampled", bool),
        ("pixels", np.int64, 2),
    ]
)

# Gets one shot: a small frame, the face in it, and its quality.
Keep = Callable[[Frames, Detections, float], None]


class Pipeline:
    """Reads, detects, tracks, describes and links, in memory that grows by a small row a face."""

    def __init__(
        self,
        detector: Detector,
        settings: SourceSettings | None,
        cleanup: nn.Module | None,
        batch_size: int | None,
        device: str | torch.device,
    ) -> None:
        self.device = choose_device(device)
        self.tracking = detector if isinstance(detector, Tracking) else Tracking(detector)
        self.detector = self.tracking.detector.to(self.device).eval()
        self.cleanup = (cleanup or KeepDepth()).to(self.device)
        self.settings = settings or SourceSettings()
        self.batch_size = batch_size

    def spare_infrared(self, describer: Describer | None = None) -> None:
        """Leave infrared unread beside colour unless a part wants it: it costs as much as depth."""
        # A model that names people in the dark needs infrared too: it shows who faces the camera.
        wanted = describer and ("rgb" not in describer.inputs or "ir" in describer.reads)
        if not (wanted or self.detector.reads_infrared):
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
        keep: Keep | None = None,
        on_frames: Callable[[Frames], None] | None = None,
        live: bool = False,
    ) -> Tracks:
        """Find who was where in one recording.

        Args:
            describer: without one, tracks rest on motion and colours alone.
            shots: the most that a track keeps.
            keep: called at the end for each of `Tracks.shots` in order, with its own pixels.
            on_frames: called for every batch, whose depth may be coarse.
            live: Ctrl-C ends the recording, and not the program.
        """
        if describer and (lacking := [m for m in describer.inputs if m not in source.modalities]):
            raise UserError(
                f"{source.reader.location} has no {lacking[0]}, and the model needs it. Use a "
                f"model that reads {' and '.join(source.modalities)} alone."
            )
        self.detector.reset()
        with SpooledTemporaryFile(_SPOOL_IN_MEMORY) as file:
            seen = _Pass(self.tracking, describer, shots, keep, Spool(file), self.device)
            stream = streaming(
                source,
                self.device,
                self.batch_size or (_LIVE_BATCH if live else None),
                self.cleanup,
                coarse=self.detector.takes_coarse_depth,
                share_cores=self.detector.is_light and "depth" in source.modalities,
            )
            progress = tqdm(desc=source.name, unit="frame", leave=False, disable=None)
            with progress, suppress(*[KeyboardInterrupt] if live else []), stream as batches:
                for frames in batches:
                    if on_frames:
                        on_frames(frames)
                    seen.add(frames)
                    progress.update(len(frames))
            return seen.finish()


class _Pass:
    """What is kept of one recording's faces while its frames go by."""

    def __init__(
        self,
        tracking: Tracking,
        describer: Describer | None,
        shots: int,
        keep: Keep | None,
        spool: Spool,
        device: torch.device,
    ) -> None:
        self.detector, self.tracker = tracking.detector, Tracker(tracking.patience)
        self.describer, self.shots = describer, shots
        self.keep, self.spool, self.sampler = keep, spool, Sampler(shots)
        self.store = describer and FeatureStore(describer, spool, device)
        self.batches = [np.empty(0, _ROW)]
        self.frames = self.faces = 0

    def add(self, frames: Frames) -> None:
        found = self.detector(frames)
        found, sightings = self.tracker.update(frames, found[found.frame.argsort(stable=True)])
        self.frames += len(frames)
        if not len(found):
            return
        rows = self._measure(frames, found)
        rows["sighting"] = sightings
        for row, thumbnail in zip(rows, thumbnails(frames, found).cpu().numpy(), strict=True):
            face = int(row["track"]), row["sighting"], thumbnail, row["quality"], row["weight"] > 0
            row["sampled"], row["change"] = self.sampler.offer(*face)
        self.sampler.keep_only(self.tracker.live)
        start, self.faces = self.faces, self.faces + len(rows)
        sampled = np.flatnonzero(rows["sampled"] & bool(self.keep or self.store))
        # A crop's last bit depends on those cut with it, so a CPU takes each frame's alone.
        alone = np.flatnonzero(np.diff(rows["frame"][sampled])) + 1
        groups = np.split(sampled, alone if found.frame.device.type == "cpu" else [])
        cut = [(g, self.detector.refine(frames, found[g.tolist()])) for g in groups if len(g)]
        for group, faces in cut if self.keep else []:
            usable = np.flatnonzero(rows["quality"][group])
            for row, cut_out in zip(
                group[usable], cut_outs(frames, faces[usable.tolist()]), strict=True
            ):
                rows["pixels"][row] = self.spool.put(cut_out)
        self.batches.append(rows)
        if self.store:
            for group, faces in cut:
                self.store.add(start + group, frames, faces)

    def _measure(self, frames: Frames, found: Detections) -> np.ndarray:
        """(K,) of `_ROW`, brought to the host in one copy."""
        assert frames.index is not None
        assert frames.time is not None
        needs_light = self.describer is not None and "rgb" in self.describer.inputs
        quality, weight = face_quality(frames, found, needs_light)
        scores = torch.ones_like(quality) if found.scores is None else found.scores
        relief = torch.full_like(quality, torch.nan)
        if frames.depth is not None:
            relief = face_relief(frames.depth, found.frame, found.boxes / frames.depth_step)
        when = frames.index[found.frame], frames.time[found.frame]
        columns: Any = (*when, found.track, found.boxes, scores, found.distance, relief, quality)
        values = torch.column_stack([column.double() for column in (*columns, weight)])
        rows = np.zeros(len(found), _ROW)
        for name, column in zip([*_MEASURED, "weight"], values.cpu().numpy().T, strict=True):
            rows[name] = column
        return rows

    def finish(self) -> Tracks:
        rows = np.concatenate(self.batches)
        sampled, sketches = self.store.finish() if self.store else (np.empty(0, int), np.empty(0))
        frame = rows["frame"].astype(int)
        looks = rows["sighting"], rows["change"], sampled, sketches, rows["weight"][sampled]
        seen = Observations(frame, rows["track"].astype(int), *looks)
        track, tracklet = link(seen, self.describer.impostors if self.describer else None)

        sampled = sampled if self.store else np.flatnonzero(rows["sampled"])
        best = best_shots(track[sampled], tracklet[sampled], rows["quality"][sampled], self.shots)
        chosen = sampled[best]
        for face in chosen if self.keep else []:
            assert self.keep is not None
            cut_out = self.spool.get(tuple(rows["pixels"][face]))
            self.keep(*as_frame(cut_out, frame[face], track[face]), float(rows["quality"][face]))
        columns = track[chosen], frame[chosen], rows["quality"][chosen].astype(np.float32)
        features = self.store.features(best) if self.store else None
        shots = Shots(*map(torch.from_numpy, columns), features=features)  # type: ignore[misc]

        table = {name: rows[name].round(_DECIMALS.get(name, 6)) for name in _MEASURED}
        table["distance_m"] = np.where(table["distance_m"] > 0, table["distance_m"], np.nan)
        table |= {"frame": frame, "track": track, "tracklet": tracklet}
        order = np.lexsort([track, frame])
        return Tracks(pd.DataFrame({n: v[order] for n, v in table.items()}), shots, self.frames)
