"""The pixels round a face, not resampled, which wait until it is known to be a best shot."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rgbd_face.ops.registration import enlarge, enlarge_depth
from rgbd_face.structures import Detections, Frames
from rgbd_face.structures.faces import MODALITIES

# The side of a shot's pixels over its face's: room for a crop that landmarks turn and shift.
_MARGIN = 1.6


class CutOuts:
    """Of K faces, whose (K,) `frame` and (K, 4) `boxes` the host knows."""

    def __init__(self, frames: Frames, frame: np.ndarray, boxes: np.ndarray) -> None:
        self._frame, step = frame, frames.depth_step
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        reach = (boxes[:, 2:] - boxes[:, :2]).max(1, keepdims=True) * _MARGIN / 2
        windows = np.hstack([np.floor((centres - reach) / step), np.ceil((centres + reach) / step)])
        windows = windows.clip(min=0).astype(int)
        self._corners = (windows[:, :2] * step).astype(np.float32)
        self._pictures = {m: p for m in MODALITIES if (p := getattr(frames, m)) is not None}
        self._windows = {
            name: np.minimum(windows * (step if name == "rgb" else 1), pictures.shape[:1:-1] * 2)
            for name, pictures in self._pictures.items()
        }

    def wanted(self, found: Detections) -> list[Tensor]:
        """What the host needs for `each`, given the faces as they were finally placed."""
        pixels = [_in_windows(p, self._frame, self._windows[m]) for m, p in self._pictures.items()]
        return [*pixels, found.boxes, *([] if found.landmarks is None else [found.landmarks])]

    def each(self, arrays: list[np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
        """Each face's (h, w, C) pictures, with its `boxes` and `landmarks` in them."""
        pictures = {}
        for (name, windows), pixels in zip(self._windows.items(), arrays, strict=False):
            sizes = (windows[:, 2:] - windows[:, :2])[:, ::-1]
            pieces = zip(np.split(pixels, sizes.prod(1).cumsum()), sizes, strict=False)
            pictures[name] = [piece.reshape(*size, pixels.shape[1]) for piece, size in pieces]
        boxes, *landmarks = arrays[len(pictures) :]
        for face, corner in enumerate(self._corners):
            place = {"boxes": boxes[face] - np.tile(corner, 2)}
            if landmarks:
                place["landmarks"] = landmarks[0][face] - corner
            yield place | {name: pieces[face] for name, pieces in pictures.items()}


def _in_windows(pictures: Tensor, frame: np.ndarray, windows: np.ndarray) -> Tensor:
    """(pixels, C) of (K, 4) windows, row by row and end to end."""
    pictures = pictures.permute(0, 2, 3, 1)
    if pictures.device.type == "cpu":
        cuts = zip(frame, *windows.T, strict=True)
        return torch.cat([pictures[n, y1:y2, x1:x2].flatten(0, 1) for n, x1, y1, x2, y2 in cuts])
    width, height = (windows[:, 2:] - windows[:, :2]).T
    areas = width * height
    table = np.stack([areas, frame, *windows.T[:2], width, areas.cumsum() - areas])
    columns, total = torch.from_numpy(table).to(pictures.device), int(areas.sum())
    n, left, top, across, start = columns[1:].repeat_interleave(columns[0], 1, output_size=total)
    place = torch.arange(total, device=pictures.device) - start
    return pictures[n, top + place // across, left + place % across]


def as_frame(cut_out: dict[str, np.ndarray], index: int, track: int) -> tuple[Frames, Detections]:
    """One of `CutOuts.each` as a small frame with all its modalities on one grid, and its face."""
    rows = {name: torch.from_numpy(array)[None] for name, array in cut_out.items()}
    pictures = {name: rows[name].permute(0, 3, 1, 2) for name in MODALITIES if name in rows}
    height, width = next(iter(pictures.values())).shape[2:]
    images: Any = {
        name: (enlarge_depth if name == "depth" else enlarge)(picture, (height, width))
        for name, picture in pictures.items()
    }
    place = torch.tensor([0]), rows["boxes"], rows.get("landmarks")
    found = Detections(*place, track=torch.tensor([track]))
    return Frames(**images, index=torch.tensor([index])), found
