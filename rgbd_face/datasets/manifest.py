"""A user's own faces, listed in a CSV file."""

from pathlib import Path

import pandas as pd
from pydantic import PositiveFloat

from rgbd_face.datasets.face_files import FaceFiles
from rgbd_face.errors import UserError
from rgbd_face.files.box_headers import with_standard_headers
from rgbd_face.files.tables import read_table, refuse_rows
from rgbd_face.parts import checked
from rgbd_face.structures.faces import MODALITIES


class Manifest(FaceFiles):
    """Columns: `subject`, and any of `rgb`, `depth` and `ir`, as paths relative to the file."""

    name = "manifest"

    @checked
    def __init__(
        self, path: str | Path, depth_scale: PositiveFloat = 1000, cropped: bool | None = None
    ) -> None:
        super().__init__(path, depth_scale, cropped)
        if self.path.is_dir():
            raise UserError(f"{path} is a folder. Give a CSV file, or use data=folder.")

    def table(self) -> pd.DataFrame:
        table = with_standard_headers(read_table(self.path, "subject"))
        modalities = [name for name in MODALITIES if name in table]
        if not modalities:
            raise UserError(f"{self.path}, row 1: the header has no 'rgb', 'depth' or 'ir' column.")
        refuse_rows(table, table["subject"] == "", "the subject is empty.")
        folder = self.path.parent
        for name in modalities:
            table[name] = [cell and str(folder / cell.replace("\\", "/")) for cell in table[name]]
        return table
