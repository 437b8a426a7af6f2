"""What `prepare` and `predict` keep of each recording, and all of a run's tracks as one table."""

from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from operator import attrgetter
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from safetensors.numpy import load_file, save_file

from rgbd_face.files.atomic import replacing
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.inference.progress import Figures, Part
from rgbd_face.sources import Source
from rgbd_face.structures.tracks import FACE_COLUMNS, Shots, Tracks, face_table, track_table

_TRACKS, _FILE_BOXES, _THUMBNAILS = "tracks.safetensors", "boxes.npy", "thumbnails.safetensors"


def keep_tracks(
    folder: Path, tracks: Tracks, source: Source, thumbnails: dict[int, bytes]
) -> Figures:
    """Write a recording's tracks and a JPEG of each into its part's folder, and count them."""
    tracks.save(folder / _TRACKS)
    _save_thumbnails(thumbnails, folder / _THUMBNAILS)
    boxes = tracks.columns(*BOX_COLUMNS)
    in_file = source.to_file_pixels(boxes, tracks.columns("frame")[:, 0].astype(int))
    if not np.array_equal(boxes, in_file):
        np.save(folder / _FILE_BOXES, in_file.round(1))
    count = len(np.unique(tracks.columns("track")))
    return {"frames": tracks.frames, "faces": len(boxes), "tracks": count}


def kept_tracks(part: Part) -> Tracks:
    """With boxes on the recording's `Frames`."""
    return Tracks.load(part.folder / _TRACKS)


def kept_thumbnails(part: Part) -> dict[int, bytes]:
    saved = load_file(part.folder / _THUMBNAILS)
    return {int(track): jpeg.tobytes() for track, jpeg in saved.items()}


def erase_tracks(part: Part, numbers: list[int]) -> None:
    """Take out the features and thumbnails of some tracks. Their boxes stay."""
    tracks = kept_tracks(part)
    spared = ~torch.isin(tracks.shots.track, torch.tensor(numbers))
    with replacing(part.folder / _TRACKS) as scratch:
        replace(tracks, shots=tracks.shots[spared]).save(scratch)
    others = {track: jpeg for track, jpeg in kept_thumbnails(part).items() if track not in numbers}
    with replacing(part.folder / _THUMBNAILS) as scratch:
        _save_thumbnails(others, scratch)


def _save_thumbnails(jpegs: dict[int, bytes], path: Path) -> None:
    save_file({str(track): np.frombuffer(jpeg, np.uint8) for track, jpeg in jpegs.items()}, path)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The tracks of many recordings. A track's `id` is its row of `tracks`.

    faces: `FACE_COLUMNS`, `recording` and `id`. Boxes are in the files' own pixels.
    tracks: `TRACK_COLUMNS`, `recording`, `part` (a position in `parts`) and `shots` (how many).
    shots: whose `track` is the id.
    together: (P, 2) ids that share a frame, and `shared` (P,) how many.
    """

    parts: list[Part]
    faces: pd.DataFrame
    tracks: pd.DataFrame
    shots: Shots
    together: np.ndarray
    shared: np.ndarray

    @classmethod
    def of(cls, parts: list[Part]) -> Self:
        kept = [kept_tracks(part) for part in parts]
        rows = [_faces_in_file(part, tracks) for part, tracks in zip(parts, kept, strict=True)]
        faces = face_table(np.concatenate([np.empty((0, len(FACE_COLUMNS))), *rows]))
        part = np.repeat(np.arange(len(parts)), [len(table) for table in rows])
        firsts = np.array([0, *accumulate(one.figures["tracks"] for one in parts)])
        names = np.array([one.name for one in parts], dtype=object)
        faces = faces.assign(recording=names[part], id=faces["track"] + firsts[part])

        shots = _joined([one.shots for one in kept], firsts.tolist())
        tracks = track_table(faces.assign(track=faces["id"]))
        owner = np.repeat(np.arange(len(parts)), np.diff(firsts))
        tracks = tracks.assign(
            track=tracks["track"] - firsts[owner],
            recording=names[owner],
            part=owner,
            shots=np.bincount(shots.track.numpy(), minlength=len(tracks)),
        )
        seen = pd.DataFrame({"moment": faces["frame"] * len(parts) + part, "id": faces["id"]})
        a, b = seen.merge(seen, on="moment")[["id_x", "id_y"]].to_numpy().T
        pairs, shared = np.unique((a * len(tracks) + b)[a < b], return_counts=True)
        together = np.column_stack(np.divmod(pairs, len(tracks)))
        return cls(parts, faces, tracks, shots, together, shared)

    def thumbnails(self, ids: pd.Index | list[int]) -> dict[int, bytes]:
        """A JPEG for each of these tracks that has one."""
        found: dict[int, bytes] = {}
        rows = self.tracks.loc[ids, ["part", "track"]].sort_values("part").itertuples()
        for part, tracks in groupby(rows, attrgetter("part")):
            kept = kept_thumbnails(self.parts[part])
            found |= {id_: kept[track] for id_, _, track in tracks if track in kept}
        return found


def _faces_in_file(part: Part, tracks: Tracks) -> np.ndarray:
    if (path := part.folder / _FILE_BOXES).exists():
        tracks.table[:, [FACE_COLUMNS.index(edge) for edge in BOX_COLUMNS]] = np.load(path)
    return tracks.table


def _joined(pieces: list[Shots], firsts: list[int]) -> Shots:
    """A recording that could not be described, beside others that could, gets features of 0."""
    width = max((p.features.shape[1] for p in pieces if p.features is not None), default=0)
    nothing = torch.empty(0, dtype=torch.int64)
    shots = [Shots(nothing, nothing, nothing.float(), torch.empty(0, width))]
    for piece, first in zip(pieces, firsts, strict=False):
        is_described = piece.features is not None and len(piece)
        features = piece.features if is_described else torch.zeros(len(piece), width)
        shots.append(replace(piece, track=piece.track + first, features=features))
    return Shots.cat(shots)
