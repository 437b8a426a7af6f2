"""What is kept of faces while frames go by, and the tracks that it comes to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rgbd_face.detection.appearance import thumbnails
from rgbd_face.detection.association import SIGHTING
from rgbd_face.detection.tracking import Tracker, Tracking
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.inference.best_shots import Sampler, best_shots
from rgbd_face.inference.cut_outs import CutOuts, as_frame
from rgbd_face.inference.cuts import Observations
from rgbd_face.inference.describing import Describer, FeatureStore
from rgbd_face.inference.linking import link
from rgbd_face.inference.quality import face_quality
from rgbd_face.inference.spool import Spool
from rgbd_face.ops.flatness import face_relief
from rgbd_face.ops.padding import Lengths, to_host
from rgbd_face.structures import Detections, Faces, Frames
from rgbd_face.structures.tracks import FACE_COLUMNS, Shots, Tracks

_DECIMALS = {"x1": 1, "y1": 1, "x2": 1, "y2": 1, "score": 3, "distance_m": 3}
_MEASURED = ["frame", "time", *BOX_COLUMNS, "score", "distance_m", "quality", "weight"]
_ROW = np.dtype(
    [
        *((name, float) for name in (*_MEASURED, "relief")),
        ("track", int),
        ("sighting", SIGHTING),
        ("change", "f4"),
        ("sampled", bool),
        ("pixels", np.int64, 2),
    ]
)

# Gets one shot: a small frame, the face in it, and its quality.
Keep = Callable[[Frames, Detections, float], None]


class FaceLog:
    """For each batch, the host waits for the detector, for the tracker's input, and for the shots.

    Args:
        shots: the most that a track keeps.
        keeps_pixels: whether `tracks` will be given a `Keep`.
    """

    def __init__(
        self,
        tracking: Tracking,
        describer: Describer | None,
        shots: int,
        keeps_pixels: bool,
        spool: Spool,
        device: torch.device,
    ) -> None:
        self._detector, self._tracker = tracking.detector, Tracker(tracking.patience)
        self._describer, self._shots, self._keeps_pixels = describer, shots, keeps_pixels
        self._spool, self._sampler, self._lengths = spool, Sampler(shots), Lengths()
        self._store = describer and FeatureStore(describer, spool, device)
        self._batches = [np.empty(0, _ROW)]
        self.frames = 0

    def add(self, frames: Frames) -> None:
        found = self._detector(frames)
        found, seen = self._tracker.observe(frames, found[found.frame.argsort(stable=True)])
        values, looks, *observations = to_host([*self._measure(frames, found), *seen])
        rows = np.zeros(len(found), _ROW)
        for name, column in zip(_MEASURED, values.T, strict=True):
            rows[name] = column
        rows["relief"], self.frames = np.nan, self.frames + len(frames)
        if frames.still:
            rows["sampled"] = rows["weight"] > 0
        else:
            rows["track"], rows["sighting"] = self._tracker.follow(*observations)
            for row, look in zip(rows, looks, strict=True):
                face = int(row["track"]), row["sighting"], look, row["quality"], row["weight"] > 0
                row["sampled"], row["change"] = self._sampler.offer(*face)
            self._sampler.keep_only(self._tracker.live)
        if len(sampled := np.flatnonzero(rows["sampled"])):
            faces = found[torch.from_numpy(sampled).to(found.frame.device)]
            rows[sampled] = self._shoot(frames, faces, observations[1][sampled], rows[sampled])
        self._batches.append(rows)

    def _measure(self, frames: Frames, found: Detections) -> tuple[Tensor, Tensor]:
        """(K, len(_MEASURED)), and each face's thumbnail."""
        assert frames.index is not None
        assert frames.time is not None
        needs_light = self._describer is not None and "rgb" in self._describer.inputs
        quality, weight = face_quality(frames, found, needs_light)
        scores = torch.ones_like(quality) if found.scores is None else found.scores
        when = frames.index[found.frame], frames.time[found.frame]
        columns: Any = (*when, found.boxes, scores, found.distance, quality, weight)
        return torch.column_stack([column.double() for column in columns]), thumbnails(
            frames, found
        )

    def _shoot(
        self, frames: Frames, found: Detections, frame: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Crop the sampled faces and keep their pixels. Their `rows` gain `relief` and `pixels`."""
        boxes = np.column_stack([rows[edge] for edge in BOX_COLUMNS])
        cut_outs = CutOuts(frames, frame, boxes) if self._keeps_pixels else None

        def work() -> tuple[Faces | None, list[Tensor]]:
            relief = torch.full_like(found.frame, torch.nan, dtype=torch.float32)
            if frames.depth is not None:
                relief = face_relief(frames.depth, found.frame, found.boxes / frames.depth_step)
            placed = self._detector.refine(frames, found) if cut_outs or self._store else found
            crops = self._describer.crop(frames, placed) if self._describer else None
            return crops, [relief, *(cut_outs.wanted(placed) if cut_outs else [])]

        crops, (rows["relief"], *pixels) = self._lengths.run([*frames.tensors().values()], work)
        for row, cut_out in zip(rows, cut_outs.each(pixels) if cut_outs else (), strict=False):
            if row["quality"]:
                row["pixels"] = self._spool.put(cut_out)
        if self._store and crops is not None:
            self._store.add(crops)
        return rows

    def tracks(self, keep: Keep | None) -> Tracks:
        """Of one recording. `keep` is called for each of its shots in order."""
        rows, sketches = self._finish()
        described = np.flatnonzero(rows["sampled"] & bool(self._store))
        looks = rows["sighting"], rows["change"], described, sketches, rows["weight"][described]
        seen = Observations(rows["frame"].astype(int), rows["track"], *looks)
        track, tracklet = link(seen, self._describer.impostors if self._describer else None)
        return self._tracks(rows, 0, track, tracklet, keep)

    def tracks_of_photos(self, keeps: list[Keep | None]) -> list[Tracks]:
        """Where each frame was a photo of its own, with a `Keep` of its own."""
        rows, tracks, first = self._finish()[0], [], 0
        ends = np.searchsorted(rows["frame"], np.arange(1, self.frames))
        rows["frame"] = 0
        for own, keep in zip(np.split(rows, ends), keeps, strict=True):
            each = np.arange(len(own))
            tracks.append(replace(self._tracks(own, first, each, each, keep), frames=1))
            first += own["sampled"].sum()
        return tracks

    def _finish(self) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate(self._batches), self._store.finish() if self._store else np.empty(0)

    def _tracks(
        self,
        rows: np.ndarray,
        first: int,
        track: np.ndarray,
        tracklet: np.ndarray,
        keep: Keep | None,
    ) -> Tracks:
        """`first` is how many faces were sampled before these rows."""
        sampled, frame = np.flatnonzero(rows["sampled"]), rows["frame"].astype(int)
        best = best_shots(track[sampled], tracklet[sampled], rows["quality"][sampled], self._shots)
        chosen = sampled[best]
        for face in chosen if keep else []:
            assert keep is not None
            cut_out = self._spool.get(tuple(rows["pixels"][face]))
            keep(*as_frame(cut_out, frame[face], track[face]), float(rows["quality"][face]))
        columns = track[chosen], frame[chosen], rows["quality"][chosen].astype(np.float32)
        features = self._store.features(first + best) if self._store else None
        shots = Shots(*map(torch.from_numpy, columns), features=features)  # type: ignore[misc]

        known = {"frame": frame, "track": track, "tracklet": tracklet}
        table = np.column_stack(
            [known[n] if n in known else rows[n].round(_DECIMALS.get(n, 6)) for n in FACE_COLUMNS]
        )
        table[rows["distance_m"] <= 0, FACE_COLUMNS.index("distance_m")] = np.nan
        return Tracks(table[np.lexsort([track, frame])], shots, self.frames)
