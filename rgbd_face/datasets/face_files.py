"""Data sets that are a table of image files."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from rgbd_face.datasets.face_set import StoredFaceSet
from rgbd_face.datasets.geometry import check_inside, check_landmarks, read_geometry, with_boxes
from rgbd_face.datasets.locating import Locator
from rgbd_face.datasets.principal_face import NO_FACE, SEVERAL_FACES
from rgbd_face.datasets.protocols import SplitRule
from rgbd_face.datasets.reading import Row, content_hashes, pixel_hash, read_file, read_rows
from rgbd_face.datasets.stacking import Images, alike, size_of, stacked
from rgbd_face.datasets.store import FaceStore, write_crops
from rgbd_face.errors import UserError
from rgbd_face.files.box_headers import with_standard_headers
from rgbd_face.files.cache import Entry, cached, fingerprint
from rgbd_face.ops.cropping import Cropper, face_median
from rgbd_face.ops.regions import box_regions
from rgbd_face.parts import describe
from rgbd_face.structures import Detections, Faces
from rgbd_face.structures.faces import MODALITIES, PIXEL_HASHES, real_subjects

log = logging.getLogger(__name__)

# Metres. A face outside this range was read in the wrong units.
_NEAREST, _FARTHEST = 0.2, 16.0
# Leaving out more of a set's pictures than this would leave only its easy ones.
_MOST_LEFT_OUT = 0.1
_FAILURES = {NO_FACE: "no face was found", SEVERAL_FACES: "none of its faces stands out"}
_PIXELS = "pixel_hashes.npy"


class FaceFiles(StoredFaceSet):
    """Reads, checks, crops and caches. A subclass only lists the files.

    Args:
        path: the data set's file or folder.
        depth_scale: units per metre in its 16-bit and float depth files.
        cropped: whether the pictures with no box are face crops; None judges by their faces.
            True takes pictures and boxes as they are, and runs no detector.
    """

    def __init__(
        self, path: str | Path, depth_scale: float = 1000, cropped: bool | None = None
    ) -> None:
        self.path, self.depth_scale, self.cropped = Path(path).expanduser(), depth_scale, cropped
        if not str(path) or not self.path.exists():
            raise UserError(f"The {self.name} path '{path}' does not exist.")

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """Text, a row per face: `subject`, `origin`, a path per modality, and any other labels."""

    def open(
        self, cropper: Cropper, device: torch.device, table: pd.DataFrame | None = None
    ) -> FaceStore:
        """`table` is some rows of `self.table()`. No other row's files are read or cached."""
        table = (self.table() if table is None else table).reset_index(drop=True)
        table = with_standard_headers(table)
        faces, left_out = read_geometry(table), list[str]()
        table = table.assign(content_hash=content_hashes(table, faces.boxes).numpy())
        if not self.cropped:
            table, faces, left_out = self._located(table, faces, cropper, Locator(device))

        def write(folder: Path) -> None:
            pixels = np.zeros((len(MODALITIES), len(table)), np.int64)
            crops = self._crop(table, faces, cropper.to(device), device, pixels)
            write_crops(folder, crops, len(table))
            np.save(folder / _PIXELS, pixels)

        settings = (self.name, self.depth_scale, describe(cropper))
        identity = fingerprint(settings, _contents(table), faces.tensors())
        entry = Entry("crops", identity, write, real_subjects(table))
        pixels = zip(PIXEL_HASHES.values(), np.load(entry.folder / _PIXELS), strict=True)
        labels = table.assign(**{column: hashes for column, hashes in pixels if hashes.any()})
        return replace(FaceStore.on_disk(entry, labels, identity), left_out=left_out)

    def open_for(
        self, rule: SplitRule, cropper: Cropper, device: torch.device, learns: bool
    ) -> FaceStore:
        return self.open(cropper, device, rule.needed(self.table(), learns=learns))

    def _located(
        self, table: pd.DataFrame, faces: Detections, cropper: Cropper, locator: Locator
    ) -> tuple[pd.DataFrame, Detections, list[str]]:
        """The rows whose face is known or found, their faces, and a line about each other row."""
        boxes, landmarks = faces.boxes, faces.landmarks
        assert landmarks is not None
        unboxed, outcome = boxes[:, 0].isnan(), torch.zeros(len(table), dtype=torch.int64)
        unmarked = ~unboxed & landmarks[:, 0, 0].isnan()
        if cropper.template is not None and unmarked.any():
            rows = table[unmarked.numpy()]
            landmarks[unmarked] = cached(
                "landmarks",
                _contents(rows),
                lambda: locator.landmarks(rows, boxes[unmarked]),
                real_subjects(rows),
            )["landmarks"]
        if not unboxed.any():
            return table, faces, []
        rows, given = table if unboxed.all() else table[unboxed.numpy()], landmarks[unboxed]
        found = cached(
            "boxes",
            (_contents(rows), given, self.cropped),
            lambda: locator.faces(rows, given, may_be_crops=self.cropped is None),
            real_subjects(rows),
        )
        boxes[unboxed], landmarks[unboxed] = found["boxes"], found["landmarks"]
        outcome[unboxed] = found["outcome"]
        kept = outcome >= 0
        failed = zip(table["origin"][~kept.numpy()], outcome[~kept].tolist(), strict=True)
        left_out = [f"{origin}: {_FAILURES[why]}" for origin, why in failed]
        _report(left_out, len(table))
        # A face found in a picture is other data than the whole of that picture.
        table["content_hash"] ^= (unboxed & boxes[:, 0].isfinite()).long().numpy()
        table = with_boxes(table, boxes, unboxed)[kept.numpy()].reset_index(drop=True)
        return table, faces[kept] if left_out else faces, left_out

    def _crop(
        self,
        table: pd.DataFrame,
        faces: Detections,
        cropper: Cropper,
        device: torch.device,
        pixels: np.ndarray,
    ) -> Iterator[tuple[list[int], Faces]]:
        """Batches of crops with their rows. `pixels` (modalities, N) gets each picture's hash."""
        given = faces.boxes.numpy()

        def read(position: int, row: Row) -> Images:
            images: Images = {name: read_file(row, name) for name in MODALITIES if row.get(name)}
            pixels[:, position] = [pixel_hash(images[n]) if n in images else 0 for n in MODALITIES]
            if "depth" in images and images["depth"].is_floating_point():
                images["depth"] /= self.depth_scale
            return _of_one_size(images, given[position])

        for group in alike(read_rows(table, read, "reading")):
            positions, members = list(group), list(group.values())
            chosen, own_rows = faces[positions], table.iloc[positions]
            whole = torch.tensor([(0.0, 0.0, *size_of(member)) for member in members])
            boxes = torch.where(chosen.boxes.isnan(), whole, chosen.boxes)
            found = Detections(torch.arange(len(group)), boxes, chosen.landmarks)
            check_landmarks(own_rows, found)
            frames = stacked(members, repeat_border=cropper.reach is None).to(device)
            found = found.to(device)
            if frames.depth is not None and frames.depth.is_floating_point():
                self._check_units(own_rows, frames.depth, found)
            yield positions, cropper(frames, found)

    def _check_units(self, rows: pd.DataFrame, depth: Tensor, found: Detections) -> None:
        distances = face_median(depth, found.frame, box_regions(found.boxes)).tolist()
        for origin, distance in zip(rows["origin"], distances, strict=True):
            if distance and not _NEAREST <= distance <= _FARTHEST:
                raise UserError(
                    f"{origin}: at depth_scale={self.depth_scale:g} units per metre, the face is "
                    f"{distance:.3g} m away. Set data.depth_scale: 1000 for millimetres, 1 for "
                    "metres."
                )


def _contents(table: pd.DataFrame) -> Tensor:
    return torch.tensor(table["content_hash"].to_numpy())


def _report(left_out: list[str], count: int) -> None:
    if len(left_out) > max(2, _MOST_LEFT_OUT * count) or len(left_out) >= count / 2:
        raise UserError(
            f"{left_out[0]}. The person's face is not found in {len(left_out)} of {count} "
            "pictures. Give their boxes as x1,y1,x2,y2 in a manifest, or remove them. If the "
            "pictures are face crops, set data.cropped=true."
        )
    if left_out:
        heading = f"Left out {len(left_out)} of {count} pictures. Crop them or give their boxes:"
        log.warning("\n  ".join([heading, *left_out[:20], *["..."] * (len(left_out) > 20)]))


def _of_one_size(images: Images, box: np.ndarray) -> Images:
    size = max(images.values(), key=lambda image: image[0].numel()).shape[1:]
    others = {name: image for name, image in images.items() if image.shape[1:] != size}
    if np.isnan(box).any():  # Each image is the whole crop, at its own sensor's resolution.
        return images | {name: _enlarge(name, image, size) for name, image in others.items()}
    if others:
        sizes = ", ".join(f"{n} is {i.shape[2]}x{i.shape[1]}" for n, i in images.items())
        raise UserError(f"{sizes}. Images that are not face crops must be registered to one size.")
    check_inside(box.tolist(), size[1], size[0])
    return images


def _enlarge(modality: str, image: Tensor, size: torch.Size) -> Tensor:
    # Nearest for the maps, so that no hole is blended in.
    mode = "bilinear" if modality == "rgb" else "nearest-exact"
    return interpolate(image[None].float(), size, mode=mode)[0].to(image.dtype)
