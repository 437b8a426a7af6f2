"""Pretrained weights: from the user's folder, or else from their publisher, checked by hash."""

import hashlib
import os
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from torch.hub import download_url_to_file

from rgbd_face.errors import UserError
from rgbd_face.files.cache import cache_folder

FOLDER_VARIABLE = "RGBD_FACE_WEIGHTS"


@dataclass(frozen=True)
class Weights:
    """A published file. `sha256` is its hash, or as much of the start as the publisher gives."""

    name: str
    url: str
    sha256: str

    def at_hand(self) -> bool:
        """Whether `path` needs no download."""
        return self._place().is_file()

    def path(self) -> Path:
        """Where the file is on this machine, after downloading it if need be."""
        if not (place := self._place()).is_file():
            cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            place.parent.mkdir(parents=True, exist_ok=True)
            try:
                download_url_to_file(self.url, str(place), self.sha256)
            except (OSError, HTTPException, RuntimeError) as error:
                folder = os.environ.get(FOLDER_VARIABLE) or "unset"
                raise UserError(
                    f"{self.name} could not be downloaded from {self.url} ({error}). Fetch it "
                    f"yourself into the folder that {FOLDER_VARIABLE} names ({folder})."
                ) from None
        return self._verified(place)

    def _place(self) -> Path:
        folder = os.environ.get(FOLDER_VARIABLE)
        if folder and (own := Path(folder).expanduser() / self.name).is_file():
            return own
        return cache_folder() / "weights" / self.name

    def _verified(self, path: Path) -> Path:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if not digest.startswith(self.sha256):
            raise UserError(
                f"{path} is damaged or another model: its sha256 does not start with "
                f"{self.sha256[:16]}. Replace it with {self.url}."
            )
        return path


def own_weights(name: str | Path, key: str) -> Path:
    """A file that has no publisher: at that path, or else in the user's folder of weights."""
    folder = os.environ.get(FOLDER_VARIABLE)
    for path in (Path(name), Path(folder or ".", name)):
        if path.expanduser().is_file():
            return path.expanduser()
    raise UserError(
        f"{key}={name} is not a file, and has no download. Give its path, or put it in the folder "
        f"that {FOLDER_VARIABLE} names ({folder or 'unset'})."
    )
