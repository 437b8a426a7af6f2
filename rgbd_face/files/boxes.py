"""CSV files of face boxes: true ones, or any detector's."""

from pathlib import Path

import numpy as np
import pandas as pd

from rgbd_face.errors import UserError
from rgbd_face.files.box_headers import BOX_COLUMNS, LANDMARK_COLUMNS, with_standard_headers
from rgbd_face.files.tables import read_numbers, read_table, refuse_rows

__all__ = ["BOX_COLUMNS", "LANDMARK_COLUMNS", "read_boxes"]

# The value of each optional column where it, or one of its cells, is missing.
_OPTIONAL = {"score": 1.0, "distance_m": 0.0, "ignore": 0.0, "visible": 1.0}


def read_boxes(path: Path) -> pd.DataFrame:
    """`recording`, `frame`, the box, `score`, `distance_m` and `ignore`, beside any other columns.

    A row with an empty box, which is NaN here, says that a frame holds no face.
    """
    table = with_standard_headers(read_table(path, "recording"))
    for name in ("frame", *BOX_COLUMNS):
        if name not in table:
            raise UserError(f"{path} has no '{name}' column. It needs recording,frame,x1,y1,x2,y2.")

    frame, boxes = read_numbers(table, ["frame"])[:, 0], read_numbers(table, BOX_COLUMNS)
    refuse_rows(
        table, ~((frame >= 0) & (frame % 1 == 0)), "frame must be a whole number, counted from 0."
    )
    sound = (boxes[:, 2:] > boxes[:, :2]).all(1) | np.isnan(boxes).all(1)
    refuse_rows(
        table,
        ~sound,
        "x1,y1 and x2,y2 must be the top left and bottom right corners, or all empty.",
    )
    for name, default in _OPTIONAL.items():
        given = read_numbers(table, [name])[:, 0] if name in table else np.nan
        table[name] = np.nan_to_num(given, nan=default)
    table["frame"], table[BOX_COLUMNS] = frame.astype(np.int64), boxes
    table["ignore"] = (table["ignore"] != 0) | (table["visible"] == 0)
    return table
