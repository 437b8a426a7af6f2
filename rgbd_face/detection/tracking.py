"""Joining faces into tracks as they come, by motion and by the colours of head and clothes.

It runs on the host: it is a few numbers a face, and each frame depends on the last.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from rgbd_face.detection.appearance import body_colours
from rgbd_face.detection.association import (
    MOMENT,
    SIGHTING,
    colour_distance,
    displacement,
    light_changed,
    motion_evidence,
)
from rgbd_face.detection.base import FACE_HEIGHT, Detector, focal_length, frame_times
from rgbd_face.ops.padding import to_host
from rgbd_face.ops.roi import box_centres, box_distances, box_sizes
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames

Patience = Annotated[float, Field(ge=0, le=10)]

# The measured distance over the one that a face's size suggests: from a small print to a poster.
# Beyond that it is something in the way, or the room seen past the face.
_PLAUSIBLE = (0.27, 2.0)
# Metres a second by which a track's velocity may be wrong: at its first face, and later.
_FIRST_SPEED, _SPEED = 0.9, 0.45
_RUN = 3.0
# Seconds over which velocity is averaged, and in which light changes colours by their own noise.
_SMOOTHING, _LIGHT_CHANGE = 0.15, 0.5
# The colour distance that speaks neither for nor against, and the most that colours can deny:
# usually, and where the light itself seems to have changed.
_NEUTRAL_COLOURS, _MOST_DENIAL, _LIGHT_DENIAL = 3.5, 6.0, 2.5
# What a track's claim loses for having missed the last frame.
_MISSED = 1.0

_TRACK = np.dtype(
    [("number", int), ("frame", int), ("last", SIGHTING), ("velocity", float, 3), ("speed", float)]
)


class Tracker:
    """Numbers the faces in consecutive batches of one recording, whatever found them.

    Args:
        patience: seconds for which a track outlives its last face.
    """

    def __init__(self, patience: float = 1.0) -> None:
        self.patience = patience
        self._tracks = np.empty(0, _TRACK)
        self._started = self._frames = 0

    @property
    def live(self) -> frozenset[int]:
        """The tracks that may yet get a face. Any other that has been seen has ended for good."""
        return frozenset(self._tracks["number"].tolist())

    def update(self, frames: Frames, found: Detections) -> tuple[Detections, np.ndarray]:
        """`found` with `track` and `distance`, and the (K,) `SIGHTING` of each face."""
        found, observations = self.observe(frames, found)
        track, sightings = self.follow(*to_host(observations))
        return replace(found, track=torch.from_numpy(track).to(found.frame.device)), sightings

    def observe(self, frames: Frames, found: Detections) -> tuple[Detections, list[Tensor]]:
        """`found` with `distance`, and the arguments of `follow`, still on the device."""
        focal = focal_length(frames)
        guessed = FACE_HEIGHT * focal / box_sizes(found.boxes)[:, 1].clamp(min=1)
        distance = torch.zeros_like(guessed)
        if frames.depth is not None:
            measured = box_distances(frames.depth, found.frame, found.boxes / frames.depth_step)
            distance = measured * (measured == measured.clamp(*(guessed * k for k in _PLAUSIBLE)))
        found = replace(found, distance=distance, frame_count=len(frames))
        place = box_centres(found.boxes) / focal, guessed, distance.where(distance > 0, torch.nan)
        looks = torch.column_stack(place), body_colours(frames, found)
        return found, [frame_times(frames, self._frames), found.frame, *looks]

    def follow(
        self, times: np.ndarray, frame: np.ndarray, place: np.ndarray, colours: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (K,) track and (K,) `SIGHTING` of each face of a batch."""
        track, sightings = np.empty(len(frame), np.int64), np.zeros(len(frame), SIGHTING)
        sightings["place"], sightings["colours"], sightings["time"] = place, colours, times[frame]
        for row, time in enumerate(times):
            waited = np.abs(time - self._tracks["last"]["time"])
            is_last = self._tracks["frame"] == self._frames - 1
            self._tracks = self._tracks[(waited <= self.patience + 1e-6) | is_last]
            if (here := frame == row).any():
                track[here], sightings["link"][here] = self._assign(sightings[here])
            self._frames += 1
        return track, sightings

    def _assign(self, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(F,) track and (F,) `link` of one frame's faces."""
        tracks = self._tracks
        old, face, margins = _best_pairs(self._evidence(faces))
        before, after = tracks["last"][old], faces[face]
        gap = np.abs(after["time"] - before["time"])[:, None]
        metres, error = displacement(before["place"], after["place"])
        # A distance that is guessed from size, or that leaps, gives no speed.
        metres[:, 2] *= (error[:, 2] < 2 * error[:, 0]) & (abs(metres[:, 2]) < _RUN * gap[:, 0])
        inertia = np.where(tracks["speed"][old, None] == _SPEED, _SMOOTHING, _SMOOTHING / 3)
        tracks["velocity"][old] = (inertia * tracks["velocity"][old] + metres) / (inertia + gap)
        after["colours"] = np.where(np.isnan(after["colours"]), before["colours"], after["colours"])
        tracks["last"][old], tracks["frame"][old], tracks["speed"][old] = (
            after,
            self._frames,
            _SPEED,
        )

        numbers, links = np.full(len(faces), -1), np.zeros(len(faces))
        numbers[face], links[face] = tracks["number"][old], margins
        new = np.zeros(len(faces) - len(face), _TRACK)
        new["last"], new["frame"], new["speed"] = faces[numbers < 0], self._frames, _FIRST_SPEED
        numbers[numbers < 0] = new["number"] = self._started + np.arange(len(new))
        self._tracks, self._started = np.concatenate([tracks, new]), self._started + len(new)
        return numbers, links

    def _evidence(self, faces: np.ndarray) -> np.ndarray:
        """(T, F) log odds of each face being each track's, against its being someone new."""
        tracks = self._tracks[:, None]
        last = tracks["last"]
        motion = motion_evidence(last, faces, tracks["velocity"], tracks["speed"][..., None])
        gap = np.abs(faces["time"] - last["time"])[..., None, None]
        scales = MOMENT * np.sqrt(1 + gap / _LIGHT_CHANGE)
        colours = _NEUTRAL_COLOURS - colour_distance(last["colours"], faces["colours"], scales)
        excused = light_changed(last["colours"], faces["colours"])
        colours = colours.clip(min=np.where(excused, -_LIGHT_DENIAL, -_MOST_DENIAL))
        missed = tracks["frame"] < self._frames - 1
        return np.asarray(motion + colours - _MISSED * missed)


def _best_pairs(evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows and columns of the best assignment, and how much worse the best without each pair is."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and photos never need it.

    gains = evidence.clip(min=0)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    rows, columns = (side[gains[rows, columns] > 0] for side in (rows, columns))
    margins = np.full(len(rows), gains[rows, columns].sum())
    for number, pair in enumerate(zip(rows, columns, strict=True)):
        others = gains.copy()
        others[pair] = 0
        margins[number] -= others[linear_sum_assignment(others, maximize=True)].sum()
    return rows, columns, margins


class Tracking(Detector):
    """A detector followed by a `Tracker`, so that its faces have `track` and `distance`."""

    @checked
    def __init__(self, detector: Detector, patience: Patience = 1.0) -> None:
        super().__init__()
        self.detector, self.patience = detector, patience
        self.takes_coarse_depth = detector.takes_coarse_depth
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._tracker = Tracker(self.patience)

    @property
    def live(self) -> frozenset[int]:
        return self._tracker.live

    def forward(self, frames: Frames) -> Detections:
        return self._tracker.update(frames, self.detector(frames))[0]
