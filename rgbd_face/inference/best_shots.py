"""Best-shot selection: which faces are described as they go by, and which stand for a track."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face.inference.cuts import pixels_leap
from rgbd_face.inference.linking import SURE_LINK
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.registration import enlarge, enlarge_depth
from rgbd_face.ops.roi import box_centres, box_sizes
from rgbd_face.structures import Detections, Faces, Frames
from rgbd_face.structures.faces import MODALITIES, Modality

# Seconds between the samples of a steady track: until it has enough shots, and afterwards.
_SLOT, _LONG_SLOT = 0.2, 1.0
# A face is sampled sooner if it correlates less than this with the last, or is so much better.
_SAME_VIEW, _BETTER = 0.85, 1.25
# A shot with less than this share of the quality of its track's best would only add noise.
_WORST_SHARE = 0.2
# Each shot of a tracklet counts this much less than the last, so that other light gets a turn.
_REPETITION = 0.93
# The side of a shot's pixels over its face's: room for a crop that landmarks turn and shift.
_MARGIN = 1.6
# Faces described at a time. It is fixed, so that no feature depends on the batches of frames.
_FACES_PER_PASS = {"cpu": 16, "cuda": 256}
# Longer features stay on disk, and linking gets a random projection of this length.
_SKETCH = 256


@dataclass(frozen=True)
class Describer:
    """How faces become features.

    descriptor: any module from `Faces` to (N, D) that has `inputs`, on the pipeline's device.
    impostors: the mean and standard deviation of the cosine between different people's faces.
    """

    cropper: Cropper
    descriptor: Any
    impostors: tuple[float, float] | None = None

    @property
    def inputs(self) -> tuple[Modality, ...]:
        return tuple(self.descriptor.inputs)

    @property
    def reads(self) -> tuple[Modality, ...]:
        return tuple(getattr(self.descriptor, "reads", self.inputs))


class _Sample(NamedTuple):
    thumbnail: np.ndarray
    time: float
    quality: float
    usable: int


class Sampler:
    """Takes few faces of a steady track, and every face that is new, doubtful or has changed."""

    def __init__(self, shots: int) -> None:
        self._shots = shots
        self._previous: dict[int, tuple[np.ndarray, float]] = {}
        self._samples: dict[int, _Sample] = {}

    def offer(
        self, track: int, sighting: np.void, thumbnail: np.ndarray, quality: float, telling: bool
    ) -> tuple[bool, float]:
        """Whether to sample a face, and 1 less its correlation with the one before."""
        previous, changed = self._previous.get(track, (thumbnail, 0.0))
        change = 1 - float(thumbnail @ previous)
        self._previous[track] = thumbnail, change
        if sighting["link"] < SURE_LINK or pixels_leap(change, changed):
            self._samples.pop(track, None)  # A tracklet may begin here, and needs its own shots.
        last = self._samples.get(track)
        wanted = telling and (
            last is None
            or thumbnail @ last.thumbnail < _SAME_VIEW
            or quality > _BETTER * last.quality
            or abs(sighting["time"] - last.time) + 1e-3
            >= (_SLOT if last.usable < self._shots else _LONG_SLOT)
        )
        if wanted:
            usable = (last.usable if last else 0) + (quality > 0)
            self._samples[track] = _Sample(thumbnail, sighting["time"], quality, usable)
        return bool(wanted), change

    def keep_only(self, live: frozenset[int]) -> None:
        for track in self._previous.keys() - live:
            del self._previous[track]
            self._samples.pop(track, None)


def best_shots(
    track: np.ndarray, tracklet: np.ndarray, quality: np.ndarray, count: int
) -> np.ndarray:
    """The positions of each track's best `count` of (N,) samples, by track and best first."""

    def rank(group: np.ndarray, value: np.ndarray) -> np.ndarray:
        order = np.lexsort([-value, group])
        return (np.arange(len(order)) - np.searchsorted(group[order], group[order]))[
            order.argsort()
        ]

    best = np.zeros(track.max(initial=-1) + 1)
    np.maximum.at(best, track, quality)
    good = (quality > 0) & (quality >= _WORST_SHARE * best[track])
    chosen = good & (rank(track, good * quality * _REPETITION ** rank(tracklet, quality)) < count)
    order = np.lexsort([-quality, track])
    return np.asarray(order[chosen[order]])


class Spool:
    """Tensors that wait in a file until the recording has ended."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, tensors: dict[str, Tensor]) -> tuple[int, int]:
        """Returns where they are."""
        start = self._file.seek(0, 2)
        return start, self._file.write(save({k: v.cpu().contiguous() for k, v in tensors.items()}))

    def get(self, where: tuple[int, int]) -> dict[str, Tensor]:
        self._file.seek(where[0])
        return load(self._file.read(where[1]))


class FeatureStore:
    """Describes faces in passes of one size. Faces are known by their row in the recording."""

    def __init__(self, describer: Describer, spool: Spool, device: torch.device) -> None:
        self._describer, self._spool = describer, spool
        self._size = _FACES_PER_PASS.get(device.type, 16)
        self._waiting: list[tuple[np.ndarray, Faces]] = []
        self._passes: list[tuple[np.ndarray, np.ndarray, tuple[int, int]]] = []
        self._projection: Tensor | None = None

    def add(self, rows: np.ndarray, frames: Frames, found: Detections) -> None:
        # Colour guides the cleanup of depth, so it is cut whether it is read or not.
        unread: Any = {m: None for m in ("depth", "ir") if m not in self._describer.reads}
        self._waiting.append((rows, self._describer.cropper(replace(frames, **unread), found)))
        self._describe(self._size)

    def _describe(self, least: int) -> None:
        while sum(len(rows) for rows, _ in self._waiting) >= least:
            rows = np.concatenate([rows for rows, _ in self._waiting])
            faces = Faces.cat([faces for _, faces in self._waiting])
            features = self._describer.descriptor(faces[: self._size]).float().cpu()
            sketch = normalize(features)
            if (length := features.shape[1]) > _SKETCH:
                if self._projection is None:
                    noise = torch.randn(length, _SKETCH, generator=torch.Generator().manual_seed(0))
                    self._projection = torch.linalg.qr(noise).Q
                sketch = sketch @ self._projection
            done = rows[: self._size], sketch.numpy(), self._spool.put({"features": features})
            self._waiting = [(rows[self._size :], faces[self._size :])]
            self._passes.append(done)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """(N,) rows of the described faces, and their features at no more than 256 values each."""
        self._describe(1)
        if not self._passes:
            return np.empty(0, int), np.empty((0, 0))
        rows, sketches, _ = zip(*self._passes, strict=True)
        return np.concatenate(rows), np.concatenate(sketches)

    def features(self, positions: np.ndarray) -> Tensor:
        """(S, D) whole features of the faces at these positions in what `finish` gave."""
        rows = [
            self._spool.get(self._passes[number][2])["features"][row].clone()
            for number, row in zip(*np.divmod(positions, self._size), strict=True)
        ]
        return torch.stack(rows) if rows else torch.empty(0, 0)


def cut_outs(frames: Frames, found: Detections) -> Iterator[dict[str, Tensor]]:
    """The pixels round each face, not resampled, with its `boxes` and `landmarks` in them."""
    found, step = found.to("cpu"), frames.depth_step
    centres = box_centres(found.boxes)
    reach = box_sizes(found.boxes).amax(1, keepdim=True) * _MARGIN / 2
    corners = ((centres - reach) / step).floor().clamp(min=0) * step
    windows = torch.cat([corners, ((centres + reach) / step).ceil() * step], dim=1).long()
    for face, (frame, window) in enumerate(zip(found.frame.tolist(), windows, strict=True)):
        tensors = {"boxes": found.boxes[face] - corners[face].repeat(2)}
        if found.landmarks is not None:
            tensors["landmarks"] = found.landmarks[face] - corners[face]
        for name in MODALITIES:
            if (pictures := getattr(frames, name)) is not None:
                left, top, right, bottom = (window if name == "rgb" else window // step).tolist()
                tensors[name] = pictures[frame, :, top:bottom, left:right]
        yield tensors


def as_frame(cut_out: dict[str, Tensor], index: int, track: int) -> tuple[Frames, Detections]:
    """One of `cut_outs` as a small frame with all its modalities on one grid, and its face."""
    rows = {name: tensor[None] for name, tensor in cut_out.items()}
    height, width = next(rows[name] for name in MODALITIES if name in rows).shape[2:]
    images: Any = {
        name: (enlarge_depth if name == "depth" else enlarge)(rows[name], (height, width))
        for name in MODALITIES
        if name in rows
    }
    place = torch.tensor([0]), rows["boxes"], rows.get("landmarks")
    return Frames(**images, index=torch.tensor([index])), Detections(
        *place, track=torch.tensor([track])
    )
