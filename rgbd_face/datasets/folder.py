"""A user's own photographs, in a folder for each person."""

import logging
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rgbd_face.datasets.face_files import FaceFiles
from rgbd_face.errors import UserError
from rgbd_face.files.images import PICTURE_SUFFIXES
from rgbd_face.files.listing import list_files, list_folders
from rgbd_face.files.tables import tidy_name
from rgbd_face.parts import checked

log = logging.getLogger(__name__)

_LAYOUT = "PATH/SUBJECT/picture or PATH/SUBJECT/SESSION/picture"
_STREAMS = {"depth", "ir", "nir", "infrared"}


class Folder(FaceFiles):
    """`PATH/SUBJECT/[SESSION/]picture`, in colour, as whole photographs or as face crops."""

    name = "folder"

    @checked
    def __init__(self, path: str | Path, cropped: bool | None = None) -> None:
        super().__init__(path, cropped=cropped)
        if not self.path.is_dir():
            raise UserError(f"{path} is not a folder. For a CSV file, use data=manifest.")

    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(self._rows(), columns=["subject", "session", "rgb"])
        if table.empty:
            raise UserError(f"{self.path} has no pictures as {_LAYOUT}.")
        if loose := list_files(self.path, PICTURE_SUFFIXES):
            log.warning(f"Left out {len(loose)} pictures in nobody's folder, such as {loose[0]}.")
        table["origin"] = table["rgb"]
        if (table["session"] == "").all():
            return table.drop(columns="session")
        # The pictures beside a person's session folders are one more session.
        return table.assign(session=table["session"].replace("", "."))

    def _rows(self) -> Iterator[tuple[str, str, str]]:
        for person in list_folders(self.path):
            subject = tidy_name(person.name)
            yield from ((subject, "", str(file)) for file in list_files(person, PICTURE_SUFFIXES))
            for session in list_folders(person):
                name = session.name
                yield from ((subject, name, str(file)) for file in _pictures_below(session))


def _pictures_below(folder: Path) -> Iterator[Path]:
    if folder.name.lower() in _STREAMS:
        raise UserError(
            f"{folder} is no session of colour pictures, and data=folder reads only {_LAYOUT}. "
            "List depth and infrared in a manifest, or run prepare on the recordings."
        )
    yield from list_files(folder, PICTURE_SUFFIXES)
    for inner in list_folders(folder):
        yield from () if inner.is_symlink() else _pictures_below(inner)
