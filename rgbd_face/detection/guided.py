"""The face network on small regions that depth and recent faces point to."""

import math
from dataclasses import replace
from typing import Literal

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from rgbd_face.detection.base import (
    FACE_HEIGHT,
    Score,
    focal_length,
    frame_times,
    require,
)
from rgbd_face.detection.face import YuNetDetector, distinct, from_patches, scan
from rgbd_face.detection.lighting import (
    colour_patches,
    dim_pictures,
    infrared_patches,
    whole_pictures,
)
from rgbd_face.detection.proposals import propose_heads
from rgbd_face.detection.recent import RecentFaces
from rgbd_face.ops.nms import rank_in_frame
from rgbd_face.ops.padding import keep, look_up, rows_where
from rgbd_face.ops.roi import box_centres, box_sizes, boxes_around
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames

# A region is this many times as high as the face expected in it.
_REGION_FACES = 2.6
# Its side in pixels in the coarse pass, and in the refinement of anything like a face. Even a plain
# face is refined, for its landmarks.
_COARSE, _FINE, _LIKE_A_FACE = 96, 160, 0.2
# A face found there may be this many times smaller or larger than expected.
_SIZE_TOLERANCE = 1.9
# Proposals are searched if they score the first, or the second and are among a frame's best.
_SURE_PROPOSAL, _POSSIBLE_PROPOSAL = 0.88, 0.4
# How many are the best: usually, and on every few frames, so that clutter hides nobody for long.
_USUAL_PROPOSALS, _THOROUGH_PROPOSALS, _THOROUGH_EVERY = 6, 32, 8
# A full-frame scan sees so much that its bar is higher.
_SCANNED_FACE = 0.5
_PIXELS_A_SECOND = 1920 * 1080
# Only a face of this score is followed, since a doubtful one would repeat a mistake for ever.
_SURE_FACE = 0.75
# Each round looks, in all frames at once, where the round before last saw a face.
_ROUNDS = 4


class GuidedDetector(YuNetDetector):
    """Searches where depth shows a head, where a face just was, and now and then everywhere.

    A region is cut so that its face has the size that the network likes, and is brightened if dim.
    In the dark, infrared is searched too. A frame without depth is searched whole.

    Args:
        min_score: the least score of a face.
        sweep: seconds between full-frame scans, or None for none. "auto" is 1 at 1080p, and less
            for smaller frames, which cost less.
    """

    takes_coarse_depth = is_light = takes_unrelated_photos = True

    @checked
    def __init__(
        self, min_score: Score = 0.7, sweep: NonNegativeFloat | Literal["auto"] | None = "auto"
    ) -> None:
        super().__init__(min_score)
        self.sweep = sweep
        self.reset()

    def reset(self) -> None:
        self._frames = 0
        self._last_time: Tensor | None = None
        self._recent: list[RecentFaces] = []

    def forward(self, frames: Frames) -> Detections:
        if frames.ir is None:
            require(frames, "rgb", "guided")
        if frames.depth is None and self.sweep is not None:
            pictures = whole_pictures(frames, "guided")
            return self._unpadded(frames, lambda: self._scan(pictures, self.min_score))
        depth = require(frames, "depth", "guided with detector.sweep=null")
        times, recent = frame_times(frames, self._frames), self._recent

        def search() -> Detections:
            frame, regions = self._head_regions(depth, focal_length(frames) / frames.depth_step)
            regions, least = regions * frames.depth_step, min(_LIKE_A_FACE, self.min_score)
            coarse = self._search(frames, frame, regions, _COARSE, least)
            hints = distinct(Detections.merge([coarse, *self._scan_due(frames, depth, times)]))
            faces = self._fine_search(frames, hints.frame, _regions_round(hints.boxes))
            faces, known = self._follow(frames, times, faces, recent)
            self._recent = [known.remembered_at(times[-1])] if len(times) else recent
            return faces

        found = self._unpadded(frames, search)
        self._frames += len(frames)
        self._last_time = times[-1:] if len(times) else self._last_time
        return found

    def _head_regions(self, depth: Tensor, focal: float) -> tuple[Tensor, Tensor]:
        """(K,) frame and (K, 4) square round each place where depth suggests a head."""
        proposals = propose_heads(depth, focal, _POSSIBLE_PROPOSAL, _THOROUGH_PROPOSALS)
        thorough = (proposals.frame + self._frames) % _THOROUGH_EVERY == 0
        best = rank_in_frame(proposals.frame) < _USUAL_PROPOSALS
        proposals = keep(proposals, thorough | best | (proposals.score >= _SURE_PROPOSAL))
        side = _REGION_FACES * FACE_HEIGHT * focal / proposals.distance
        return proposals.frame, boxes_around(proposals.centre, side[:, None])

    def _fine_search(self, frames: Frames, frame: Tensor, regions: Tensor) -> Detections:
        return distinct(self._search(frames, frame, regions, _FINE, self.min_score))

    def _search(
        self, frames: Frames, frame: Tensor, regions: Tensor, pixels: int, min_score: float
    ) -> Detections:
        found, dark = [], torch.ones_like(frame, dtype=torch.bool)
        if frames.rgb is not None:
            patches, dark = colour_patches(frames.rgb, frame, regions, pixels)
            found.append(self._faces_in(patches, frame, regions, min_score))
        if frames.ir is not None and (len(rows := rows_where(dark)) or not found):
            frame, regions = look_up(frame, rows), regions[rows]
            patches = infrared_patches(frames, frame, regions, pixels)
            found.append(self._faces_in(patches, frame, regions, min_score))
        return Detections.merge(found)

    def _faces_in(
        self, patches: Tensor, frame: Tensor, regions: Tensor, min_score: float
    ) -> Detections:
        found, pixels = self.network(patches, min_score), patches.shape[-1]
        size = box_sizes(found.boxes)[:, 1] * _REGION_FACES / pixels
        off_centre = (box_centres(found.boxes) / pixels - 0.5).abs().amax(1)
        # A face at the rim is cut off, and belongs to a neighbour with a region of its own.
        found = keep(found, (size.log().abs() < math.log(_SIZE_TOLERANCE)) & (off_centre < 0.33))
        return from_patches(found, frame, regions[:, :2], box_sizes(regions)[:, 0] / pixels)

    def _scan(self, pictures: Tensor, min_score: float) -> Detections:
        """A dim picture is searched as it is too, since gain would burn out a lit face in it."""
        found, (rows, brightened) = scan(self.network, pictures, min_score), dim_pictures(pictures)
        if not len(rows):
            return found
        more = scan(self.network, brightened, min_score)
        return distinct(Detections.merge([found, replace(more, frame=look_up(rows, more.frame))]))

    def _scan_due(self, frames: Frames, depth: Tensor, times: Tensor) -> list[Detections]:
        """The first frame of each interval is scanned, and any whose depth is blank."""
        if self.sweep is None or frames.rgb is None:
            return []
        interval = self.sweep
        if interval == "auto":
            interval = min(1.0, math.prod(frames.rgb.shape[2:]) / _PIXELS_A_SECOND)
        before = times[:1] - torch.inf if self._last_time is None else self._last_time
        slots = ((torch.cat([before, times]) + 1e-6) / max(interval, 1e-9)).floor()
        rows = rows_where((slots.diff() != 0) | (depth[..., ::8, ::8].amax((1, 2, 3)) == 0))
        if not len(rows):
            return []
        found = self._scan(frames.rgb[rows], min(_SCANNED_FACE, self.min_score))
        return [replace(found, frame=look_up(rows, found.frame))]

    def _follow(
        self, frames: Frames, times: Tensor, faces: Detections, recent: list[RecentFaces]
    ) -> tuple[Detections, RecentFaces]:
        """`faces` with those found where a recent one is missing, and all the sure ones."""
        found = [faces]
        known = RecentFaces.cat([*recent, self._worth_following(faces, times, 0)])
        for round_ in range(_ROUNDS):
            frame, regions = known.missing(round_, self._frames, times)
            if len(frame):
                found.append(self._fine_search(frames, frame, regions))
                more = self._worth_following(found[-1], times, round_ + 1)
                known = RecentFaces.cat([known, more])
        return distinct(Detections.merge(found)) if found[1:] else faces, known

    def _worth_following(self, faces: Detections, times: Tensor, round_: int) -> RecentFaces:
        assert faces.scores is not None
        sure = keep(faces, faces.scores >= _SURE_FACE)
        frame = (sure.frame + self._frames).where(sure.frame >= 0, -1)
        regions, rounds = _regions_round(sure.boxes), torch.full_like(frame, round_)
        return RecentFaces(frame, times[sure.frame], regions, rounds)


def _regions_round(faces: Tensor) -> Tensor:
    return boxes_around(box_centres(faces), box_sizes(faces)[:, 1:] * _REGION_FACES)
