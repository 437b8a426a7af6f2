"""Building `Fusion` with the data that its phases learn from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from pydantic import Field, NonNegativeInt
from tqdm import tqdm

from rgbd_face.datasets.face_files import FaceFiles
from rgbd_face.datasets.face_set import StoredFaceSet
from rgbd_face.datasets.store import FaceStore, in_order, write_crops
from rgbd_face.errors import UserError
from rgbd_face.files.cache import Entry, fingerprint
from rgbd_face.files.images import PICTURE_SUFFIXES
from rgbd_face.files.listing import list_files
from rgbd_face.inference.names_file import typed_names
from rgbd_face.inference.prepared import is_prepared, manifest_rows
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import checked, describe
from rgbd_face.recognition.embedder import EmbedderLike, as_embedder
from rgbd_face.recognition.fusion import ADAPTING, HEADS, Fusion
from rgbd_face.simulation.crowd import render_crowd
from rgbd_face.simulation.dataset import check_real_heads
from rgbd_face.structures import Frames

_VIEWS_A_DAY, _SIDE = 3, 64


@dataclass(frozen=True)
class SyntheticIdentities(StoredFaceSet):
    """The depth of simulated people, each seen from several sides on two days."""

    people: int
    seed: int
    head_model: Path | None
    photos: Path | None

    @property
    def name(self) -> str:  # type: ignore[override]
        kind = "scanned" if self.head_model else "built-in"
        return f"{self.people} simulated people with {kind} heads"

    @property
    def subjects(self) -> tuple[()] | None:
        """For the cache. Portraits are of real people, whose names are not known here."""
        return None if self.photos else ()

    def without_photos(self) -> Self:
        return replace(self, photos=None)

    def identity(self, cropper: Cropper) -> str:
        portraits = list_files(self.photos, (*PICTURE_SUFFIXES, ".npz")) if self.photos else []
        return fingerprint(self.people, self.seed, self.head_model, portraits, describe(cropper))

    def open(self, cropper: Cropper, device: torch.device) -> FaceStore:
        assert cropper.template is not None
        template = (torch.tensor(cropper.template) + 0.5) * _SIDE / cropper.size - 0.5
        small = Cropper(_SIDE, template=tuple(template.tolist()))

        def write(folder: Path) -> None:
            settings = (self.people, _VIEWS_A_DAY, self.seed, self.head_model, self.photos, device)
            people = tqdm(render_crowd(*settings), "rendering people", self.people, leave=False)
            crops = (small(Frames(depth=frames.depth), found) for frames, found in people)
            write_crops(folder, in_order(crops))

        entry = Entry("simulated", self.identity(cropper), write, self.subjects)
        labels = pd.DataFrame({"subject": pd.RangeIndex(self.people).repeat(2 * _VIEWS_A_DAY)})
        return FaceStore.on_disk(entry, labels, self.identity(cropper))


class UnnamedFaces(FaceFiles):
    """Every picture in and below a folder; or every crop, named or not, that `prepare` cut."""

    name = "descriptor.faces"

    def table(self) -> pd.DataFrame:
        if is_prepared(self.path):
            crops = manifest_rows(self.path, typed_names(self.path).assign(subject=""))
            table = crops.drop(columns=["depth", "ir"], errors="ignore")
            table["origin"] = table["rgb"] = [str(self.path / f) for f in table.get("rgb", [])]
        else:
            folders = [self.path, *sorted(path for path in self.path.rglob("*") if path.is_dir())]
            files = [str(f) for folder in folders for f in list_files(folder, PICTURE_SUFFIXES)]
            table = pd.DataFrame({"rgb": files, "origin": files})
        if table.empty:
            raise UserError(f"descriptor.faces={self.path} holds no pictures.")
        return table.assign(subject="")


@checked
def fusion(
    embedder: EmbedderLike | None = None,
    *,
    faces: Path | None = None,
    head_model: Path | None = None,
    photos: Path | None = None,
    people: int = Field(default=3000, ge=2),
    seed: NonNegativeInt = 0,
    heads: dict[str, Any] | None = None,
    adapting: dict[str, Any] | None = None,
    **settings: Any,
) -> Fusion:
    """The descriptor of `model=fusion`, to give to `train`.

    Args:
        faces: a folder of photos, or one that `prepare` wrote, to adapt the embedder on in place
            of the training rows.
        head_model, photos: real heads for the simulator; without them it uses its own.
        people, seed: how many to simulate, and which.
        heads, adapting: changes to the `Phase` of the shape network, and of the embedder's copy.
        settings: the rest of `Fusion`'s arguments.
    """
    check_real_heads(head_model, photos)
    return Fusion(
        as_embedder(embedder),
        heads=replace(HEADS, **heads or {}),
        adapting=replace(ADAPTING, **adapting or {}),
        identities=SyntheticIdentities(people, seed, head_model, photos),
        faces=faces and UnnamedFaces(faces),
        **settings,
    )
