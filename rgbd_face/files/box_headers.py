"""Face boxes and landmarks under the headers that other tools give them."""

import logging
import re
from collections import defaultdict

import numpy as np
import pandas as pd

from rgbd_face.errors import UserError
from rgbd_face.files.tables import read_numbers

log = logging.getLogger(__name__)

BOX_COLUMNS = ["x1", "y1", "x2", "y2"]
LANDMARK_COLUMNS = [f"l{axis}{point}" for point in range(1, 6) for axis in "xy"]

# Headers are compared without their punctuation.
_CORNERS = {
    "x1 y1": "x2 y2",
    "x0 y0": "x1 y1",
    "left top": "right bottom",
    "l t": "r b",
    "xmin ymin": "xmax ymax",
    "minx miny": "maxx maxy",
    "xtl ytl": "xbr ybr",
    "tlx tly": "brx bry",
    "startx starty": "endx endy",
    "xstart ystart": "xend yend",
    "topleftx toplefty": "bottomrightx bottomrighty",
}
_CENTRES = (
    *("cx cy", "xc yc", "centerx centery", "centrex centrey"),
    *("xcenter ycenter", "xcentre ycentre"),
)
# Corners come first: beside them, a width and a height are the picture's.
_BOXES = [("corners", f"{first} {second}".split()) for first, second in _CORNERS.items()] + [
    ("centre" if point in _CENTRES else "corner", f"{point} {size}".split())
    for size in ("w h", "width height")
    for point in (*_CORNERS, "x y", *_CENTRES)
]
_BOX_WORDS = {word for _, words in _BOXES for word in words}
_BOX = "(?:face|facial|bounding|bbox|bndbox|box|bb|rect|roi|area|det)"
_NAMED_POINTS = (
    "lefteye|eyeleft|leye|le",
    "righteye|eyeright|reye|re",
    "nose|nosetip|nt",
    "leftmouth|mouthleft|lmouth|mouthl|leftmouthcorner|mouthcornerleft|lcm",
    "rightmouth|mouthright|rmouth|mouthr|rightmouthcorner|mouthcornerright|rcm",
)
_POINT = "(?:landmark|lmk|lm|keypoint|kpt|kp|point|pt|p|l)s?"


def with_standard_headers(table: pd.DataFrame) -> pd.DataFrame:
    """A table of text with its boxes, if any, as x1,y1,x2,y2 and its landmarks as lx1..ly5.

    Where it has those columns already, all others are left as labels.
    """
    if not set(LANDMARK_COLUMNS) & set(table):
        table = _with_landmarks(table)
    return table if set(BOX_COLUMNS) <= set(table) else _with_boxes(table)


def as_text(numbers: np.ndarray) -> np.ndarray:
    """Cells that `read_numbers` gives back. Equal ones are one object."""
    distinct, which = np.unique(numbers.astype(np.float32), return_inverse=True)
    cells = np.array(["" if np.isnan(value) else str(value) for value in distinct], dtype=object)
    return cells[which].reshape(numbers.shape)


def _replaced(
    table: pd.DataFrame, old: list[str], new: list[str], numbers: np.ndarray
) -> pd.DataFrame:
    return table.drop(columns=old).assign(**dict(zip(new, as_text(numbers).T, strict=True)))


def _box_columns(table: pd.DataFrame) -> dict[str, dict[str, str]]:
    """The headers that may be part of a box, by what else they say and then by their box word."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for header in table.columns.difference(LANDMARK_COLUMNS, sort=False):
        words = re.findall("[a-z0-9]+", str(header).lower())
        bare = re.fullmatch(f"({_BOX}*)(.*?)({_BOX}*)(?:px)?", "".join(words))
        assert bare
        if bare[2] in _BOX_WORDS or (not bare[2] and re.search("box|rect|roi", bare[1])):
            groups[bare[1] + bare[3]][bare[2]] = header
        elif re.fullmatch("[0-4]", bare[2]) and bare[1]:
            groups[bare[1]][bare[2]] = header
        elif cut := next((n for n in range(len(words)) if "".join(words[n:]) in _BOX_WORDS), 0):
            groups["?" + "".join(words[:cut])]["".join(words[cut:])] = header
    return groups


def _with_boxes(table: pd.DataFrame) -> pd.DataFrame:
    boxes, doubtful = [], list[str]()
    for prefix, headers in _box_columns(table).items():
        found = next(((kind, words) for kind, words in _BOXES if set(words) <= set(headers)), None)
        if found and not prefix.startswith("?"):
            boxes.append((found[0], [headers[word] for word in found[1]]))
        elif found or "" in headers or (len(headers) > 2 and not prefix.startswith("?")):
            doubtful += headers.values()
    if len(boxes) == 1:
        kind, columns = boxes[0]
        first, second = np.hsplit(read_numbers(table, columns), 2)
        first = first - second / 2 if kind == "centre" else first
        second = second if kind == "corners" else first + second
        return _replaced(table, columns, BOX_COLUMNS, np.hstack([first, second]))
    doubtful = [name for _, columns in boxes for name in columns] or doubtful
    if doubtful and (boxes or not set(BOX_COLUMNS) & set(table)):
        raise UserError(
            f"{table['origin'].iloc[0]}: it is not clear what box {', '.join(doubtful)} may give. "
            "Give the face's corners in pixels as x1,y1,x2,y2, or remove those columns."
        )
    return table


def _with_landmarks(table: pd.DataFrame) -> pd.DataFrame:
    headers = {re.sub("[^a-z0-9]", "", str(header).lower()): header for header in table}

    def columns_of(points: tuple[str, ...] | list[str], prefix: str) -> list[str]:
        patterns = (f"{prefix}(({p}){a}|{a}({p}))" for p in points for a in "xy")
        return [headers[bare] for p in patterns for bare in headers if re.fullmatch(p, bare)]

    named = columns_of(_NAMED_POINTS, f"(?:{_POINT})?")
    numbered = columns_of([r"\d+"], _POINT)
    if len(named) == len(LANDMARK_COLUMNS):
        points = read_numbers(table, named).reshape(-1, 5, 2)
        # Some tools mean the person's left, and others the picture's.
        is_swapped = (points[:, 0, 0] + points[:, 3, 0]) > (points[:, 1, 0] + points[:, 4, 0])
        points[is_swapped] = points[is_swapped][:, [1, 0, 2, 4, 3]]
        return _replaced(table, named, LANDMARK_COLUMNS, points.reshape(-1, 10))
    for first in (0, 1):
        five = columns_of([f"0*{number}" for number in range(first, first + 5)], _POINT)
        if len(five) == len(numbered) == len(LANDMARK_COLUMNS):
            return _replaced(table, five, LANDMARK_COLUMNS, read_numbers(table, five))
    if len(unread := named + numbered) > 2:
        log.warning(
            f"{', '.join(unread[:4])} and the like are not the five landmarks (eyes, nose tip and "
            "mouth corners), so they are kept as labels only."
        )
    return table
