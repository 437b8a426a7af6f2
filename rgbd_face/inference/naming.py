"""Who each track of `prepare` is: the user's names, then labels, and groups for the rest."""

import json
import logging
from pathlib import Path

import pandas as pd

from rgbd_face.files.atomic import write_json
from rgbd_face.files.cache import fingerprint
from rgbd_face.inference.anchors import Anchors
from rgbd_face.inference.catalogue import Catalogue
from rgbd_face.inference.names_file import COLUMNS, PLACE, own_columns

log = logging.getLogger(__name__)

# A track is named by labels only if this share of those on it agree.
_PURITY = 0.9
_LABELLED = ".labels.json"


def carry_names(
    catalogue: Catalogue, anchors: Anchors, typed: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row of names.csv for each track that has crops, by id, and the names that found none.

    Args:
        typed: from `read_names`.
    """
    faces = catalogue.faces[catalogue.faces["id"].isin(catalogue.shots.track.numpy())]
    best = faces.loc[faces.groupby("id")["quality"].idxmax()].set_index("id")
    names = best[["recording", "track", *PLACE]].astype(str)
    names["fingerprint"] = anchors.fingerprints(best)

    found = anchors.find(typed).add_prefix("_")
    rows = typed.join(found[found["_id"].isin(names.index)], how="inner")
    rows = rows.reset_index(names="_row")
    # A recording's own rows come before a copy's, and a track's own name before one that was lost.
    rank = (rows["subject"] != "") * (1 + (rows["track"] != ""))
    rank += 3 * (rows["recording"] == rows["_recording"])
    chosen = rows[rank == rank.groupby(rows["_id"]).transform("max")]
    is_disputed = chosen.groupby("_id")["subject"].transform("nunique") > 1
    for id_, disputed in chosen[is_disputed].groupby("_id"):
        log.warning(
            f"warning: {disputed['origin'].iloc[0]}: track {names['track'][id_]} is given the "
            f"names {' and '.join(disputed['subject'].unique())}, so it is left unnamed."
        )
    chosen = chosen[~is_disputed].drop_duplicates("_id").set_index("_id")
    is_default = chosen["session"] == chosen["recording"].map(_default_session)
    chosen["session"] = chosen["session"].mask(is_default, "")
    text = ["subject", "session", "group", *own_columns(typed)]
    names = names.join(chosen[text].reindex(names.index, fill_value="")).assign(suggestion="")
    names = names.join(chosen[["_dropped", "_pinned"]].reindex(names.index, fill_value=False))
    sessions = names["recording"].map(_default_session)
    names["session"] = names["session"].mask(names["session"] == "", sessions)

    carried = rows["_row"][rows["subject"].to_numpy() == names["subject"][rows["_id"]].to_numpy()]
    lost = typed[(typed["subject"] != "") & ~typed.index.isin(carried)]
    if len(lost):
        log.warning(
            f"warning: {len(lost)} names match no track now, the first at {lost['origin'].iloc[0]}."
            " They are kept at the end of the file, in case their recordings come back."
        )
    lost = lost.assign(track=lost["track"].where(lost["frame"] == "", ""), group="", suggestion="")
    columns = [*COLUMNS, *own_columns(typed), "_dropped", "_pinned"]
    return names[columns], lost[columns]


def _default_session(recording: str) -> str:
    return recording.rpartition("/")[0] or recording


def with_labels(
    names: pd.DataFrame, anchors: Anchors, labels: pd.DataFrame, out: Path
) -> pd.DataFrame:
    """Fill empty names with those that the labels on each track agree on."""
    labels = labels[labels["subject"] != ""]
    found = anchors.find(labels)
    found = found[~found.index.isin(_outdated(labels, found, anchors, out))]
    votes = labels[["subject"]].join(found, how="inner")
    shares = votes.groupby("id")["subject"].value_counts(normalize=True)
    agreed = shares[shares >= _PURITY].reset_index(level="subject")["subject"]
    is_open = (names["subject"] == "") & ~names["_dropped"]
    return names.assign(
        subject=names["subject"].mask(is_open, agreed.reindex(names.index, fill_value=""))
    )


def _outdated(labels: pd.DataFrame, found: pd.DataFrame, anchors: Anchors, out: Path) -> list[int]:
    """The rows of labels that were first used, as they are, on other pictures under that name."""
    path = out / _LABELLED
    first_used = json.loads(path.read_bytes()) if path.exists() else {}
    found = found[(labels["fingerprint"][found.index] == "").to_numpy()]
    outdated = []
    for recording, faces in found.groupby("recording"):
        own = labels[labels["recording"] == labels["recording"][faces.index[0]]]
        key = fingerprint(recording, own[["track", "subject", *PLACE]].to_numpy().tolist())
        face = faces.iloc[[len(faces) // 2]]
        then = first_used.setdefault(key, [int(face["frame"].iloc[0]), *anchors.fingerprints(face)])
        if not anchors.has(recording, *then):
            outdated += list(faces.index)
            log.warning(
                f"warning: {own['origin'].iloc[0]}: {recording} has changed and its labels have "
                f"not, so they are not used. If they still hold, delete {path} and run this again."
            )
    write_json(path, first_used)
    return outdated
