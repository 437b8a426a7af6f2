"""The face network on whole frames."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from rgbd_face.detection.base import Detector, Score, rising
from rgbd_face.detection.landmarks import refine_landmarks
from rgbd_face.detection.lighting import whole_pictures
from rgbd_face.detection.yunet import YuNet
from rgbd_face.ops.nms import batched_nms
from rgbd_face.ops.padding import Lengths, constant, keep, look_up, put, rows_where, take
from rgbd_face.ops.roi import box_centres, box_sizes, boxes_around, pick_grid, roi_align
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames

# Two boxes with a larger IoU are one face.
SAME_FACE = 0.3
# YuNet is sure of faces up to about this many pixels high, and has lost them at twice that.
_LARGEST = 512
# Each level of the image pyramid is this many times smaller, and so costs next to nothing.
_SHRINK = 8
# A face over this height is found again in a patch: so many pixels, and so many faces, across.
_LARGE, _PATCH, _PATCH_FACES = 360, 256, 1.6
_LIKE_A_FACE = 0.4
# A face with this score is one even where it overlaps a large face, as a child's may.
_BEYOND_DOUBT = 0.9
# Pixels of height below which better landmarks do not make a face's features better.
_WORTH_REFINING = 56


class YuNetDetector(Detector):
    """What the detectors that use YuNet share."""

    def __init__(self, min_score: float) -> None:
        super().__init__()
        self.min_score, self.network = min_score, YuNet()
        self._lengths = Lengths()

    def _unpadded(self, frames: Frames, search: Callable[[], Detections]) -> Detections:
        """What `search` finds, for which the host waits once."""

        def work() -> tuple[Detections, list[Tensor]]:
            found = search()
            return found, [(found.frame >= 0).sum()]

        found, (count,) = self._lengths.run(list(frames.tensors().values()), work)
        return with_facing(replace(found[: int(count)], frame_count=len(frames)))

    def refine(self, frames: Frames, found: Detections) -> Detections:
        rows = rows_where(box_sizes(found.boxes)[:, 1] >= _WORTH_REFINING)
        if frames.rgb is None or found.landmarks is None or not len(rows):
            return found
        refined = refine_landmarks(self.network, frames.rgb, take(found, rows))
        return replace(found, landmarks=put(found.landmarks.clone(), rows, refined))


class FaceDetector(YuNetDetector):
    """YuNet on every pixel of every frame. It needs no depth."""

    takes_coarse_depth = takes_unrelated_photos = True
    reads_infrared = False

    @checked
    def __init__(self, min_score: Score = 0.6) -> None:
        super().__init__(min_score)

    def forward(self, frames: Frames) -> Detections:
        pictures = whole_pictures(frames, "face")
        return self._unpadded(frames, lambda: scan(self.network, pictures, self.min_score))


def scan(network: YuNet, pictures: Tensor, min_score: float) -> Detections:
    """The faces of every size in (N, 3, H, W) pictures, by frame and then best first."""
    found = distinct(network(pictures, min_score))
    if min(pictures.shape[2:]) <= _LARGEST:
        return found
    large = _large_faces(network, pictures, min_score)
    if not len(large):
        return found
    assert found.scores is not None
    # An eye or an ear of a large face can pass for a small one.
    offsets = (box_centres(found.boxes)[:, None] - box_centres(large.boxes)).abs()
    within = (offsets < 0.7 * box_sizes(large.boxes)).all(2) & (found.frame[:, None] == large.frame)
    own = (found.scores >= _BEYOND_DOUBT) & (box_sizes(found.boxes)[:, 1] < _LARGE)
    return distinct(Detections.merge([keep(found, own | ~within.any(1)), large]))


def _large_faces(network: YuNet, pictures: Tensor, min_score: float) -> Detections:
    count, _, height, width = pictures.shape
    rows = torch.arange(count, device=pictures.device)
    whole = constant((0, 0, width, height), pictures.device).expand(count, 4)
    small = pick_grid(pictures, rows, whole, 2 * width // _SHRINK, 2 * height // _SHRINK)
    hints = scan(network, avg_pool2d(small.float(), 2), min(min_score, _LIKE_A_FACE))
    hints = keep(hints, box_sizes(hints.boxes)[:, 1] * _SHRINK > _LARGE)
    if not len(hints):
        return hints
    sides = box_sizes(hints.boxes)[:, 1:] * _SHRINK * _PATCH_FACES
    squares = boxes_around(box_centres(hints.boxes) * _SHRINK, sides)
    found = network(roi_align(pictures, hints.frame, squares, _PATCH), min_score)
    found = keep(found, box_sizes(found.boxes)[:, 1] > _PATCH / _PATCH_FACES / 2)
    return distinct(from_patches(found, hints.frame, squares[:, :2], sides[:, 0] / _PATCH))


def distinct(found: Detections) -> Detections:
    """The best box of each face, by frame and then best first."""
    assert found.scores is not None
    return take(found, batched_nms(found.frame, found.boxes, found.scores, SAME_FACE))


def from_patches(found: Detections, frame: Tensor, corners: Tensor, scales: Tensor) -> Detections:
    """Move faces from P patches to their frames, given each patch's (P,) frame, (P, 2) top left
    corner and (P,) frame pixels per patch pixel."""
    assert found.landmarks is not None
    corner, scale = corners[found.frame], scales[found.frame, None]
    boxes = found.boxes * scale + corner.repeat(1, 2)
    landmarks = found.landmarks * scale[:, None] + corner[:, None]
    return Detections(look_up(frame, found.frame), boxes, landmarks, found.scores)


def with_facing(found: Detections) -> Detections:
    """In profile the eyes draw together, and on the back of a head the network is never sure."""
    assert found.landmarks is not None
    assert found.scores is not None
    eye_gap = (found.landmarks[:, 1] - found.landmarks[:, 0]).norm(dim=1)
    frontal = rising(eye_gap / box_sizes(found.boxes)[:, 1], 0.04, 0.32)
    return replace(found, facing=frontal.minimum(rising(found.scores, 0.7, 0.93)))
