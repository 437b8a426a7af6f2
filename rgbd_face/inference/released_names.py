"""Migrating a folder that version 0.1's `prepare` wrote, whose names.csv has no fingerprints.

Its crops show what each row's face looked like. The recordings are searched for those pixels once,
before the crops are replaced, and the fingerprints go into the hidden copy of names.csv.
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.files.images import read_rgb
from rgbd_face.files.tables import read_numbers
from rgbd_face.inference.anchors import frame_fingerprint, hash_frames
from rgbd_face.inference.names_file import (
    COLUMNS,
    LAST_WRITTEN,
    STATE,
    typed_names,
    write_for_editing,
)
from rgbd_face.inference.progress import PROGRESS, part_folder
from rgbd_face.sources import Recording, SourceSettings
from rgbd_face.structures import Frames

_NOWHERE = "0" * 16
# Decoders of one file differ by a level or two, of 255, and two faces by tens.
_SAME_PIXELS = 4


def is_released(out: Path) -> bool:
    parts = out / PROGRESS
    return any(parts.glob("*/faces.csv")) and not any(parts.glob("*/*.safetensors"))


def anchor_released_names(out: Path, recordings: list[Recording], settings: SourceSettings) -> None:
    if (out / LAST_WRITTEN).exists() or (names := typed_names(out)).empty:
        return
    sought = dict(_old_crops(out, names))
    names.loc[list(sought), "fingerprint"] = frame_fingerprint(_NOWHERE, _NOWHERE)
    # Most are where they were, and only the rest are looked for everywhere.
    for at_home in (True, False):
        for recording in recordings:
            rows = [r for r in sought if (names["recording"][r] == recording.name) == at_home]
            wanted = {sought[row][0] for row in rows}
            for frame in _frames_at(recording, settings, wanted) if wanted else []:
                ((index, pixels),) = hash_frames(frame)
                for row in (r for r in rows if r in sought and sought[r][0] == index):
                    if _shows(frame, *sought[row][1:]):
                        names.loc[row, "fingerprint"] = frame_fingerprint(pixels, _NOWHERE)
                        del sought[row]
    write_for_editing(out / LAST_WRITTEN, names[[*COLUMNS, *STATE[1:]]])


def _old_crops(
    out: Path, names: pd.DataFrame
) -> Iterator[tuple[int, tuple[int, Tensor, list[int]]]]:
    """Each row that has a colour crop: its frame, the crop, and the crop's corner in the frame."""
    for recording, rows in names.groupby("recording"):
        with suppress(UserError, OSError):
            crops = pd.read_csv(part_folder(out, recording) / "crops.csv").dropna(subset="rgb")
            places = read_numbers(rows, ["track", "frame", *BOX_COLUMNS[:2]])
            for row, (track, frame, *corner) in zip(rows.index, places, strict=True):
                for crop in crops[
                    (crops["track"] == track) & (crops["frame"] == frame)
                ].itertuples():
                    offset = np.subtract(corner, (crop.x1, crop.y1)).round().astype(int).tolist()
                    yield row, (int(frame), read_rgb(out / crop.rgb), offset)


def _frames_at(
    recording: Recording, settings: SourceSettings, wanted: set[int]
) -> Iterator[Frames]:
    with suppress(UserError, OSError):  # The job reports a recording that cannot be read.
        source = recording.open(settings)
        with closing(source.captures()) as captures:
            for capture in captures:
                if capture.index in wanted and len(frame := source.load([capture])):
                    yield frame
                if capture.index >= max(wanted):
                    return


def _shows(frame: Frames, crop: Tensor, corner: list[int]) -> bool:
    if frame.rgb is None:
        return False
    (left, top), (_, height, width) = corner, crop.shape
    there = frame.rgb[0, :, top : top + height, left : left + width]
    return there.shape == crop.shape and bool((there.float() - crop).abs().mean() < _SAME_PIXELS)
