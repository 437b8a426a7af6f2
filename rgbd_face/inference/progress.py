"""Each finished recording's result, as it is kept under `out`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from rgbd_face.files.cache import fingerprint

Figures = dict[str, Any]

PROGRESS, SUMMARY, RESULT = ".progress", "summary.json", "result.json"


@dataclass(frozen=True)
class Part:
    """A finished recording, and the folder that its work wrote into.

    figures: its entry in summary.json.
    key: a hash of all that it came from.
    stamp: a hash of the names, sizes and times of the recording's files.
    model: the `Work.model` that read it.
    """

    name: str
    folder: Path
    figures: Figures
    key: str
    stamp: str
    model: str

    @classmethod
    def of(cls, folder: Path, result: Figures) -> Self:
        return cls(
            result["name"], folder, *(result[k] for k in ("figures", "key", "stamp", "model"))
        )


def writing_up(out: Path) -> FileLock:
    """Held by whoever rewrites the files that are made from all the parts."""
    return FileLock(out / PROGRESS / "lock")


def part_folder(out: Path, name: str) -> Path:
    return out / PROGRESS / fingerprint(name)


def part_folders(out: Path) -> set[Path]:
    return {path for path in (out / PROGRESS).glob("[0-9a-f]" * 32) if path.is_dir()}


def kept_parts(out: Path) -> list[Part]:
    """The finished recordings in `out`, as its last run listed them, and then any later ones."""
    results = ((folder, read_result(folder)) for folder in part_folders(out))
    parts = [Part.of(folder, result) for folder, result in results if "stamp" in result]
    order = {row["recording"]: n for n, row in enumerate(read_summary(out).get("recordings", []))}
    return sorted(parts, key=lambda part: (order.get(part.name, len(order)), part.name))


def read_summary(out: Path) -> Figures:
    return read_result(out, SUMMARY)


def read_result(folder: Path, name: str = RESULT) -> Figures:
    try:
        return dict(json.loads((folder / name).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}
