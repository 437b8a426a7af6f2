"""Copies of one picture, whatever their paths, names and file formats."""

import numpy as np
import pandas as pd
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.box_headers import BOX_COLUMNS
from rgbd_face.structures.faces import MODALITIES, PIXEL_HASHES, simulated_rows

# The label columns that copies are found by.
COMPARED = ["subject", *MODALITIES, *PIXEL_HASHES.values(), *BOX_COLUMNS]
# Two boxes in one picture hold one face if this much of the smaller lies in the larger.
_SAME_FACE = 0.6


def originals(rows: pd.DataFrame, known: pd.DataFrame) -> np.ndarray:
    """For each of `rows`, the first position in `known` with the same face of the same picture.

    -1 where there is none. Two faces in one photograph are not copies of each other.
    """
    found = np.full(len(rows), len(known))
    for mine, theirs in _pictures(rows, known):
        if not len(shared := np.intersect1d(mine[mine != 0], theirs)):
            continue
        sides = [
            _faces(table, hashes, np.flatnonzero(np.isin(hashes, shared)))
            for table, hashes in ((rows, mine), (known, theirs))
        ]
        pairs = sides[0].merge(sides[1].drop_duplicates(["picture", *BOX_COLUMNS]), on="picture")
        first, second = (pairs[[f"{c}_{s}" for c in BOX_COLUMNS]].to_numpy() for s in "xy")
        pairs = pairs[_same_face(first, second)]
        np.minimum.at(found, pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy())
    return np.where(found < len(known), found, -1)


def _same_face(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N,) bool for (N, 4) boxes in one picture. NaN is the whole picture."""
    common = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (first, second)]
    return ~(common.clip(0).prod(1) < _SAME_FACE * np.minimum(*areas))


def refuse_pretraining_on_probes(
    pretraining: pd.DataFrame, labels: pd.DataFrame, probe: Tensor
) -> None:
    """`pretraining` and `labels` are two sets' labels, and `probe` is rows of the second."""
    probes = labels.iloc[probe.numpy()]
    copied = originals(probes, pretraining)
    if "content_hash" in labels and "content_hash" in pretraining:
        # Rendered faces have no files, and their hash is that of their whole set.
        scenes = pretraining["content_hash"][simulated_rows(pretraining)].unique()
        copied = np.where(probes["content_hash"].isin(scenes) & (copied < 0), 0, copied)
    if len(repeats := np.flatnonzero(copied >= 0)):
        raise UserError(
            f"{probes['origin'].iloc[repeats[0]]}: this probe is in the pretraining set too, as "
            f"{pretraining['origin'].iloc[copied[repeats[0]]]}. So are {len(repeats) - 1} more. "
            "Pretrain on other pictures, or set pretrain.skip=true."
        )


def _pictures(*tables: pd.DataFrame) -> list[list[np.ndarray]]:
    """For each modality, a number for each table's pictures. 0 is none."""
    numbers = []
    for name in MODALITIES:
        if all(PIXEL_HASHES[name] in table for table in tables):
            hashes = [table[PIXEL_HASHES[name]].to_numpy() for table in tables]
            numbers.append(hashes if name == "rgb" else _without_stand_ins(tables, hashes))
    if not numbers and all(set(MODALITIES) & set(table) for table in tables):
        # A data set that loads its own faces gives no pixels to go by, and perhaps no real paths.
        keys = [table.filter(["subject", *MODALITIES]) for table in tables]
        numbers.append([pd.util.hash_pandas_object(k, index=False).to_numpy() for k in keys])
    return numbers


def _without_stand_ins(
    tables: tuple[pd.DataFrame, ...], hashes: list[np.ndarray]
) -> list[np.ndarray]:
    """A map that goes with several people's colour pictures is of none of them."""
    coloured = [
        pd.DataFrame({"map": own, "subject": table["subject"]})[table[PIXEL_HASHES["rgb"]] != 0]
        for table, own in zip(tables, hashes, strict=True)
        if PIXEL_HASHES["rgb"] in table
    ]
    maps = [table.drop_duplicates()["map"] for table in coloured]
    shared = [value for values in maps for value in values[values.duplicated()].unique()]
    return [np.where(np.isin(own, shared), 0, own) for own in hashes]


def _faces(table: pd.DataFrame, pictures: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
    cells = table.iloc[rows].reindex(columns=BOX_COLUMNS).astype(str)
    boxes = {c: pd.to_numeric(cells[c].str.replace(",", "."), errors="coerce") for c in BOX_COLUMNS}
    return pd.DataFrame(boxes, dtype=float).assign(picture=pictures[rows], row=rows)


def first_copies(labels: pd.DataFrame) -> np.ndarray:
    """(N,) the first row with the same face of the same picture as each, which may be itself."""
    first = originals(labels, labels)
    return np.where(first >= 0, first, np.arange(len(labels)))
