"""The crops in a folder that `prepare` wrote, as the rows of a manifest."""

import logging
from pathlib import Path

import pandas as pd

from rgbd_face.enrolment.templates import QUALITY
from rgbd_face.errors import UserError
from rgbd_face.files.boxes import BOX_COLUMNS, LANDMARK_COLUMNS
from rgbd_face.files.out_folder import is_result
from rgbd_face.inference.anchors import Anchors
from rgbd_face.inference.catalogue import Catalogue
from rgbd_face.inference.names_file import NAMES, own_columns, typed_names
from rgbd_face.inference.naming import carry_names
from rgbd_face.inference.progress import kept_parts, part_folder, read_summary
from rgbd_face.inference.released_names import is_released
from rgbd_face.structures.faces import MODALITIES

log = logging.getLogger(__name__)

PAGE, CROP_TABLE = "tracks.html", "crops.csv"
CROP_COLUMNS = ["track", "frame", QUALITY, *MODALITIES, *BOX_COLUMNS, *LANDMARK_COLUMNS]


def is_prepared(path: str | Path | None) -> bool:
    """Whether `path` is a folder that `prepare` wrote, or its names.csv."""
    return bool(path) and is_result(_folder(path or "") / PAGE, "prepare")


def _folder(path: str | Path) -> Path:
    path = Path(path).expanduser()
    return path.parent if path.name == NAMES else path


def named_crops(path: str | Path) -> pd.DataFrame:
    """The crops of the tracks that names.csv names now, as `Manifest.table` gives its rows."""
    out = _folder(path)
    names = typed_names(out)
    if not is_released(out):
        catalogue = Catalogue.of(kept_parts(out))
        names, _ = carry_names(catalogue, Anchors(catalogue), names)
    if (table := manifest_rows(out, names[names["subject"] != ""])).empty:
        raise UserError(
            f"{out / NAMES} names no track. Name the groups in {out / PAGE} and save names.csv; if "
            f"your browser puts it in its downloads, move it to {out}."
        )
    for name in (name for name in MODALITIES if name in table):
        table[name] = [cell and str(out.absolute() / cell) for cell in table[name]]
    return table.assign(origin=f"{out / NAMES}, " + table["recording"] + " track " + table["track"])


def manifest_rows(out: Path, names: pd.DataFrame) -> pd.DataFrame:
    """Text: a row for each crop of these rows of names.csv, with paths relative to `out`."""
    named = names[names["subject"] != ""]
    sessions, recordings = (named.groupby("subject")[c].nunique() for c in ("session", "recording"))
    if (sessions == 1).all() and (recordings > 1).any():
        # Where folders are people and not days, they leave `train` nothing to test on.
        log.info("Nobody is in two sessions, so each recording counts as a session.")
        names = names.assign(session=names["recording"])
    crops = [pd.DataFrame(columns=["recording", *CROP_COLUMNS, "simulated"], dtype=str)]
    simulated = {r["recording"]: r["simulated"] for r in read_summary(out).get("recordings", [])}
    for recording in names["recording"].unique():
        if (path := part_folder(out, recording) / CROP_TABLE).exists():
            table = pd.read_csv(path, dtype=str, keep_default_na=False)
            if "simulated" not in table:
                table["simulated"] = str(simulated.get(recording, False)).lower()
            crops.append(table.assign(recording=recording))
    rows = pd.concat(crops)
    own = [column for column in own_columns(names) if column not in rows]
    table = names[["subject", "session", "recording", *own, "track"]].merge(rows)
    unused = [c for c in (*MODALITIES, *LANDMARK_COLUMNS) if len(table) and (table[c] == "").all()]
    return table.drop(columns=unused)
