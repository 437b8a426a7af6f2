"""Finding the faces that a table gives no box for, and the landmarks that it lacks."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rgbd_face.datasets.geometry import boxes_of_landmarks, within_pictures
from rgbd_face.datasets.principal_face import NO_FACE, SURE, principal_faces
from rgbd_face.datasets.reading import Row, each_row, read_file, read_rows
from rgbd_face.datasets.stacking import Images, alike, size_of, stacked
from rgbd_face.detection.face import FaceDetector, distinct
from rgbd_face.detection.landmarks import refine_landmarks
from rgbd_face.detection.lighting import dim_pictures, whole_pictures
from rgbd_face.errors import UserError
from rgbd_face.ops.roi import box_sizes
from rgbd_face.structures import Detections, Frames

# The share of a picture that its face covers. Above the first it is a crop, and below the last a
# whole photograph. Between them it is what most of its set are, which the middle one decides.
_SURELY_CROP, _LIKELY_CROP, _SURELY_WHOLE = 0.6, 0.4, 0.15
# Sides in pixels: a picture this small is a crop unseen, and so are this small ones of a set in
# which hardly a face is found.
_TINY, _SMALL = 64, 256
# A larger set is judged by so many of its pictures, which spares the detector a million crops.
_SAMPLE = 256


@dataclass(frozen=True)
class Locator:
    """Each method gives tensors with a row for each of the table's. NaN is "not found"."""

    device: torch.device

    @cached_property
    def _detector(self) -> FaceDetector:
        try:
            return FaceDetector().to(self.device)
        except UserError as error:
            raise UserError(
                f"{error} To take pictures and boxes as they are, set data.cropped=true."
            ) from None

    def faces(self, table: pd.DataFrame, landmarks: Tensor, *, may_be_crops: bool) -> Images:
        """`boxes` and `landmarks` of pictures with no box, and `outcome`, which is negative as in
        `principal_faces`. A picture that is a crop keeps the `landmarks` given, and no box.
        """
        if not may_be_crops:
            return self._search(table, landmarks, 0)
        rows = torch.linspace(0, len(table) - 1, min(len(table), _SAMPLE)).round().long()
        found = sample = self._search(table.iloc[rows.numpy()], landmarks[rows], _TINY)
        sure = sample["share"][sample["is_sure"]]
        is_telling = len(sure) >= len(rows) / 5
        are_crops = bool(
            sure.median() >= _LIKELY_CROP if is_telling else sample["side"].median() <= _SMALL
        )
        if len(table) > len(rows):
            is_searched = torch.ones(len(table), dtype=torch.bool)
            if are_crops and not (sure < _SURELY_WHOLE).any():  # Only a larger file may be whole.
                sizes = torch.from_numpy(np.fromiter(map(_bytes, each_row(table, "sizing")), int))
                is_searched = sizes > sizes[rows].max()
            rows = is_searched.nonzero()[:, 0]
            found = self._search(table.iloc[rows.numpy()], landmarks[rows], _TINY)
        is_crop = (found["share"] >= _SURELY_CROP) | (found["side"] <= _TINY)
        if are_crops:
            is_small_face = found["is_sure"] & (found["share"] < _SURELY_WHOLE)
            is_far_larger = found["side"] > max(_SMALL, 3 * float(sample["side"].median()))
            is_crop |= ~is_small_face & ~(is_far_larger & ~(found["share"] >= _LIKELY_CROP))
        every = {
            "boxes": torch.full((len(table), 4), torch.nan),
            "landmarks": landmarks,
            "outcome": torch.zeros(len(table), dtype=torch.int64),
        }
        for name, values in every.items():
            values[rows[~is_crop]] = found[name][~is_crop]
        return every

    def _search(self, table: pd.DataFrame, landmarks: Tensor, skipped_side: int) -> Images:
        """The principal face of each picture over `skipped_side`, or the one at `landmarks`."""
        boxes, landmarks = boxes_of_landmarks(landmarks), landmarks.clone()
        is_given = boxes[:, 0].isfinite()
        scores, outcome = is_given.float(), torch.where(is_given, 0, NO_FACE)
        sizes = torch.empty(len(table), 2)
        # The network pads to 32 pixels. With no more padding, a batch changes no picture's result.
        for group in alike(read_rows(table, _visible, "finding faces"), lambda side: -side // 32):
            rows = torch.tensor(list(group))
            sizes[rows] = torch.tensor([size_of(images) for images in group.values()]).float()
            rows = rows[~is_given[rows] & (sizes[rows].amax(1) > skipped_side)]
            if not len(rows) or "depth" in group[int(rows[0])]:
                continue
            frames = stacked([group[row] for row in rows.tolist()], repeat_border=False)
            pictures = whole_pictures(frames.to(self.device), "face")
            found = self._detect(pictures)
            assert found.scores is not None
            outcome[rows] = chosen = principal_faces(found, sizes[rows])
            rows, chosen = rows[chosen >= 0], chosen[chosen >= 0]
            boxes[rows], scores[rows] = found.boxes[chosen], found.scores[chosen]
            landmarks[rows] = self._refine(pictures, found[chosen])
        boxes, inside = within_pictures(boxes, sizes)
        return {
            **{"boxes": boxes, "landmarks": landmarks, "outcome": outcome},
            **{"share": inside / sizes.prod(1), "side": sizes.amax(1), "is_sure": scores >= SURE},
        }

    def landmarks(self, table: pd.DataFrame, boxes: Tensor) -> Images:
        """The `landmarks` of the face in each box. A box that is its whole picture marks a crop."""
        landmarks = torch.full((len(table), 5, 2), torch.nan)
        for group in alike(read_rows(table, _visible, "finding landmarks")):
            rows = torch.tensor(list(group))
            sizes = torch.tensor([size_of(images) for images in group.values()])
            rows = rows[(box_sizes(boxes[rows]) < sizes - 1).any(1)]
            if not len(rows) or "depth" in group[int(rows[0])]:
                continue
            frames = stacked([group[row] for row in rows.tolist()], repeat_border=True)
            pictures = whole_pictures(frames.to(self.device), "face")
            faces = Detections(torch.arange(len(rows)), boxes[rows])
            landmarks[rows] = self._refine(pictures, faces)
        return {"landmarks": landmarks}

    def _refine(self, pictures: Tensor, faces: Detections) -> Tensor:
        return refine_landmarks(self._detector.network, pictures, faces.to(self.device)).cpu()

    def _detect(self, pictures: Tensor) -> Detections:
        """The faces, on the CPU, in (N, 3, H, W) pictures from 0 to 255, however dim."""
        found, (rows, brightened) = self._detector(Frames(pictures.byte())), dim_pictures(pictures)
        if len(rows):
            more = self._detector(Frames(brightened.byte()))
            found = distinct(Detections.merge([found, replace(more, frame=rows[more.frame])]))
        return found.to("cpu")


def _clearest(row: Row) -> str:
    return next(name for name in ("rgb", "ir", "depth") if row.get(name))


def _bytes(row: Row) -> int:
    return Path(row[_clearest(row)]).stat().st_size


def _visible(_: int, row: Row) -> Images:
    """The picture to look for a face in. Depth gives only its size."""
    picture = read_file(row, name := _clearest(row))
    return {name: picture.float() if name == "ir" else picture}
