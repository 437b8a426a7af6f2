"""Who each track is, as the user says in names.csv.

A row holds one face of its track, by frame and box, and the name follows that face. So it finds its
track again when other settings number the tracks differently, and a row that finds none is kept.
"""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from rgbd_face.errors import UserError
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.files.tables import read_numbers, read_table

log = logging.getLogger(__name__)

PLACE = ["frame", *BOX_COLUMNS]
NAME_COLUMNS = ["recording", "track", "subject", "session", *PLACE]
# A track is named by labels only if this share of those on it agree.
_PURITY = 0.9


def read_names(path: Path) -> pd.DataFrame:
    """Text under `NAME_COLUMNS`, `origin`, and any columns of the user's own."""
    table = read_table(path, "subject")
    placed = all(column in table for column in PLACE)
    if "recording" not in table or not (placed or "track" in table):
        raise UserError(
            f"{path} must have the columns recording and subject, and then track or all of "
            f"{', '.join(PLACE)}."
        )
    table = table.reindex(columns=list(dict.fromkeys([*NAME_COLUMNS, *table])), fill_value="")
    read_numbers(table, ["track", *PLACE])
    return table


def _tracks_meant(rows: pd.DataFrame, faces: pd.DataFrame) -> pd.Series:
    """For each row about one recording, the number of its track; NaN where there is none."""
    given = pd.DataFrame(read_numbers(rows, ["track", *PLACE]), rows.index, ["number", *PLACE])
    placed = given[PLACE].notna().all(axis=1)
    pairs = given[placed].astype({"frame": int}).reset_index(names="row")
    pairs = pairs.merge(faces, on="frame", suffixes=("", "_seen"))
    asked, seen = (pairs[[c + end for c in BOX_COLUMNS]].to_numpy() for end in ("", "_seen"))
    # Detectors draw boxes of different sizes round one face, so only their centres are compared.
    apart = np.abs((asked - seen).reshape(-1, 2, 2).mean(1)) / (asked[:, 2:] - asked[:, :2])
    pairs["apart"] = apart.max(1)
    nearest = pairs[pairs["apart"] < 0.5].sort_values("apart").drop_duplicates("row")
    by_place = nearest.set_index("row")["track"].reindex(rows.index)
    return by_place.where(placed, given["number"].where(given["number"].isin(faces["track"])))


def _about(table: pd.DataFrame, recording: str, everyone: list[str]) -> pd.DataFrame:
    """The rows about a recording, which may leave out its folder if that is not ambiguous."""
    brief = recording.rpartition("/")[2]
    unique = sum(name.rpartition("/")[2] == brief for name in everyone) == 1
    return table[table["recording"].isin([recording, brief] if unique else [recording])]


def _labelled(labels: pd.DataFrame, faces: pd.DataFrame) -> pd.Series:
    """The name that the labels agree on, by track."""
    labels = labels[labels["subject"] != ""]
    shares = labels.groupby(_tracks_meant(labels, faces))["subject"].value_counts(normalize=True)
    return shares[shares >= _PURITY].reset_index(level="subject")["subject"]


def _carry_over(fresh: pd.DataFrame, rows: pd.DataFrame, faces: pd.DataFrame) -> list[int]:
    """Copy earlier rows into `fresh`, which is indexed by track. Returns those that were."""
    carried: list[int] = []
    typed = [name for name in rows if name not in ("recording", "track", "origin", *PLACE)]
    for track, about in rows.groupby(_tracks_meant(rows, faces)):
        named = about[about["subject"] != ""]
        if named["subject"].nunique() > 1:
            log.warning(
                f"warning: {named['origin'].iloc[0]}: track {track:g} is given the names "
                f"{' and '.join(named['subject'].unique())}, so it is left unnamed."
            )
        elif track in fresh.index:
            fresh.loc[track, typed] = (named if len(named) else about).iloc[0][typed]
            carried += list(about.index)
    return carried


def name_tracks(
    tracks: Mapping[str, tuple[pd.DataFrame, list[int]]],
    recordings: list[str],
    earlier: pd.DataFrame | None,
    labels: pd.DataFrame | None,
) -> pd.DataFrame:
    """The new names.csv as text, and `found`, which is False for a name that has lost its track.

    Args:
        tracks: for each finished recording, all its faces, and the tracks that have crops.
        recordings: the names of all, finished or not.
        earlier, labels: from `read_names`. The user's earlier rows win over labels.
    """
    earlier = pd.DataFrame(columns=[*NAME_COLUMNS, "origin"]) if earlier is None else earlier
    columns = [name for name in earlier if name != "origin"]
    tables, carried = [], []
    for recording, (faces, numbers) in tracks.items():
        best = faces.loc[faces.groupby("track")["quality"].idxmax()].set_index("track", drop=False)
        fresh = best.loc[numbers, ["track", *PLACE]].astype(str).assign(recording=recording)
        fresh = fresh.reindex(columns=columns, fill_value="")
        carried += _carry_over(fresh, _about(earlier, recording, recordings), faces)
        if labels is not None:
            names = _labelled(_about(labels, recording, recordings), faces)
            names = names.reindex(fresh.index, fill_value="")
            fresh["subject"] = fresh["subject"].where(fresh["subject"] != "", names)
        fresh["session"] = fresh["session"].replace("", recording.rpartition("/")[0] or recording)
        tables.append(fresh)
    left = earlier.drop(index=carried)
    left = left[left["subject"] != ""]
    if len(left):
        log.warning(
            f"warning: {len(left)} names match no track now, the first at {left['origin'].iloc[0]}."
            " They are kept at the end of the file."
        )
    left = left.assign(found=False, track=left["track"].where(left["frame"] == "", ""))
    names = pd.concat([*(table.assign(found=True) for table in tables), left], ignore_index=True)
    return names[[*columns, "found"]]
