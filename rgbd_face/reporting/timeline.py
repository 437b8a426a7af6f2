"""The page that `predict` writes: who was seen when, and which tracks deserve a look."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rgbd_face.reporting.pages import render_page
from rgbd_face.reporting.thumbnails import jpeg_url

# The page of a large run stays small. The tables beside it have the rest.
_MOST_DOUBTFUL, _MOST_TIMELINES, _MOST_PHOTOS, _MOST_NOTES = 300, 300, 20, 10
# Bars that are closer than this share of a timeline's length are drawn as one.
_FINEST = 1 / 500
_TICKS = 4


def pictured_tracks(tracks: pd.DataFrame) -> pd.Index:
    """Those whose thumbnails the page shows."""
    return _surest(tracks).index.union(_doubtful(tracks).index)


def _surest(tracks: pd.DataFrame) -> pd.DataFrame:
    named = tracks[tracks["subject"] != ""].sort_values("similarity", kind="stable")
    return named.drop_duplicates("subject", keep="last").sort_values("subject")


def _doubtful(tracks: pd.DataFrame) -> pd.DataFrame:
    doubtful = tracks[tracks["doubt"] != ""]
    return doubtful.nlargest(_MOST_DOUBTFUL, "faces").sort_index()


def render_timeline(
    summary: Mapping[str, Any],
    tracks: pd.DataFrame,
    appearances: pd.DataFrame,
    thumbnails: Mapping[int, bytes],
    videos: Mapping[str, str],
) -> str:
    """A self-contained page.

    Args:
        summary, tracks: as in summary.json and tracks.csv.
        appearances: as in people.csv, with those of tracks that have no name too.
        thumbnails: a JPEG for each of `pictured_tracks`.
        videos: the relative path of each recording's video, where it has one.
    """
    recordings = {row["recording"]: row for row in summary["recordings"]}
    in_photo = appearances["recording"].map(lambda name: recordings[name]["still"]).astype(bool)
    clips, doubtful = appearances[~in_photo], _doubtful(tracks)
    pictures = {id_: jpeg_url(jpeg) for id_, jpeg in thumbnails.items()}
    timelines = [
        _timeline(recordings[name], stays, doubtful[doubtful["recording"] == name])
        for name, stays in list(clips.groupby("recording", sort=False))[:_MOST_TIMELINES]
    ]
    anchors = {line["recording"]: number for number, line in enumerate(timelines)}
    photos = appearances[in_photo].groupby("subject")["recording"].unique()
    seen_in = clips.groupby("subject")["recording"].unique()
    faces = appearances.groupby("subject")["faces"].sum()
    people = [
        {"subject": name, "picture": pictures.get(id_), "faces": faces[name]}
        | {"recordings": list(seen_in.get(name, [])), "photos": list(photos.get(name, []))}
        for id_, name in _surest(tracks)["subject"].items()
    ]
    return render_page(
        "timeline.html",
        summary=summary,
        notes=[*(f"{row['recording']}: {row['error']}" for row in summary["failed"])]
        + summary["warnings"],
        people=people,
        timelines=timelines,
        left_out=clips["recording"].nunique() - len(timelines),
        anchors=anchors,
        videos=videos,
        doubtful=[
            track
            | {"id": id_, "picture": pictures.get(id_)}
            | {"when": _span(track, recordings[track["recording"]])}
            for id_, track in doubtful.to_dict("index").items()
        ],
        most={"photos": _MOST_PHOTOS, "notes": _MOST_NOTES},
    )


def _timeline(
    recording: Mapping[str, Any], stays: pd.DataFrame, doubtful: pd.DataFrame
) -> dict[str, Any]:
    period = 1 / recording["fps"]
    length = max(recording["frames"] * period, stays["end"].max() + period)

    def bar(span: Mapping[str, Any]) -> dict[str, Any]:
        left, width = span["start"] / length, (span["end"] + period - span["start"]) / length
        place = f"left: {left:.2%}; width: {width:.2%}"
        return {"place": place, "start": span["start"], "when": _span(span, recording)}

    rows = []
    for subject, own in stays.groupby("subject"):
        apart = own["start"] - own["end"].cummax().shift() > period + _FINEST * length
        ends = {"start": "min", "end": "max", "first_frame": "min", "last_frame": "max"}
        spans = own.groupby(apart.cumsum()).agg(ends).to_dict("records")
        marked = doubtful[doubtful["subject"] == subject]
        # The brief ones last, so that they lie on top.
        marked = marked.sort_values("faces", ascending=False, kind="stable").to_dict("index")
        rows.append(
            {"subject": subject, "bars": [bar(span) for span in spans]}
            | {"marks": [bar(track) | {"id": id_} for id_, track in marked.items()]}
        )
    ticks = [length * n / _TICKS for n in range(_TICKS + 1)]
    return {
        **recording,
        "rows": sorted(rows, key=lambda row: not row["subject"]),
        "ticks": [
            f"frame {t / period:.0f}" if recording["fps_assumed"] else _clock(t) for t in ticks
        ],
    }


def _span(span: Mapping[str, Any], recording: Mapping[str, Any]) -> str:
    if recording["still"]:
        return ""
    if recording["fps_assumed"]:
        return f"frames {span['first_frame']} to {span['last_frame']}"
    return f"{_clock(span['start'])} to {_clock(span['end'])}"


def _clock(seconds: float) -> str:
    """As a player shows it.

    >>> _clock(3725.2), _clock(59.97)
    ('1:02:05', '1:00.0')
    """
    minutes, tenths = divmod(round(seconds * 10), 600)
    if minutes < 60:
        return f"{minutes}:{tenths / 10:04.1f}"
    return f"{minutes // 60}:{minutes % 60:02d}:{tenths // 10:02d}"
