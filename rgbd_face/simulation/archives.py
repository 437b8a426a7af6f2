"""Reading a user's .npz file."""

from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np

from rgbd_face.errors import UserError
from rgbd_face.files.arrays import npz_variables
from rgbd_face.files.limits import MAX_ARCHIVE_VALUES


def read_arrays(
    path: Path, remedy: str, names: Sequence[str] | None = None
) -> dict[str, np.ndarray]:
    """The arrays called `names`, or all of them. Each must hold only finite numbers."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. {remedy}")
    try:
        wanted = [array for array in npz_variables(path) if not names or array.name in names]
        if sum(abs(prod(array.shape)) for array in wanted) > MAX_ARCHIVE_VALUES:
            raise ValueError(f"it is over the limit of {MAX_ARCHIVE_VALUES:,} numbers")
        arrays = {array.name: array.read() for array in wanted}
    except Exception as error:  # zipfile, its decompressors and NumPy each raise their own types.
        raise UserError(f"{path} cannot be read as .npz ({error}). {remedy}") from None
    if missing := [name for name in names or () if name not in arrays]:
        raise UserError(f"{path} has no array called {missing[0]}. {remedy}")
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise UserError(f"{path}: {name} must hold finite numbers only. {remedy}")
    return {name: arrays[name] for name in names or arrays}
