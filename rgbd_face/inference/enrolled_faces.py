"""The templates of the faces in a source, each with its provenance, by which it is found again.

A provenance is JSON: the `subject` that the face was given as, and either the `row` of a table
with a hash of its files, or a face of a track in a `recording`.
"""

import json
import logging
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn
from torchvision.ops import box_iou

from rgbd_face.bundle import Bundle
from rgbd_face.datasets.face_files import FaceFiles
from rgbd_face.datasets.folder import Folder
from rgbd_face.datasets.manifest import Manifest
from rgbd_face.detection.base import Detector
from rgbd_face.enrolment.templates import QUALITY, Templates
from rgbd_face.errors import UserError
from rgbd_face.files.boxes import BOX_COLUMNS, LANDMARK_COLUMNS
from rgbd_face.files.cache import fingerprint, uncached
from rgbd_face.files.listing import list_folders
from rgbd_face.files.tables import read_numbers, tidy_name
from rgbd_face.inference.describing import Describer
from rgbd_face.inference.pipeline import VIEWS_TO_LEARN, Pipeline
from rgbd_face.inference.prepared import is_prepared, named_crops
from rgbd_face.inference.subject_track import subject_track
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.recognizer import FACES_PER_PASS
from rgbd_face.sources import Recording, SourceSettings, survey
from rgbd_face.structures.faces import MODALITIES, simulated_rows
from rgbd_face.structures.tracks import Tracks

log = logging.getLogger(__name__)

_ROW_COLUMNS = [*MODALITIES, *BOX_COLUMNS, *LANDMARK_COLUMNS, QUALITY, "simulated", "recording"]
_STREAM_FOLDERS = {"color", "colour", "rgb", "depth", "ir"}
# The height in pixels beyond which a face is no better for being larger.
_AMPLE = 96
_SAME_BOX = 0.3


def origin_of(source: str | Path | None) -> str:
    place = Path(str(source)).expanduser()
    place = place.parent if place.is_file() and is_prepared(place) else place
    # Links are not followed, since a manifest's paths start from where it was named.
    return os.path.abspath(place) if place.exists() else str(source)  # noqa: PTH100


def listed_faces(
    source: str | Path | None, subject: str | None, session: str | None
) -> pd.DataFrame | None:
    """The rows to enrol of a manifest, a folder per person or prepare's; None for recordings."""
    place = Path(origin_of(source))
    if is_prepared(place):
        table = named_crops(place)
    elif place.suffix.lower() in (".csv", ".tsv", ".txt"):
        table = Manifest(place).table()
    elif place.is_dir() and _has_people(place, subject):
        table = Folder(place).table()
    else:
        return None
    for column, value in {"subject": subject, "session": session}.items():
        if value is not None:
            present = table.get(column, pd.Series(dtype=str))
            if value not in set(present):
                choices = ", ".join(present.unique()[:10]) or "none"
                raise UserError(f"{source} has no {column} {value!r}. It has: {choices}.")
            table = table[present == value]
    # Enrolling probes would flatter every later test on them.
    role = table.get("role", pd.Series("", table.index)).str.lower()
    if chosen := next((name for name in ("gallery", "train") if (role == name).any()), None):
        log.info(f"Taking the rows whose role is {chosen}.")
        table = table[role == chosen]
    return table.reset_index(drop=True)


def _has_people(folder: Path, subject: str | None) -> bool:
    """Whether it is a folder per person, and one of them is `subject`, if that is given."""
    names = {tidy_name(inner.name) for inner in list_folders(folder)}
    if {name.lower() for name in names} & _STREAM_FOLDERS or (subject and subject not in names):
        return False
    try:
        return bool(len(Folder(folder).table()))
    except UserError as error:
        if subject:  # Taken as recordings, everybody's would be enrolled as this one person.
            raise UserError(f"{error} For their recordings, give {folder / subject}.") from None
        raise UserError(f"{error} For one person's recordings, add subject=NAME.") from None


class _Listed(FaceFiles):
    name = "manifest"

    def __init__(self, rows: pd.DataFrame, depth_scale: float, cropped: bool | None) -> None:
        super().__init__(".", depth_scale, cropped)
        self._rows = rows

    def table(self) -> pd.DataFrame:
        return self._rows


@dataclass(frozen=True)
class FaceReader:
    """Gives templates whose labels are `subject`, `track`, `provenance` and `simulated`."""

    bundle: Bundle
    detector: Detector | None = None
    settings: SourceSettings | None = None
    cleanup: nn.Module | None = None
    batch_size: int | None = None
    cropped: bool | None = None

    def from_table(self, table: pd.DataFrame, depth_scale: float, fit: bool = False) -> Templates:
        """`fit`: the descriptor first learns what it needs from these faces."""
        model = self.bundle.model
        listed = _Listed(table, depth_scale, self.cropped)
        try:
            with uncached():  # The gallery is the only place where they are kept.
                faces = listed.open(self.bundle.cropper, model.device)
        except UserError as error:  # Its remedies name the keys of `train`.
            raise UserError(re.sub(r"(?<=et )data\.", "", str(error))) from None
        if fit:
            model.descriptor.fit(faces[:])
        rows = torch.arange(len(faces)).split(FACES_PER_PASS)
        features = torch.cat([model.features(faces[part]) for part in rows])
        labels = faces.labels.assign(simulated=simulated_rows(faces.labels))
        if QUALITY not in labels and set(BOX_COLUMNS) <= set(labels):
            heights = np.diff(read_numbers(labels, ["y1", "y2"]))[:, 0]
            labels[QUALITY] = np.nan_to_num(heights / _AMPLE, nan=1).astype(str)
        if "provenance" not in labels:
            labels["provenance"] = [
                json.dumps({"subject": name, "row": row, "scale": depth_scale, "hash": _hash(row)})
                for name, row in zip(labels["subject"], _rows(labels), strict=True)
            ]
        return Templates.of(features, labels, kept=["origin", "provenance", "simulated"])

    def from_recordings(self, source: str, subject: str, track: int | None) -> Templates:
        found, templates = survey(source, self.settings), []
        for warning in found.warnings:
            log.warning(f"warning: {warning}")
        if track is not None and len(found.recordings) > 1:
            raise UserError(f"track={track} needs one recording, and {source} holds several.")
        for recording in found.recordings:
            tracks, simulated, size = self._follow(recording, self.settings)
            if not len(tracks.shots):
                log.warning(f"warning: {recording.location} shows no face well enough to enrol.")
                continue
            chosen = subject_track(tracks, self._descriptor, size, track, str(recording.location))
            best = tracks.faces[tracks.faces["track"] == chosen].nlargest(1, "quality").iloc[0]
            provenance = {
                "subject": subject,
                "recording": [source, recording.name, _bytes_in(recording)],
                "settings": self.settings
                and self.settings.model_dump(mode="json", exclude_unset=True),
                "face": best[["frame", *BOX_COLUMNS]].tolist(),
            }
            labels = {
                "subject": subject,
                "track": recording.name,
                "origin": str(recording.location),
            }
            labels |= {"provenance": json.dumps(provenance)}
            templates.append(_shots_of(tracks, chosen, labels | {"simulated": simulated}))
        if not templates:
            raise UserError(f"No face of {subject} was found. Try another detector=, or recording.")
        return Templates.cat(templates).to(self.bundle.model.device)

    def again(self, stored: pd.DataFrame) -> tuple[list[Templates], list[str]]:
        """The faces that a gallery's labels stand for, and a line about each that is gone."""
        records = stored["provenance"].map(json.loads)
        is_row = records.map(lambda record: "row" in record)
        is_there = stored["provenance"][is_row].map(is_unchanged)
        gone = stored[is_row][~is_there.astype(bool)].drop_duplicates(["subject", "origin"])
        lost = [
            f"{r.subject}: a picture of {r.origin} is gone or changed" for r in gone.itertuples()
        ]
        found, there = [], records[is_row][is_there.astype(bool)]
        for scale, own in there.groupby(there.map(lambda record: record["scale"])):
            table = pd.DataFrame([record["row"] for record in own], own.index).fillna("")
            table = table.join(stored[["subject", "track", "origin", "provenance"]].astype(str))
            found.append(self.from_table(table, scale))
        keys = ["subject", "origin", "provenance"]
        for subject, origin, provenance in stored[~is_row][keys].drop_duplicates().to_numpy():
            try:
                templates = self._again(origin, json.loads(provenance))
            except UserError as error:
                lost.append(f"{subject}: {error}")
            else:
                labels = templates.labels.assign(subject=subject, origin=origin)
                found.append(replace(templates, labels=labels))
        return found, lost

    def _again(self, origin: str, record: dict[str, Any]) -> Templates:
        if "recording" not in record:  # Format 1 recorded only the source.
            if not Path(origin).exists():  # Whoever is at a camera now is somebody else.
                raise UserError(f"{origin} is gone, or was live")
            if (table := listed_faces(origin, record["subject"], None)) is None:
                return self.from_recordings(origin, record["subject"], None)
            return self.from_table(table, self.depth_scale)
        source, name, size = record["recording"]
        settings = SourceSettings.parse(record["settings"] or {})
        same = [r for r in survey(source, settings).recordings if r.name == name and not r.live]
        if not same or _bytes_in(same[0]) != size:
            raise UserError(f"the recording {name} of {source} is gone or changed")
        tracks, simulated, _ = self._follow(same[0], settings)
        frame, *box = record["face"]
        faces = tracks.faces[tracks.faces["track"].isin(tracks.shots.track.tolist())]
        faces = faces[faces["frame"] == frame]
        overlaps = box_iou(torch.tensor([box]), torch.tensor(faces[BOX_COLUMNS].to_numpy()))[0]
        if not (overlaps > _SAME_BOX).any():
            raise UserError(f"their face is not found in {same[0].location} with this detector=")
        labels = {"subject": "", "track": name, "provenance": json.dumps(record)}
        chosen = faces["track"].iloc[int(overlaps.argmax())]
        templates = _shots_of(tracks, chosen, labels | {"simulated": simulated})
        return templates.to(self.bundle.model.device)

    @property
    def depth_scale(self) -> float:
        return (self.settings and self.settings.depth_scale) or 1000

    @property
    def _descriptor(self) -> Descriptor:
        return self.bundle.model.descriptor

    def _follow(
        self, recording: Recording, settings: SourceSettings | None
    ) -> tuple[Tracks, bool, tuple[int, int] | None]:
        """Its tracks; whether it is simulated; and if it is one photograph, width and height."""
        from rgbd_face.detection.guided import GuidedDetector

        detector, device = self.detector or GuidedDetector(), self.bundle.model.device
        pipeline = Pipeline(detector, settings, self.cleanup, self.batch_size, device)
        impostors = self._descriptor.impostors
        describer = Describer(self.bundle.cropper, self._descriptor, impostors)
        pipeline.spare_infrared(describer)
        source, sizes = pipeline.open(recording), list[int]()

        def note_size(frames: Any) -> None:
            sizes[:] = next(iter(frames.tensors().values())).shape[:-3:-1]

        tracks = pipeline.run(
            source, describer, VIEWS_TO_LEARN, on_frames=note_size, live=recording.live
        )
        for warning in source.warnings:
            log.warning(f"warning: {warning}")
        return tracks, source.simulated, (sizes[0], sizes[1]) if tracks.frames == 1 else None


def _shots_of(tracks: Tracks, track: int, labels: dict[str, Any]) -> Templates:
    shots = tracks.shots[tracks.shots.track == track]
    assert shots.features is not None
    table = pd.DataFrame(labels, index=range(len(shots)))
    return Templates(shots.features, shots.quality.clamp(1e-3, 1), table)


def _rows(table: pd.DataFrame) -> list[dict[str, str]]:
    rows = table.filter(_ROW_COLUMNS).astype(str).to_dict("records")
    return [{name: cell for name, cell in row.items() if cell} for row in rows]


def _hash(row: dict[str, str]) -> str:
    """Of the row's files; empty if one is gone."""
    files = [Path(row[name]) for name in MODALITIES if name in row]
    return fingerprint(files) if all(map(Path.is_file, files)) else ""


def is_unchanged(provenance: str) -> bool:
    """Whether the face came from pictures that are still as they were."""
    record = json.loads(provenance)
    return "row" in record and _hash(record["row"]) == record.get("hash")


def _bytes_in(recording: Recording) -> int:
    return sum(file.stat().st_size for file in recording.files)
