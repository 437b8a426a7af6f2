"""What a user reads after `predict`: who each face and track is, and who was seen when."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from rgbd_face.files.atomic import replacing, write_text
from rgbd_face.files.tables import as_csv
from rgbd_face.inference.catalogue import Catalogue
from rgbd_face.inference.identification import Identifier
from rgbd_face.inference.part_video import PartVideo, video_of
from rgbd_face.inference.progress import PROGRESS, Figures, Part
from rgbd_face.ops.flatness import FLAT_RELIEF
from rgbd_face.reporting.timeline import pictured_tracks, render_timeline
from rgbd_face.structures.tracks import REPORTED_COLUMNS, TRACK_COLUMNS

_NAMING = ["subject", "similarity", "candidate"]
_TEXT = ["recording", "subject", "candidate"]
_TABLES = {
    "faces.csv": ["recording", *REPORTED_COLUMNS, *_NAMING],
    "tracks.csv": [
        *["recording", *TRACK_COLUMNS, "faces_compared", "relief_mm", "flat"],
        *[*_NAMING, "threshold", "doubt"],
    ],
    "people.csv": [
        *["subject", "recording", "start", "end", "first_frame", "last_frame"],
        *["faces", "similarity"],
    ],
}
_REPORT, _DECISIONS = "report.html", "decisions.json"
RESULTS = [*_TABLES, _REPORT]
NOBODY = {"subject": "", "similarity": np.nan, "candidate": "", "threshold": np.nan}

# Seconds out of sight after which a person's next face starts a new appearance, and frames where
# the rate is unknown.
_ABSENCE, _ABSENT_FRAMES = 2.0, 10
# A similarity is close to the threshold within this share of the way from the threshold to 1.
_CLOSE = 0.1
# Two tracks that share no more than this much of their frames may be one person's, by a slip.
_SLIP = 0.05
_ROWS_AT_ONCE = 100_000


def decide(catalogue: Catalogue, identifier: Identifier | None, closed_set: bool) -> pd.DataFrame:
    """The columns of `NOBODY`, for each track of the catalogue."""
    decisions = pd.DataFrame(NOBODY, catalogue.tracks.index)
    if not (identifier and identifier.subjects):
        return decisions
    shots = catalogue.shots[
        torch.tensor(can_be_named(catalogue, identifier))[catalogue.shots.track]
    ]
    if len(shots):
        shorter = catalogue.tracks["faces"].to_numpy()[catalogue.together].min(1)
        together = catalogue.together[catalogue.shared > _SLIP * shorter]
        assert shots.features is not None
        named = identifier.name_tracks(
            shots.features, shots.quality, shots.track, together, closed_set=closed_set
        )
        decisions.loc[named.index] = named[list(NOBODY)].astype(decisions.dtypes)
    if closed_set:  # The threshold was not applied, but still tells which names are doubtful.
        decisions.loc[decisions["similarity"].notna(), "threshold"] = identifier.threshold
    return decisions.round(4)


def name_faces(catalogue: Catalogue, decisions: pd.DataFrame) -> pd.DataFrame:
    """The catalogue's faces with their tracks' names, but each name only once in a frame."""
    faces = catalogue.faces.join(decisions, on="id")
    named = faces[faces["subject"] != ""].sort_values("similarity", ascending=False, kind="stable")
    second = named[named.duplicated(["recording", "frame", "subject"])]
    faces.loc[second.index, "candidate"], faces.loc[second.index, "subject"] = second["subject"], ""
    return faces


def can_be_named(catalogue: Catalogue, identifier: Identifier) -> np.ndarray:
    """For each track, whether its recording is free of obstacles."""
    free = [not obstacle_in(part, identifier) for part in catalogue.parts]
    return np.array(free, bool)[catalogue.tracks["part"].to_numpy()]


def obstacle_in(part: Part, identifier: Identifier) -> str:
    """Why nobody can be named in a recording; empty if they can."""
    return identifier.obstacle_for(part.figures["simulated"], part.name)


def last_decisions(out: Path, catalogue: Catalogue) -> pd.DataFrame:
    """As `write_results` was last given them. A recording that was read since has none."""
    decisions = pd.DataFrame(NOBODY, catalogue.tracks.index)
    if (path := out / PROGRESS / _DECISIONS).exists():
        saved = pd.read_json(path, orient="table").set_index(["key", "track"])
        decisions.update(saved.reindex(_lasting_index(catalogue)).reset_index(drop=True))
    return decisions


def _lasting_index(catalogue: Catalogue) -> pd.MultiIndex:
    keys = [f"{catalogue.parts[n].name}:{catalogue.parts[n].key}" for n in catalogue.tracks["part"]]
    return pd.MultiIndex.from_arrays([keys, catalogue.tracks["track"]], names=["key", "track"])


def write_results(
    out: Path, catalogue: Catalogue, decisions: pd.DataFrame, summary: Figures
) -> None:
    """Write `RESULTS`, and add the counts of names to `summary`."""
    saved = decisions.set_axis(_lasting_index(catalogue)).reset_index()
    write_text(out / PROGRESS / _DECISIONS, saved.to_json(orient="table", index=False))
    relief = catalogue.faces.groupby("id")["relief"].median()
    tracks = catalogue.tracks.join(decisions).assign(
        faces_compared=catalogue.tracks["shots"].where(decisions["similarity"].notna(), 0),
        relief_mm=(1000 * relief).round(1),
        flat=(relief < FLAT_RELIEF).astype("Int64").where(relief.notna()),
    )
    tracks["doubt"] = _doubts(tracks)
    faces = name_faces(catalogue, decisions)
    appearances = _appearances(faces, [p.name for p in catalogue.parts if p.figures["fps_assumed"]])
    people = appearances[appearances["subject"] != ""].sort_values("subject", kind="stable")
    for (name, columns), table in zip(_TABLES.items(), (faces, tracks, people), strict=True):
        write_table(out / name, table[columns])

    counts = {
        "named_tracks": tracks["subject"] != "",
        "doubtful_tracks": tracks["doubt"] != "",
        "flat_tracks": tracks["flat"].fillna(0),
    }
    counted = pd.DataFrame(counts).astype(int).groupby(tracks["recording"]).sum()
    by_recording = counted.to_dict("index")
    for figures in summary["recordings"]:
        figures |= by_recording.get(figures["recording"], dict.fromkeys(counts, 0))
    summary |= {name: int(counted[name].sum()) for name in counts}
    summary["people"] = people["subject"].nunique()

    videos = [part.name for part in catalogue.parts if PartVideo(out, part).exists]
    links = {name: video_of(name).as_posix() for name in videos}
    thumbnails = catalogue.thumbnails(pictured_tracks(tracks))
    write_text(out / _REPORT, render_timeline(summary, tracks, appearances, thumbnails, links))


def _doubts(tracks: pd.DataFrame) -> np.ndarray:
    """Why a person should look at each track; empty for most."""
    named, lead = tracks["subject"] != "", tracks["similarity"] - tracks["threshold"]
    close = lead.abs() < _CLOSE * (1 - tracks["threshold"])
    reasons = {
        "named, but flat": named & (tracks["flat"].fillna(0) == 1).astype(bool),
        "named below the threshold": named & (lead < 0),
        "barely named": named & close,
        "name taken": ~named & (lead > 0),
        "nearly named": ~named & close,
    }
    return np.select(list(reasons.values()), list(reasons), "")


def _appearances(faces: pd.DataFrame, untimed: list[str]) -> pd.DataFrame:
    """A row for each unbroken stay of a person, or of a track with no name, in order of time."""
    stranger = faces["id"].where(faces["subject"] == "", -1)
    who = faces.groupby(["recording", "subject", stranger], sort=False).ngroup()
    gaps = faces[["time", "frame"]].groupby(who).diff()
    is_new = (gaps["time"] > _ABSENCE).mask(
        faces["recording"].isin(untimed), gaps["frame"] > _ABSENT_FRAMES
    )
    stay = is_new.groupby(who).cumsum()
    stays = faces.groupby([who, stay], sort=False).agg(
        subject=("subject", "first"),
        recording=("recording", "first"),
        start=("time", "min"),
        end=("time", "max"),
        first_frame=("frame", "min"),
        last_frame=("frame", "max"),
        faces=("frame", "size"),
        similarity=("similarity", "max"),
    )
    return stays.reset_index(drop=True)


def write_table(path: Path, table: pd.DataFrame) -> None:
    text = [column for column in _TEXT if column in table]
    with replacing(path) as scratch, scratch.open("wb") as file:
        for start in range(0, max(1, len(table)), _ROWS_AT_ONCE):
            rows = table.iloc[start : start + _ROWS_AT_ONCE]
            file.write(as_csv(rows, text, header=not start).encode())
