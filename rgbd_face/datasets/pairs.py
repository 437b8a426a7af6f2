"""Verification on a list of pairs, as in Labeled Faces in the Wild (Huang et al. 2007)."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pydantic.dataclasses import dataclass

from rgbd_face.datasets.overlap import first_copies
from rgbd_face.datasets.protocols import SplitRule
from rgbd_face.datasets.sides import Sides, same_recording
from rgbd_face.errors import UserError
from rgbd_face.files.tables import read_table, refuse_rows, tidy_name
from rgbd_face.structures.faces import MODALITIES
from rgbd_face.structures.split import FacePairs, Split

log = logging.getLogger(__name__)

_FOLDS = 10
_PICTURES = (
    *(("first", "second"), ("a", "b"), ("left", "right"), ("file_x", "file_y")),
    *(
        (f"{word}{first}", f"{word}{second}")
        for word in ("path", "image", "img", "file", "rgb", "picture", "photo")
        for first, second in (("1", "2"), ("_1", "_2"), ("_a", "_b"))
    ),
)
_SAME = ("same", "issame", "is_same", "match", "label", "genuine", "decision")
_ANSWERS = dict.fromkeys(("1", "1.0", "true", "yes", "same"), True) | dict.fromkeys(
    ("0", "0.0", "-1", "false", "no", "different"), False
)


@dataclass(frozen=True, kw_only=True, config={"extra": "forbid"})
class Pairs(SplitRule):
    """Judges the pairs that a file lists. Nothing is learnt from the people in them.

    For the other figures, each such person's first listed picture is enrolled, and their other
    listed pictures are probes.

    path: LFW's pairs.txt, or a CSV file of `first`, `second`, and optionally `same` and `fold`.
    """

    default_name = "pairs"

    path: str | Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", str(self.path))  # Settings are written as JSON.
        if not Path(self.path).expanduser().is_file():
            raise UserError(f"protocol.path={self.path} is not a file of pairs.")
        for key in ("training_people", "strangers", "fusion", "gallery_sensor", "probe_sensor"):
            if getattr(self, key):
                raise UserError(f"protocol.{key} does not go with protocol=pairs.")

    def needed(self, table: pd.DataFrame, *, learns: bool) -> pd.DataFrame:
        pairs = self._pairs(table)
        for side in ("first", "second"):
            if len(absent := pairs[pairs[f"{side}_row"] < 0]):
                origin, name = absent.iloc[0][["origin", side]]
                raise UserError(
                    f"{origin}: the data has no picture {_shown(name)}. Is data.path the set that "
                    "these pairs are from?"
                )
        is_listed = _listed(table, pairs)
        is_other = ~table["subject"].isin(table["subject"][is_listed])
        return table[is_listed | (is_other & learns)]

    def sides(self, labels: pd.DataFrame, may_enrol: pd.Series, rng: np.random.Generator) -> Sides:
        return self._sides(labels, self._pairs(labels))

    def _sides(self, labels: pd.DataFrame, pairs: pd.DataFrame) -> Sides:
        is_listed, subject = _listed(labels, pairs), labels["subject"]
        gallery = is_listed & ~subject.where(is_listed).duplicated()
        train = ~subject.isin(subject[is_listed])
        probe = is_listed & ~gallery
        return Sides(train, gallery, probe, same_recording(labels, gallery, probe), is_drawn=True)

    def split(self, labels: pd.DataFrame, fold: int) -> Split:
        pairs = self._pairs(labels)
        first, second = (pairs[f"{side}_row"].to_numpy() for side in ("first", "second"))
        is_whole = (first >= 0) & (second >= 0)
        if is_whole.mean() < 0.5:
            self.needed(labels, learns=False)
        subject = labels["subject"].to_numpy()
        same = pd.Series(subject[first] == subject[second]).where(is_whole)
        refuse_rows(
            pairs,
            pairs["same"].notna() & same.notna() & (pairs["same"] != same),
            "the file and the data's subjects disagree on whether this pair is of one person.",
        )
        face = first_copies(labels)
        refuse_rows(
            pairs,
            is_whole & (face[first] == face[second]),
            "both sides of this pair are the same picture. Remove the pair.",
        )
        if not is_whole.all():
            log.warning(f"{(~is_whole).sum()} pairs lack a face, and count as answered wrongly.")
        same = pairs["same"].where(pairs["same"].notna(), same).astype(bool)
        if same[is_whole].nunique() < 2:
            raise UserError(f"{self.path} needs both pairs of one person and pairs of two.")
        folds = _folds(pairs, same)
        missed = tuple(np.bincount(folds[~is_whole], minlength=folds.max() + 1).tolist())
        a, b, is_same, fold_of = (torch.tensor(np.asarray(c)) for c in (first, second, same, folds))
        split = self._sides(labels, pairs).checked(labels, self.title, None, open_set=False)
        return replace(split, pairs=FacePairs(a, b, is_same, fold_of, missed)[is_whole])

    def _pairs(self, labels: pd.DataFrame) -> pd.DataFrame:
        """The file's pairs, with each picture's row in `labels`, or -1."""
        path = Path(self.path).expanduser()
        pairs = _read_pairs(path)
        rows = _rows_named({*pairs["first"], *pairs["second"]}, labels)
        for side in ("first", "second"):
            refuse_rows(
                pairs,
                np.array([len(rows[name]) > 1 for name in pairs[side]]),
                f"the {side} picture could be several of the data's faces. Give more of its path.",
            )
            pairs[f"{side}_row"] = [next(iter(rows[name]), -1) for name in pairs[side]]
        return pairs


def _listed(labels: pd.DataFrame, pairs: pd.DataFrame) -> pd.Series:
    rows = pairs[["first_row", "second_row"]].to_numpy()
    return pd.Series(np.isin(np.arange(len(labels)), rows), labels.index)


def _folds(pairs: pd.DataFrame, same: pd.Series) -> np.ndarray:
    """From 0. With none given, each kind of pair is cut in order into ten, as LFW's list is."""
    if pairs["fold"].nunique() > 1:
        refuse_rows(pairs, pairs["fold"] == "", "the fold is empty.")
        return np.asarray(pd.factorize(pairs["fold"])[0])
    kinds, folds = same.groupby(same), max(2, min(_FOLDS, same.value_counts().min()))
    return np.asarray(kinds.cumcount() * folds // kinds.transform("size"))


# A picture is named by the end of its path, or in LFW's format by its person and its number.
_Name = str | tuple[str, int]


def _shown(name: _Name) -> str:
    return name if isinstance(name, str) else f"number {name[1]} of {name[0]}"


def _rows_named(names: set[_Name], labels: pd.DataFrame) -> dict[_Name, list[int]]:
    column = next((name for name in MODALITIES if name in labels), None)
    if column is None:
        raise UserError("protocol=pairs needs pictures in files: use data=folder or data=manifest.")
    rows: dict[_Name, list[int]] = defaultdict(list)
    for row, (subject, file) in enumerate(zip(labels["subject"], labels[column], strict=True)):
        path = tidy_name(Path(file).absolute().as_posix())
        own: list[_Name] = [path[slash.end() :] for slash in re.finditer("^|/", path)]
        if number := re.search(r"(\d+)\.\w+$", path):
            own.append((subject.replace(" ", "_"), int(number[1])))
        for name in names.intersection(own):
            rows[name].append(row)
    return rows


def _read_pairs(path: Path) -> pd.DataFrame:
    """`first`, `second`, `same` (None where the file does not say), `fold` and `origin`."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for line in lines[:20]:
        headers = {cell.strip(' "') for cell in re.split("[,;\t|]", line.lower())}
        if columns := next((pair for pair in _PICTURES if set(pair) <= headers), None):
            return _from_csv(read_table(path, columns[0]), columns)
    pairs = pd.DataFrame(_from_lfw(path, lines), columns=["first", "second", "fold", "origin"])
    if pairs.empty:
        raise UserError(f"{path} lists no pairs.")
    return pairs.assign(
        same=[a[0] == b[0] for a, b in zip(pairs["first"], pairs["second"], strict=True)]
    )


def _from_csv(table: pd.DataFrame, columns: tuple[str, str]) -> pd.DataFrame:
    pairs = table[["origin"]].assign(fold=table.get("fold", ""), same=None)
    for side, column in zip(("first", "second"), columns, strict=True):
        paths = (tidy_name(cell).replace("\\", "/") for cell in table[column])
        pairs[side] = [re.sub(r"^(\.\.?/)+", "", path) for path in paths]
    if column := next((name for name in _SAME if name in table), ""):
        pairs["same"] = table[column].str.lower().map(_ANSWERS)
        refuse_rows(pairs, pairs["same"].isna(), f"{column} must be 1 or 0, or true or false.")
    return pairs


def _from_lfw(path: Path, lines: list[str]) -> Iterator[tuple[_Name, _Name, str, str]]:
    """An optional line of `[folds] pairs`, then `name i j` or `name i name j` on each line."""
    counts, listed = [], 0
    for number, line in enumerate(lines, start=1):
        cells = re.split(
            r"\s*[\t,;]\s*" if re.search("[\t,;]", line.strip()) else " +", line.strip()
        )
        cells = [tidy_name(cell.strip('"')).replace(" ", "_") for cell in cells if cell]
        if not cells or (not listed and "imagenum" in line.lower()):
            continue
        if not listed and len(cells) < 3 and all(map(str.isdecimal, cells)):
            counts = [int(cell) for cell in cells]
            continue
        cells = [*cells[:2], cells[0], cells[2]] if len(cells) == 3 else cells
        if len(cells) != 4 or not (cells[1].isdecimal() and cells[3].isdecimal()):
            raise UserError(
                f"{path}, line {number}: {line[:80]!r} is no pair. Write LFW's `name 1 2` and "
                "`name 1 other 2`, or a CSV file with the header first,second,same,fold."
            )
        fold = str(listed // max(1, 2 * counts[1])) if len(counts) == 2 else ""
        yield (cells[0], int(cells[1])), (cells[2], int(cells[3])), fold, f"{path}, line {number}"
        listed += 1
    if len(counts) == 2 and listed != 2 * counts[0] * counts[1]:
        raise UserError(
            f"{path} starts with {counts[0]} folds of 2 x {counts[1]} pairs, and lists {listed}. "
            "Correct or remove that line."
        )
