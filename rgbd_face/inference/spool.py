"""Arrays that wait in a file until a recording has ended."""

from typing import IO

import numpy as np
from safetensors.numpy import load, save


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, arrays: dict[str, np.ndarray]) -> tuple[int, int]:
        """Returns where they are."""
        start = self._file.seek(0, 2)
        return start, self._file.write(
            save({k: np.ascontiguousarray(v) for k, v in arrays.items()})
        )

    def get(self, where: tuple[int, int]) -> dict[str, np.ndarray]:
        self._file.seek(where[0])
        return load(self._file.read(where[1]))
