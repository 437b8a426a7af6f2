"""Joining each person's faces into a track.

The filter runs on the host: it is a few numbers a face, and each frame depends on the last.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from rgbd_face.detection.base import FACE_HEIGHT, Detector, focal_length, frame_times
from rgbd_face.ops.roi import box_centres, box_distances, box_sizes
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames

# Standard deviations in metres: of a face's measured place, and of a new track's speed a second.
_PLACE_ERROR, _FIRST_SPEED = 0.04, 1.0
# Of the log of a distance: measured by the sensor, and guessed from the size of the box.
_DEPTH_ERROR, _SIZE_ERROR = 0.02, 0.15
# How far the log of a measured distance may be from that guess: a factor of two.
_PLAUSIBLE = 0.7
# The variance that a walker's speed gains in a second, in (m/s)^2.
_AGILITY = 0.6
# Squared standard deviations, over three axes, beyond which a face is not a track's.
_GATE = 16.0
# However long a track has been lost, its deviation counts as at most this many metres. A track that
# breaks in two costs little, and one that passes to somebody else gives a wrong name.
_MOST_DOUBT = 0.18
_FORBIDDEN = 1e6

# A place is a direction, x/z and y/z, and log z. A sensor and the size of a box then differ only in
# how well they give the third, so that one filter serves with depth, without it, and in between.
_TRACK = np.dtype(
    [("number", np.int64), ("seen", float), ("state", float, (3, 2)), ("spread", float, (3, 2, 2))]
)


class Tracking(Detector):
    """A detector whose faces have `track` and `distance`.

    Args:
        detector: finds the faces.
        patience: seconds for which a track outlives its last face.
    """

    @checked
    def __init__(
        self, detector: Detector, patience: Annotated[float, Field(ge=0, le=10)] = 1.0
    ) -> None:
        super().__init__()
        self.detector, self.patience = detector, patience
        self.takes_coarse_depth = detector.takes_coarse_depth
        self.reads_infrared, self.is_light = detector.reads_infrared, detector.is_light
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._tracks = np.empty(0, _TRACK)
        self._started = self._frames = 0
        self._time = 0.0

    @property
    def live(self) -> frozenset[int]:
        """The tracks that may yet get a face. Any other that has been seen has ended for good."""
        return frozenset(self._tracks["number"].tolist())

    def forward(self, frames: Frames) -> Detections:
        found = self.detector(frames)
        focal = focal_length(frames)
        guessed = FACE_HEIGHT * focal / box_sizes(found.boxes)[:, 1]
        distance = torch.zeros_like(guessed)
        if frames.depth is not None:
            measured = box_distances(frames.depth, found.frame, found.boxes / frames.depth_step)
            # At any other distance it is something in the way, or the room seen past the face.
            distance = measured.where((measured / guessed).log().abs() < _PLAUSIBLE, 0)
        found = replace(found, distance=distance, frame_count=len(frames))
        places, errors = _places(box_centres(found.boxes) / focal, distance, guessed)
        frame, track = found.frame.cpu().numpy(), np.empty(len(found), np.int64)
        for row, time in enumerate(frame_times(frames, self._frames)):
            here = frame == row
            self._advance(time)
            track[here] = self._assign(places[here], errors[here])
        self._frames += len(frames)
        return replace(found, track=torch.from_numpy(track).to(found.frame.device))

    def _advance(self, time: float) -> None:
        """End the tracks that have waited too long, and move the rest on at their own speed."""
        step, self._time = max(0.0, time - self._time), time
        tracks = self._tracks[np.abs(time - self._tracks["seen"]) <= self.patience + 1e-6]
        move = np.array([[1, step], [0, 1]])
        drift = _AGILITY * np.array([[step**3 / 3, step**2 / 2], [step**2 / 2, step]])
        per_metre = np.exp(-tracks["state"][:, 2, 0])[:, None, None, None]
        tracks["spread"] = move @ tracks["spread"] @ move.T + drift * per_metre**2
        tracks["state"] = tracks["state"] @ move.T
        self._tracks = tracks

    def _assign(self, places: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """(F,) track numbers for one frame's (F, 3) places and their variances."""
        tracks = self._tracks
        misses = places - tracks["state"][:, None, :, 0]
        variances = errors + tracks["spread"][:, None, :, 0, 0]
        surprise = (misses**2 / variances).sum(2)
        doubt = (_MOST_DOUBT * np.exp(-tracks["state"][:, None, 2:, 0])) ** 2
        near = (misses**2 / np.minimum(variances, errors + doubt)).sum(2) < _GATE
        # The log term makes a track that knows where it is win over one that is lost.
        cost = np.where(near, surprise + np.log(variances).sum(2), _FORBIDDEN)
        old, face = linear_sum_assignment(cost)
        allowed = cost[old, face] < _FORBIDDEN
        old, face = old[allowed], face[allowed]

        gain = tracks["spread"][old, :, :, 0] / variances[old, face, :, None]
        tracks["state"][old] += gain * misses[old, face, :, None]
        tracks["spread"][old] -= gain[..., None] * tracks["spread"][old, :, :1]
        tracks["seen"][old] = self._time

        numbers = np.full(len(places), -1)
        numbers[face] = tracks["number"][old]
        new = numbers < 0
        numbers[new] = self._start(places[new], errors[new])
        return numbers

    def _start(self, places: np.ndarray, errors: np.ndarray) -> np.ndarray:
        tracks = np.zeros(len(places), _TRACK)
        tracks["number"], tracks["seen"] = self._started + np.arange(len(places)), self._time
        tracks["state"][..., 0], tracks["spread"][..., 0, 0] = places, errors
        tracks["spread"][..., 1, 1] = (_FIRST_SPEED * np.exp(-places[:, 2:])) ** 2
        self._tracks = np.concatenate([self._tracks, tracks])
        self._started += len(places)
        return tracks["number"]


def _places(directions: Tensor, measured: Tensor, guessed: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """(K, 3) places and the variance of each coordinate."""
    distance = measured.where(measured > 0, guessed).cpu().double().numpy()
    places = np.column_stack([directions.cpu().numpy(), np.log(distance)])
    errors = np.repeat((_PLACE_ERROR / distance[:, None]) ** 2, 3, axis=1)
    errors[:, 2] += np.where(measured.cpu().numpy() > 0, _DEPTH_ERROR, _SIZE_ERROR) ** 2
    return places, errors
