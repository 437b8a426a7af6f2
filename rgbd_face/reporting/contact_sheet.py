"""The page on which a user names groups of tracks, and from which they save names.csv."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import escape

from rgbd_face.reporting.pages import render_page
from rgbd_face.reporting.thumbnails import jpeg_url


def render_contact_sheet(
    names: pd.DataFrame,
    numbers: Sequence[str],
    tracks: pd.DataFrame,
    strips: Mapping[int, bytes],
    together: np.ndarray,
    simulated: bool,
) -> str:
    """A self-contained page, with the largest groups first.

    Args:
        names: the text of names.csv, indexed by track. Rows that have no strip are not shown.
        numbers: its columns that hold numbers.
        tracks: `faces`, `first_frame` and `last_frame` of each track.
        strips: a JPEG of each.
        together: (P, 2) tracks that share a frame.
    """
    rows = {id_: row for row, id_ in enumerate(names.index) if id_ in strips}
    shown = names.loc[list(rows), ["recording", "track", "group", "subject", "suggestion"]]
    shown = shown.join(tracks[["faces", "first_frame", "last_frame"]])
    members: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for id_, track in shown.to_dict("index").items():
        members[track["group"]].append(track | {"row": rows[id_], "strip": jpeg_url(strips[id_])})
    dropped = members.pop("", [])
    largest = sorted(members.values(), key=lambda own: -sum(track["faces"] for track in own))
    groups = [own[0] | {"number": own[0]["group"], "tracks": own} for own in largest]
    met = defaultdict(list)
    for a, b in together[np.isin(together, list(rows)).all(1)].tolist():
        met[rows[a]].append(rows[b])
        met[rows[b]].append(rows[a])
    sheet = {"columns": list(names), "numbers": list(numbers), "together": met}
    return render_page(
        "tracks.html",
        groups=groups,
        dropped=dropped,
        sheet=sheet | {"rows": names.assign(suggestion="").to_numpy().tolist()},
        simulated=simulated,
    )


def without_suggestion(page: str, name: str) -> str:
    """The page as if `name` had been suggested for nobody."""
    return re.sub(
        f'<button class="accept" value="{re.escape(escape(name))}">.*?</button>', "", page
    )
