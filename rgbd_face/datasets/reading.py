"""The files of a table's rows, as hashes and as pictures."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import torch
import xxhash
from torch import Tensor
from tqdm import tqdm

from rgbd_face.errors import UserError
from rgbd_face.files.images import read_map, read_rgb
from rgbd_face.structures.faces import MODALITIES

# Few, since a row can be a photograph of 150 MB.
_ROWS_PER_THREAD = 4

Row = dict[str, str]
Result = TypeVar("Result")


@contextmanager
def _naming(row: Row) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        is_named = str(error).startswith(f"{row['origin']} ")
        raise UserError(str(error) if is_named else f"{row['origin']}: {error}") from None


def each_row(table: pd.DataFrame, doing: str) -> Iterator[Row]:
    """Each row's origin and files."""
    names = [name for name in ("origin", *MODALITIES) if name in table]
    cells = zip(*(np.asarray(table[name]) for name in names), strict=True)
    for row in tqdm(cells, doing, len(table), leave=False, unit="face", delay=1):
        yield dict(zip(names, row, strict=True))


def content_hashes(table: pd.DataFrame, boxes: Tensor) -> Tensor:
    """(N,) int64, from the bytes of each row's files and from its box."""
    hashes = np.empty(len(table), np.uint64)
    for position, (row, box) in enumerate(
        zip(each_row(table, "checking"), boxes.numpy(), strict=True)
    ):
        digest = xxhash.xxh3_64(box.tobytes())
        with _naming(row):
            if not (names := list(filter(row.get, MODALITIES))):
                raise UserError("there is no rgb, depth or ir file.")
            for name in names:
                if not (path := Path(row[name])).is_file():
                    raise UserError(f"the {name} file {path} does not exist.")
                digest.update(name.encode() + path.read_bytes())
        hashes[position] = digest.intdigest()
    return torch.from_numpy(hashes.view(np.int64))


def pixel_hash(image: Tensor) -> int:
    """The same whatever file held the pixels. It is 0 for a blank map, which is no picture."""
    values = image.contiguous().numpy()
    if len(values) == 1 and values.min() == values.max():
        return 0
    return xxhash.xxh3_64_intdigest(values.data, seed=values.shape[2]) >> 1


def read_file(row: Row, modality: str) -> Tensor:
    return (read_rgb if modality == "rgb" else read_map)(Path(row[modality]))


def read_rows(
    table: pd.DataFrame, read: Callable[[int, Row], Result], doing: str
) -> Iterator[Result]:
    """`read(position, row)` of each row in turn, in threads. An error names its row."""

    def named(position: int, row: Row) -> Result:
        with _naming(row):
            return read(position, row)

    threads, rows = torch.get_num_threads(), enumerate(each_row(table, doing))
    with ThreadPoolExecutor(threads) as pool:
        while part := list(islice(rows, _ROWS_PER_THREAD * threads)):
            yield from (pool.map if threads > 1 else map)(named, *zip(*part, strict=True))
