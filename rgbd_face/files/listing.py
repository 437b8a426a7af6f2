"""Listing folders as people leave them."""

from collections.abc import Collection, Iterable
from pathlib import Path

from natsort import natsorted

_CLUTTER = (
    ".",
    "__MACOSX",
    "$RECYCLE.BIN",
    "System Volume Information",
    "Thumbs.db",
    "desktop.ini",
)


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """In counting order (2 before 10), without what file managers leave behind."""
    visible = (path for path in paths if not path.name.startswith(_CLUTTER))
    return natsorted(visible, key=lambda path: (path.stem, path.suffix))


def list_files(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """Files with one of the lower-case `suffixes`, in any case, or all files."""
    paths = (p for p in folder.iterdir() if suffixes is None or p.suffix.lower() in suffixes)
    return _in_order(path for path in paths if not path.is_dir())


def list_folders(folder: Path) -> list[Path]:
    return _in_order(filter(Path.is_dir, folder.iterdir()))


def find_folder(parent: Path, *names: str) -> Path | None:
    """The subfolder with the first of `names` that exists, in any case."""
    folders = {path.name.lower(): path for path in list_folders(parent)}
    return next((folders[name.lower()] for name in names if name.lower() in folders), None)
