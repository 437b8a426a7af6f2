"""Data sets that are a table of image files."""

from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import xxhash
from torch import Tensor
from torch.nn.functional import interpolate
from tqdm import tqdm

from rgbd_face.datasets.face_set import StoredFaceSet
from rgbd_face.datasets.geometry import check_inside, check_landmarks, read_geometry
from rgbd_face.datasets.stacking import Images, alike, size_of, stacked
from rgbd_face.datasets.store import FaceStore, write_crops
from rgbd_face.errors import UserError
from rgbd_face.files.cache import Entry, fingerprint
from rgbd_face.files.images import read_map, read_rgb
from rgbd_face.ops.cropping import Cropper, face_median
from rgbd_face.ops.regions import box_regions
from rgbd_face.parts import describe
from rgbd_face.structures import Detections, Faces
from rgbd_face.structures.faces import MODALITIES, Modality, real_subjects

# Metres. A face outside this range was read in the wrong units.
_NEAREST, _FARTHEST = 0.2, 16.0
# Few, since a row can be a photograph of 150 MB.
_ROWS_PER_THREAD = 4

Row = dict[str, str]


@contextmanager
def _naming(row: Row) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        raise UserError(f"{row['origin']}: {error}") from None


def _rows(table: pd.DataFrame) -> Iterator[Row]:
    """Each row's origin and files."""
    names = [name for name in ("origin", *MODALITIES) if name in table]
    for cells in zip(*(np.asarray(table[name]) for name in names), strict=True):
        yield dict(zip(names, cells, strict=True))


def _content_hashes(table: pd.DataFrame, modalities: list[Modality], faces: Detections) -> Tensor:
    """(N,) int64, from the bytes of each row's files and its box."""
    hashes = np.empty(len(table), np.uint64)
    rows = tqdm(_rows(table), "checking", len(table), leave=False, unit="face", delay=1)
    for position, (row, box) in enumerate(zip(rows, faces.boxes.numpy(), strict=True)):
        digest = xxhash.xxh3_64(box.tobytes())
        for name in filter(row.get, modalities):
            with _naming(row):
                if not (path := Path(row[name])).is_file():
                    raise UserError(f"the {name} file {path} does not exist.")
                digest.update(name.encode() + path.read_bytes())
        hashes[position] = digest.intdigest()
    return torch.from_numpy(hashes.view(np.int64))


class FaceFiles(StoredFaceSet):
    """Reads, checks, crops and caches. A subclass only lists the files.

    Args:
        path: the data set's file or folder.
        depth_scale: units per metre in its 16-bit and float depth files.
    """

    name: str

    def __init__(self, path: str | Path, depth_scale: float) -> None:
        self.path, self.depth_scale = Path(path).expanduser(), depth_scale
        if not str(path) or not self.path.exists():
            raise UserError(f"The {self.name} path '{path}' does not exist.")

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """Text, a row per face: `subject`, `origin`, a path per modality, and any other labels."""

    def check_uncropped(self, image: Tensor) -> None:
        """Refuse a (C, H, W) image that has no box and is known not to be a crop."""

    def open(
        self, cropper: Cropper, device: torch.device, table: pd.DataFrame | None = None
    ) -> FaceStore:
        """`table` is some rows of `self.table()`. No other row's files are read or cached."""
        table = (self.table() if table is None else table).reset_index(drop=True)
        modalities = [name for name in MODALITIES if name in table and (table[name] != "").any()]
        faces = read_geometry(table)
        contents = _content_hashes(table, modalities, faces)

        def write(folder: Path) -> None:
            write_crops(folder, self._crop(table, faces, cropper.to(device), device), len(table))

        settings = (self.name, self.depth_scale, describe(cropper), modalities)
        identity = fingerprint(settings, contents, faces.tensors())
        entry = Entry("crops", identity, write, real_subjects(table))
        return FaceStore.on_disk(entry, table.assign(content_hash=contents.numpy()), identity)

    def _read(self, row: Row, box: np.ndarray) -> Images:
        """One row's modalities, all of one size."""
        with _naming(row):
            paths = {name: Path(row[name]) for name in MODALITIES if row.get(name)}
            images: Images = {
                n: (read_rgb if n == "rgb" else read_map)(p) for n, p in paths.items()
            }
            if not images:
                raise UserError("there is no rgb, depth or ir file.")
            if "depth" in images and images["depth"].is_floating_point():
                images["depth"] /= self.depth_scale
            largest = max(images.values(), key=lambda image: image[0].numel())
            size = largest.shape[1:]
            if np.isnan(box).any():
                self.check_uncropped(largest)
                # Each image is the whole crop, at its own sensor's resolution.
                return {
                    name: image if image.shape[1:] == size else _enlarge(name, image, size)
                    for name, image in images.items()
                }
            if any(image.shape[1:] != size for image in images.values()):
                sizes = ", ".join(f"{n} is {i.shape[2]}x{i.shape[1]}" for n, i in images.items())
                raise UserError(f"{sizes}. One box needs images registered to one size.")
            check_inside(box.tolist(), size[1], size[0])
            return images

    def _read_all(self, table: pd.DataFrame, boxes: Tensor) -> Iterator[Images]:
        threads, rows = torch.get_num_threads(), zip(_rows(table), boxes.numpy(), strict=True)
        with ThreadPoolExecutor(threads) as pool:
            while part := list(islice(rows, _ROWS_PER_THREAD * threads)):
                yield from pool.map(self._read, *zip(*part, strict=True))

    def _crop(
        self, table: pd.DataFrame, faces: Detections, cropper: Cropper, device: torch.device
    ) -> Iterator[tuple[list[int], Faces]]:
        images = self._read_all(table, faces.boxes)
        for group in alike(tqdm(images, "reading", len(table), leave=False, unit="face", delay=1)):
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
                    f"{origin}: at depth_scale={self.depth_scale:g} units per metre, the "
                    f"face is {distance:.3g} m away. Set data.depth_scale: 1000 for millimetres, "
                    "1 for metres."
                )


def _enlarge(modality: str, image: Tensor, size: torch.Size) -> Tensor:
    # Nearest for the maps, so that no hole is blended in.
    mode = "bilinear" if modality == "rgb" else "nearest-exact"
    return interpolate(image[None].float(), size, mode=mode)[0].to(image.dtype)
