"""One run to a folder: the same run may resume in it, and another may not overwrite it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rgbd_face.errors import UserError
from rgbd_face.files.atomic import write_text

_RESULTS = (
    "metrics.json",
    "scores*.npz",
    "split.csv",
    "report.html",
    "config.yaml",
    "bundle",
    "checkpoints",
)


@contextmanager
def claim(out: Path, identity: str, overwrite: bool, inputs: Sequence[Path]) -> Iterator[None]:
    """Hold `out` for the run that `identity` is the hash of, and that reads `inputs`."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another run is writing to {out}. Choose another out=.") from None
    with lock:
        marker = out / ".run"
        results = [path for pattern in _RESULTS for path in out.glob(pattern)]
        is_same_run = marker.exists() and marker.read_text() == identity
        if results and not is_same_run and not overwrite:
            raise UserError(
                f"{out} holds a run with other settings or data. Choose another out=, or "
                "replace it with overwrite=true."
            )
        for path in [*inputs, *out.glob("outside/*")] if overwrite else []:
            if path.resolve().is_relative_to(out.resolve()):
                raise UserError(f"{path} belongs to the run being replaced. Move it out of {out}.")
        for path in results if overwrite else []:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        write_text(marker, identity)
        yield
