"""Which pictures a bundle's descriptor learnt from, so that `evaluate` never tests it on them."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from rgbd_face.datasets.overlap import originals
from rgbd_face.errors import UserError, gist
from rgbd_face.files.atomic import replacing
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.structures.faces import PIXEL_HASHES

_FILE = "seen.safetensors"


def _as_numbers(labels: pd.DataFrame) -> pd.DataFrame:
    """Hashes of the pictures, and boxes. People are only counted, so that it holds no name."""
    table = labels.filter(PIXEL_HASHES.values())
    if not table.columns.size and "content_hash" in labels:  # Rendered faces have no files.
        places = labels.filter(["content_hash", "subject", "recording", "frame"])
        hashes = pd.util.hash_pandas_object(places, index=False).to_numpy().view(np.int64)
        table = table.assign(**{PIXEL_HASHES["rgb"]: hashes})
    for name in labels.columns.intersection(BOX_COLUMNS):
        table[name] = pd.to_numeric(labels[name].astype(str).str.replace(",", "."), errors="coerce")
    return table.assign(subject=pd.factorize(labels["subject"])[0])


def record_seen(bundle: Path, labels: pd.DataFrame) -> None:
    columns = {
        str(name): torch.tensor(cells.to_numpy()) for name, cells in _as_numbers(labels).items()
    }
    with replacing(bundle / _FILE) as scratch:
        save_file(columns, scratch)


def refuse_seen(bundle: Path | None, probes: pd.DataFrame) -> None:
    if bundle is None or not (bundle / _FILE).is_file():
        return
    try:
        seen = pd.DataFrame({name: v.numpy() for name, v in load_file(bundle / _FILE).items()})
        repeats = probes[originals(_as_numbers(probes), seen) >= 0]
    except (SafetensorError, ValueError, LookupError) as error:
        raise UserError(f"{bundle / _FILE} is damaged ({gist(error)}). Copy it again.") from None
    if len(repeats):
        raise UserError(
            f"{repeats['origin'].iloc[0]}: {bundle} was trained on this probe, and on "
            f"{len(repeats) - 1} more. Test it on other pictures, or with the protocol of its run."
        )
