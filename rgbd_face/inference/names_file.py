"""names.csv, in which a user says who each track is.

A hidden copy of the file as `prepare` last wrote it shows what the user has changed since, and
completes the rows of a file that has lost columns.
"""

import logging
from itertools import count
from pathlib import Path

import pandas as pd

from rgbd_face.errors import UserError
from rgbd_face.files.atomic import write_text
from rgbd_face.files.box_headers import with_standard_headers
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.files.tables import as_csv, read_numbers, read_table

log = logging.getLogger(__name__)

NAMES, LAST_WRITTEN = "names.csv", ".names.csv"
PLACE = ["frame", *BOX_COLUMNS]
NUMBERS = ["track", "group", *PLACE]
COLUMNS = ["recording", "track", "subject", "session", "group", "suggestion", *PLACE, "fingerprint"]
FINGERPRINT = r"f[0-9a-f]{16}-[0-9a-f]{8}"
# What `read_names` adds.
STATE = ["origin", "_dropped", "_pinned"]
_ROW = ["recording", "track", "fingerprint"]


def read_names(path: Path, last: pd.DataFrame | None = None) -> pd.DataFrame:
    """Text under `COLUMNS` and the user's own, with each group's name in all its rows.

    `STATE` is added: `_dropped` marks a track that is to stay out of every group, and `_pinned`
    one in a group that the user has changed.

    Args:
        last: the hidden copy, from `last_written`.
    """
    table = with_standard_headers(read_table(path, "subject"))
    if "recording" not in table or not ("track" in table or set(PLACE) <= set(table)):
        raise UserError(
            f"{path} must have the columns recording and subject, and then track or all of "
            f"{', '.join(PLACE)}."
        )
    is_marked = "fingerprint" in table and table["fingerprint"].str.fullmatch(FINGERPRINT).any()
    if not is_marked and (last is None or (last["group"] == "").all()):
        # Not a file with groups, so columns of these names are the user's own.
        own = ("group", "suggestion", "fingerprint")
        table = table.rename(columns={name: f"{name}_" for name in own})
    has_groups = "group" in table
    table = table.reindex(columns=list(dict.fromkeys([*COLUMNS, *table])), fill_value="")
    read_numbers(table, ["track", *PLACE])
    for column in ("track", "group", "frame"):  # pandas saves 1.0 in a column that has a blank.
        table[column] = table[column].str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
    before = pd.DataFrame("", table.index, ["subject", "group", "_dropped", "_pinned"])
    if last is not None:
        table = _completed(table, last, is_marked)
        rows = last.drop_duplicates(_ROW)[[*_ROW, *before]]
        before = table[_ROW].merge(rows, "left", on=_ROW).fillna("").set_axis(table.index)

    blank, shared = table["subject"] == "", _group_names(table)
    erased = blank & (shared != "") & (before["subject"] == shared)
    moved = (before["group"] != table["group"]) & (table["group"] != "")
    edited = before["group"].isin(before["group"][moved]) | (before["_pinned"] == "True")
    group = table["group"].mask(erased, "")
    never_grouped = (before["group"] == "") & (before["_dropped"] == "False")
    return table.assign(
        subject=table["subject"].mask(blank & ~erased, shared),
        group=group,
        _dropped=has_groups & blank & (group == "") & ~never_grouped,
        _pinned=edited.groupby(group).transform("any") & (group != ""),
    )


def last_written(out: Path) -> pd.DataFrame | None:
    return read_table(out / LAST_WRITTEN, "subject") if (out / LAST_WRITTEN).exists() else None


def typed_names(out: Path) -> pd.DataFrame:
    """`read_names` of the file in `out`; no rows if there is none."""
    if (out / NAMES).exists():
        return read_names(out / NAMES, last_written(out))
    empty = pd.DataFrame(columns=[*COLUMNS, *STATE], dtype=str)
    return empty.astype({"_dropped": bool, "_pinned": bool})


def _completed(table: pd.DataFrame, last: pd.DataFrame, is_marked: bool) -> pd.DataFrame:
    """A track number means the face that it had in the last run, and a frame its picture then."""
    table = table.copy()
    unplaced = (table[PLACE] == "").any(axis=1)
    steps = [(unplaced, "track", [*PLACE, "fingerprint"])]
    steps += [] if is_marked else [(~unplaced, "frame", ["fingerprint"])]
    for rows, key, columns in steps:
        keys = ["recording", key]
        known = last[last[key] != ""].drop_duplicates(keys)[[*keys, *columns]]
        found = table.loc[rows, keys].reset_index().merge(known, on=keys).set_index("index")
        table.loc[found.index, columns] = found[columns]
    return table


def _group_names(table: pd.DataFrame) -> pd.Series:
    """For each row, the name typed most often in its group, and of those the first."""
    named = table[(table["group"] != "") & (table["subject"] != "")]
    votes = named.groupby(["group", "subject"], sort=False).size()
    votes = votes.sort_values(ascending=False, kind="stable").reset_index(name="rows")
    names = votes.drop_duplicates("group").set_index("group")["subject"]
    contested = votes.loc[votes.duplicated("group"), "group"]
    waiting = table[(table["subject"] == "") & table["group"].isin(contested)]
    for row in waiting.drop_duplicates("group").itertuples():
        log.warning(
            f"warning: {row.origin}: group {row.group} has several names, and its rows without one "
            f"take {names[row.group]!r}. Type another in any row that shows somebody else."
        )
    return names.reindex(table["group"], fill_value="").set_axis(table.index)


def own_columns(names: pd.DataFrame) -> list[str]:
    return [column for column in names if column not in (*COLUMNS, *STATE)]


def write_names(out: Path, names: pd.DataFrame) -> None:
    """Write names.csv and its hidden copy."""
    if names.empty:  # The file that is there, if any, holds no name.
        for name in (NAMES, LAST_WRITTEN):
            (out / name).unlink(missing_ok=True)
        return
    write_for_editing(out / NAMES, names[[*COLUMNS, *own_columns(names)]])
    write_for_editing(out / LAST_WRITTEN, names[[*COLUMNS, *STATE[1:]]].assign(suggestion=""))


def write_for_editing(path: Path, table: pd.DataFrame) -> None:
    text = [column for column in table if column not in NUMBERS]
    content = as_csv(table.astype(str), text, for_editing=True)
    # Without a byte order mark, Excel would garble accents, and save them so.
    write_text(path, content if content.isascii() else f"\ufeff{content}")


def set_aside_missing_names(out: Path, typed: pd.DataFrame) -> None:
    """A file saved from an older page lacks the tracks found since, and the names given to them."""
    if (last := last_written(out)) is None:
        return
    is_there = last["fingerprint"].isin(typed["fingerprint"])
    missing = last[(last["subject"] != "") & (last["track"] != "") & ~is_there]
    if len(missing):
        path = unused_path(out, "names-missing")
        write_for_editing(path, missing[COLUMNS].assign(group=""))
        log.warning(
            f"warning: {out / NAMES} has lost {len(missing)} named rows, which are kept in "
            f"{path.name}. To have their names back, add labels={path}."
        )


def unused_path(out: Path, stem: str) -> Path:
    return next(p for number in count(1) if not (p := out / f"{stem}-{number}.csv").exists())
