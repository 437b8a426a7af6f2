"""The box and landmark columns of a table of faces."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.box_headers import BOX_COLUMNS, LANDMARK_COLUMNS, as_text
from rgbd_face.files.tables import read_numbers, refuse_rows
from rgbd_face.ops.cropping import BOX_ASPECT, TEMPLATE
from rgbd_face.ops.regions import landmark_regions
from rgbd_face.ops.roi import box_sizes, boxes_around
from rgbd_face.structures import Detections

_MIN_SIDE = 4  # pixels
# Detectors' boxes overhang the edge of a picture a little; more than this is a mistake.
_MIN_SHARE_INSIDE = 0.75


def read_geometry(table: pd.DataFrame) -> Detections:
    """Row i is the face in frame i. A box or landmarks that a row lacks are NaN."""
    boxes = _read_group(table, BOX_COLUMNS)
    landmarks = _read_group(table, LANDMARK_COLUMNS).reshape(-1, 5, 2)
    sides = boxes[:, 2:] - boxes[:, :2]
    refuse_rows(
        table,
        (sides < _MIN_SIDE).any(1),
        f"the box is under {_MIN_SIDE} pixels wide or high. x1,y1 and x2,y2 are its top left and "
        "bottom right corners, in pixels.",
    )
    frame = torch.arange(len(table))
    return Detections(frame, torch.from_numpy(boxes), torch.from_numpy(landmarks))


def _read_group(table: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Columns that mean something only together."""
    absent = [name for name in columns if name not in table]
    if absent == columns:
        return np.full((len(table), len(columns)), np.nan, dtype=np.float32)
    group = ",".join(columns)
    if absent:
        row = table["origin"].iloc[0]
        raise UserError(f"{row}: there is no '{absent[0]}' column. Give all of {group} or none.")
    numbers = read_numbers(table, columns)
    empty = np.isnan(numbers)
    refuse_rows(table, empty.any(1) & ~empty.all(1), f"only some of {group} are filled in.")
    return numbers


def check_landmarks(table: pd.DataFrame, faces: Detections) -> None:
    """Refuse landmarks far from their box, which by now is the whole image where none was given."""
    assert faces.landmarks is not None
    corners, points = faces.boxes.view(-1, 2, 2).numpy(), faces.landmarks.numpy()
    offsets = np.abs(points - corners.mean(1, keepdims=True))
    refuse_rows(
        table,
        (offsets > np.diff(corners, axis=1)).any((1, 2)) | (np.ptp(points, axis=1).max(1) < 1),
        "the landmarks do not lie on the face. Give them in pixels, or leave them empty.",
    )


def check_inside(box: list[float], width: int, height: int) -> None:
    x1, y1, x2, y2 = box
    inside = max(0, min(x2, width) - max(x1, 0)) * max(0, min(y2, height) - max(y1, 0))
    if inside < _MIN_SHARE_INSIDE * (x2 - x1) * (y2 - y1):
        raise UserError(
            f"the box {x1:g},{y1:g},{x2:g},{y2:g} reaches outside its {width}x{height} image. "
            "Give x1,y1,x2,y2 in that image's pixels."
        )


def boxes_of_landmarks(landmarks: Tensor) -> Tensor:
    """(K, 5, 2) -> (K, 4) the usual box of a face with those landmarks."""
    regions = landmark_regions(landmarks, torch.tensor(TEMPLATE), in_crop=True)
    widths = 2 * regions[..., 0].norm(dim=1, keepdim=True)
    return boxes_around(regions[..., 2], widths * torch.tensor([1, 1 / BOX_ASPECT]))


def within_pictures(boxes: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """(K, 4) boxes, cut to their (K, 2) pictures if they reach far out, and (K,) areas inside."""
    cut = boxes.clamp(min=0).minimum(sizes.repeat(1, 2))
    inside = box_sizes(cut).prod(1)
    is_far_out = inside <= (_MIN_SHARE_INSIDE + 0.01) * box_sizes(boxes).prod(1)
    return cut.where(is_far_out[:, None], boxes), inside


def with_boxes(table: pd.DataFrame, boxes: Tensor, rows: Tensor) -> pd.DataFrame:
    """The labels with the (N, 4) `boxes` written into the rows that an (N,) mask chooses."""
    if boxes[rows].isnan().all():
        return table
    cells = zip(BOX_COLUMNS, as_text(boxes.numpy().round(1)).T, strict=True)
    return table.assign(**{n: np.where(rows.numpy(), new, table.get(n, "")) for n, new in cells})
