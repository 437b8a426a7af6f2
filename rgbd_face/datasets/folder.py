"""A user's own photographs, in a folder for each person."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rgbd_face.datasets.face_files import FaceFiles
from rgbd_face.errors import UserError
from rgbd_face.files.images import PICTURE_SUFFIXES
from rgbd_face.files.listing import list_files, list_folders
from rgbd_face.files.tables import tidy_name
from rgbd_face.parts import checked


class Folder(FaceFiles):
    """`PATH/SUBJECT/[SESSION/]picture`, in colour."""

    name = "folder"

    @checked
    def __init__(self, path: str | Path) -> None:
        super().__init__(path, 1000)

    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(list(self._rows()), columns=["subject", "session", "rgb"])
        if table.empty:
            raise UserError(f"{self.path} has no pictures in a folder for each person.")
        return table.assign(origin=table["rgb"])

    def _rows(self) -> Iterator[tuple[str, str, str]]:
        for person in list_folders(self.path):
            for folder in (person, *list_folders(person)):
                session = "" if folder == person else folder.name
                for file in list_files(folder, PICTURE_SUFFIXES):
                    yield tidy_name(person.name), session, str(file)
