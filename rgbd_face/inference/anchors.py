"""Finding the track that a row of names is about, whatever has become of its recording.

A row is anchored to one face: a box, and the fingerprint of the frame that it is in. That holds a
hash of the frame's pixels, so it is found under any file name or frame number, and never in other
pictures. It also holds the stamp of the recording's files, for when a decoder's pixels change.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.files.cache import fingerprint
from rgbd_face.files.tables import read_numbers
from rgbd_face.inference.catalogue import Catalogue
from rgbd_face.inference.names_file import PLACE
from rgbd_face.structures import Frames

_HASHES = "frames.npy"
_HASH = np.dtype([("frame", np.int64), ("pixels", "U16")])
# Even the smallest face covers some of every fourth pixel.
_STRIDE = 4


def hash_frames(frames: Frames) -> list[tuple[int, str]]:
    """Each frame's index, and a hash of its pixels."""
    assert frames.index is not None
    pictures = next(p for p in (frames.rgb, frames.depth, frames.ir) if p is not None)
    sparse = pictures[..., ::_STRIDE, ::_STRIDE].cpu()
    return [(n, fingerprint(p)[:16]) for n, p in zip(frames.index.tolist(), sparse, strict=True)]


def keep_hashes(folder: Path, hashes: list[tuple[int, str]]) -> None:
    np.save(folder / _HASHES, np.array(hashes, _HASH))


def frame_fingerprint(pixels: str, stamp: str) -> str:
    return f"f{pixels}-{stamp[:8]}"


class Anchors:
    """The faces of a catalogue, by the frames that they are in."""

    def __init__(self, catalogue: Catalogue) -> None:
        parts = catalogue.parts
        hashes = [np.load(part.folder / _HASHES) for part in parts]
        owner = np.repeat(np.arange(len(parts)), [len(own) for own in hashes])
        self._frames = pd.DataFrame(np.concatenate([np.empty(0, _HASH), *hashes]))
        self._frames["recording"] = np.array([part.name for part in parts], object)[owner]
        self._stamps = {part.name: part.stamp[:8] for part in parts}
        self._faces, self._tracks = catalogue.faces, catalogue.tracks

    def fingerprints(self, faces: pd.DataFrame) -> list[str]:
        """Of the frames that these rows of the catalogue's faces are in."""
        found = faces[["recording", "frame"]].merge(self._frames, "left")
        return [frame_fingerprint(f.pixels, self._stamps[f.recording]) for f in found.itertuples()]

    def has(self, recording: str, frame: int, mark: str) -> bool:
        """Whether a frame is still the one that had the fingerprint `mark`."""
        here = self._frames[self._frames["pixels"] == mark[1:17]]
        is_there = ((here["recording"] == recording) & (here["frame"] == frame)).any()
        return bool(is_there) or self._stamps[recording] == mark[18:]

    def find(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The catalogue's `id`, `recording` and `frame` of the face that each row is about.

        It is indexed as `rows`, from `read_names`. A row may be absent, or else repeated, where
        several recordings have its frame.
        """
        numbers = read_numbers(rows, ["track", *PLACE])
        asked = pd.DataFrame(numbers, columns=["track", *PLACE], dtype=float).assign(
            row=rows.index,
            recording=self._full_names(rows["recording"]),
            pixels=rows["fingerprint"].str[1:17].to_numpy(),
            stamp=rows["fingerprint"].str[18:].to_numpy(),
        )
        is_placed = asked[PLACE].notna().all(axis=1)
        numbered = asked[~is_placed & asked["track"].notna()].astype({"track": int})
        starts = self._tracks.reset_index(names="id").rename(columns={"first_frame": "frame"})
        by_number = numbered[["row", "recording", "track"]].merge(starts)
        by_place = self._nearest_faces(self._relocated(asked[is_placed].astype({"frame": int})))
        columns = ["row", "id", "recording", "frame"]
        return pd.concat([by_place[columns], by_number[columns]]).set_index("row").sort_index()

    def _full_names(self, names: pd.Series) -> np.ndarray:
        """A row may leave out its recording's folder, if that is not ambiguous."""
        full = pd.Series(list(self._stamps), dtype=object)
        brief = full.map(lambda name: name.rpartition("/")[2]).drop_duplicates(keep=False)
        known = dict(zip(brief, full[brief.index], strict=True)) | {name: name for name in full}
        return np.array([known.get(name, name) for name in names], object)

    def _relocated(self, asked: pd.DataFrame) -> pd.DataFrame:
        """Each row with the recording and frame that have its pixels now."""
        found = asked.merge(self._frames, on="pixels", suffixes=("_then", ""))
        shift = (found["frame"] - found["frame_then"]).abs()
        found = found.loc[shift.groupby([found["row"], found["recording"]]).idxmin()]
        unchanged = asked["stamp"] == asked["recording"].map(self._stamps)
        trusted = (asked["pixels"] == "") | (unchanged & ~asked["row"].isin(found["row"]))
        return pd.concat([found, asked[trusted]])[["row", "recording", *PLACE]]

    def _nearest_faces(self, asked: pd.DataFrame) -> pd.DataFrame:
        pairs = asked.merge(self._faces, on=["recording", "frame"], suffixes=("", "_seen"))
        given, seen = (pairs[[c + end for c in BOX_COLUMNS]].to_numpy() for end in ("", "_seen"))
        # Detectors draw boxes of different sizes round one face, so only centres are compared.
        apart = np.abs((given - seen).reshape(-1, 2, 2).mean(1)) / (given[:, 2:] - given[:, :2])
        pairs["apart"] = apart.max(1)
        return (
            pairs[pairs["apart"] < 0.5].sort_values("apart").drop_duplicates(["row", "recording"])
        )
