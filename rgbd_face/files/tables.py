"""CSV files as people and spreadsheets save them."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import pandas as pd

from rgbd_face.errors import UserError

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 1000
# Far beyond any pixel, frame or score, and small enough for float32 to square.
_LARGEST = 1e15
_THOUSANDS = r"-?[1-9]\d{0,2}[MARK]\d{3}"
# A spreadsheet runs a cell that starts like a formula, and rewrites one that starts like a number.
# An apostrophe in front keeps either as text, and is taken off again on reading.
_GUARDED = re.compile(r"^'(?='*[-=+@\d])")
_FORMULA, _FORMULA_OR_NUMBER = r"^(?='*[-=+@]|'+\d)", r"^(?='*[-=+@\d])"


def read_table(path: Path, key_column: str) -> pd.DataFrame:
    """Every cell as trimmed text, under lower-case headers.

    The header is the first row with `key_column` in it. Blank rows are skipped. The added column
    `origin` names each row as a spreadsheet numbers it, for messages, and a column of that name in
    the file becomes `origin_`.
    """
    try:
        delimiter, header_row = _find_header(path, key_column)
        rows = islice(enumerate(_rows(path, delimiter), start=1), header_row, None)
        columns = _read_columns(path, rows, delimiter)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{path} is not UTF-8 CSV ({error}). Save it as 'CSV UTF-8'.") from None
    if not columns["origin"]:
        raise UserError(f"{path} has a header and no rows.")
    tidy = {name: tidy_name(name) for name in set(columns[key_column])}
    columns[key_column] = [tidy[name] for name in columns[key_column]]
    table = pd.DataFrame({name: pd.Series(columns.pop(name)) for name in list(columns)}, copy=False)
    table.attrs["decimal_comma"] = delimiter == ";"
    return table


def tidy_name(name: str) -> str:
    """One spelling for names that look the same: composed accents, and single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _rows(path: Path, delimiter: str) -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig") as file:
        for row in csv.reader(file, delimiter=delimiter, skipinitialspace=True):
            cells = map(str.strip, row)
            yield [_GUARDED.sub("", cell) if cell[:1] == "'" else cell for cell in cells]


def _find_header(path: Path, key_column: str) -> tuple[str, int]:
    """The delimiter under which `key_column` is a header, and that row's position."""
    for delimiter in _DELIMITERS:
        for position, cells in enumerate(islice(_rows(path, delimiter), _MOST_TITLE_ROWS)):
            if key_column in map(str.lower, cells):
                return delimiter, position
    first = next((",".join(row) for row in _rows(path, ",") if any(row)), "")[:120]
    raise UserError(f"{path}, row 1: the header has no '{key_column}' column. It reads {first!r}.")


def _read_columns(
    path: Path, rows: Iterator[tuple[int, list[str]]], delimiter: str
) -> dict[str, list[str]]:
    """The cells under each header of numbered `rows`, of which the first is the header."""
    header = ["origin_" if name == "origin" else name for name in map(str.lower, next(rows)[1])]
    named = [name for name in header if name]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise UserError(f"{path} has two columns named '{repeated[0]}'. Rename one.")
    width = len(header) - header[::-1].index(named[-1])
    columns: dict[str, list[str]] = {name: [] for name in (*header, "origin")}
    # Equal cells become one object, which is most of the memory of a long table.
    shared = {name: lru_cache(2**15)(str) for name in header}
    for number, cells in rows:
        origin = f"{path}, row {number}"
        if any(cells[width:]):
            raise UserError(
                f"{origin}: there are more cells than the {width} headers. "
                f"Put quotes around any value with {delimiter!r} in it."
            )
        if any(cells):
            for name, cell in zip(header, chain(cells, repeat("")), strict=False):
                columns[name].append(shared[name](cell))
            columns["origin"].append(origin)
    columns.pop("", None)
    return columns


def _doubtful_marks(table: pd.DataFrame, columns: list[str]) -> str:
    """The marks that could as well be separating thousands in a cell like 1,234 or 1.234."""
    cells = pd.Series(pd.unique(table[columns].to_numpy().ravel()), dtype=str)
    commas = cells[cells.str.contains(",", regex=False)]
    if commas.empty:
        return ""
    all_like_thousands = commas.str.fullmatch(_THOUSANDS.replace("MARK", ",")).all()
    if all_like_thousands and not table.attrs.get("decimal_comma"):
        return ","
    return ",." if cells.str.contains(".", regex=False).any() else ""


def read_numbers(table: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """(rows, columns) float32, NaN for an empty cell. A decimal comma is read as a point."""
    numbers = np.full((len(table), len(columns)), np.nan, dtype=np.float32)
    doubtful = _doubtful_marks(table, columns)
    for position, column in enumerate(columns):
        which, distinct = pd.factorize(table[column], use_na_sentinel=False)
        cells = pd.Series(distinct, dtype=str)
        values = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
        bad = (cells != "") & ~(values.abs() <= _LARGEST)
        for mark in doubtful:
            bad |= cells.str.fullmatch(_THOUSANDS.replace("MARK", mark))
        if bad.any():
            row = table[bad.to_numpy()[which]].iloc[0]
            raise UserError(
                f"{row['origin']}: {column} is {row[column]!r}. Write a plain number like 1234.5."
            )
        numbers[:, position] = values.to_numpy()[which]
    return numbers


def as_csv(
    table: pd.DataFrame, text: Iterable[str], *, header: bool = True, for_editing: bool = False
) -> str:
    """A CSV whose header and `text` columns no spreadsheet runs, and `read_table` gives back.

    Args:
        for_editing: it will be saved again from a spreadsheet, which must not make 7 of 007.
    """
    risky = re.compile(_FORMULA_OR_NUMBER if for_editing else _FORMULA)
    guarded = {name: [risky.sub("'", cell) for cell in table[name]] for name in text}
    names = header and [risky.sub("'", name) for name in table]
    return str(table.assign(**guarded).to_csv(index=False, header=names, lineterminator="\n"))


def refuse_rows(table: pd.DataFrame, bad: np.ndarray | pd.Series, reason: str) -> None:
    """Name the first of the `bad` rows, if there is one."""
    if bad.any():
        raise UserError(f"{table['origin'][bad].iloc[0]}: {reason}")
