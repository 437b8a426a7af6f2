"""Working through a folder of recordings so that a crash, or one bad file, loses nothing else.

Each recording's result is kept under `out` with a hash of all that it came from. The tables that
users read are put together from those, so they do not show how often the work was interrupted or
between how many processes it was shared.
"""

import json
import logging
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from rgbd_face.errors import DiskFull, UserError
from rgbd_face.files.atomic import naming_full_disk, write_json
from rgbd_face.files.cache import code_fingerprint, fingerprint
from rgbd_face.files.out_folder import claim, place
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.sources import Recording, Source, find_recordings
from rgbd_face.sources.dumps import DUMP_SUFFIXES
from rgbd_face.sources.folder import dump_streams

log = logging.getLogger(__name__)

Figures = dict[str, Any]
# Does one recording, writing into an empty folder. Its figures have `frames`, `faces` and `tracks`.
Work = Callable[[Recording, Source, Path], Figures]

PROGRESS, VIDEOS, _RESULT = ".progress", "videos", "result.json"


@dataclass(frozen=True)
class Part:
    """A finished recording, and the folder that its work wrote into."""

    name: str
    folder: Path
    figures: Figures


class Job:
    """One command's work in `out`, which any number of processes with its settings may share.

    Args:
        settings: what the results depend on, besides the source and the pipeline.
        results: the files and folders that the command writes in `out`, besides summary.json.
        overwrite: remove those of a run with other settings, and do not refuse.
    """

    def __init__(
        self,
        command: str,
        source: str | Path | None,
        out: Path,
        pipeline: Pipeline,
        settings: Any,
        results: Sequence[str],
        overwrite: bool,
    ) -> None:
        self.recordings = find_recordings(source)
        self.out, self._pipeline, self._folder = out, pipeline, out / PROGRESS
        self._keys: dict[str, str] = {}
        self._errors: dict[str, str] = {}
        self.live = self.recordings[0].live
        origin = time.time_ns() if self.live else place(source)
        if not self.live and origin != place(out):
            self._leave_out_own_videos()
        self._identity = fingerprint(origin, pipeline.description(), settings)
        names = ["summary.json", *results, PROGRESS]
        self._hold = claim(
            out, command, self._identity, names, overwrite, inputs=[source], shared=True
        )

    def _leave_out_own_videos(self) -> None:
        own = self.out.resolve() / VIDEOS
        others = [r for r in self.recordings if not Path(r.location).resolve().is_relative_to(own)]
        self.recordings = others or self.recordings

    @contextmanager
    def run(self, work: Work, shard: str | None) -> Iterator[tuple[list[Part], Figures]]:
        """Do the shard's recordings that are not yet done. One that fails is noted and left.

        Yields every shard's finished recordings and their summary, for the caller alone to write
        up. On leaving, summary.json is written, and a failure of this process's is raised.
        """
        mine = _share(self.recordings, shard)
        with self._hold:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            if not self.live:
                log.info(
                    f"If this run is cut short, add out={self.out} to its command to resume it."
                )
            for number, recording in enumerate(mine, start=1):
                log.info(f"[{number}/{len(mine)}] {recording.name}: {self._try(recording, work)}")
            with FileLock(self._folder / "lock"):
                parts, summary = self._take_stock()
                yield parts, summary
                write_json(self.out / "summary.json", summary)
        if summary["waiting"]:
            log.info(f"{len(summary['waiting'])} recordings are left to other shards.")
        if self._errors:
            name, error = next(iter(self._errors.items()))
            raise UserError(
                f"{len(self._errors)} of {len(self.recordings)} recordings failed, and are listed "
                f"in {self.out / 'summary.json'}. The first is {name}: {error}"
            )

    def _try(self, recording: Recording, work: Work) -> str:
        folder = self._part_folder(recording)
        with FileLock(folder.with_suffix(".lock")):
            try:
                with naming_full_disk(self.out):
                    return self._do(recording, work)
            except DiskFull:
                raise
            except Exception as error:  # Whatever one file does to a decoder, the night goes on.
                known = isinstance(error, UserError | OSError)
                self._errors[recording.name] = str(error) if known else repr(error)
                log.debug("", exc_info=True)
                write_json(folder / _RESULT, self._failure(recording.name))
                return f"failed: {self._errors[recording.name]}"

    def _do(self, recording: Recording, work: Work) -> str:
        start = time.perf_counter()
        source, folder = self._pipeline.open(recording), self._part_folder(recording)
        key = self._keys[recording.name] = self._key(recording, source)
        if _read_result(folder).get("key") == key:
            return "already done"
        (folder / _RESULT).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        figures = work(recording, source, folder)
        figures |= {
            "simulated": source.simulated,
            "warnings": source.warnings + figures.get("warnings", []),
        }
        write_json(folder / _RESULT, {"key": key, "figures": figures})
        for warning in figures["warnings"]:
            log.warning(f"warning: {warning}")
        rate = figures["frames"] / (time.perf_counter() - start)
        return f"{figures['frames']} frames, {figures['tracks']} tracks, {rate:.1f} frames/s"

    def _failure(self, name: str) -> Figures:
        return {"settings": self._identity, "error": self._errors[name]}

    def _part_folder(self, recording: Recording) -> Path:
        return self._folder / fingerprint(recording.name)

    def _key(self, recording: Recording, source: Source) -> str:
        # Sizes and times stand for content, since hashing would read every recording twice.
        stamps = [] if recording.live else _stamps(Path(recording.location))
        camera = [repr(source.camera), source.settings.model_dump_json()]
        return fingerprint(self._identity, code_fingerprint(), stamps, camera)

    def _take_stock(self) -> tuple[list[Part], Figures]:
        parts, failed, waiting = [], [], []
        for recording in self.recordings:
            name, folder = recording.name, self._part_folder(recording)
            result = self._failure(name) if name in self._errors else _read_result(folder)
            if "key" in result and name not in self._keys:
                with suppress(UserError, OSError):
                    self._keys[name] = self._key(recording, self._pipeline.open(recording))
            if result.get("settings") == self._identity:
                failed.append({"recording": name, "error": result["error"]})
            elif result.get("key", "") == self._keys.get(name):
                parts.append(Part(name, folder, result["figures"]))
            else:
                waiting.append(name)
        totals = ("frames", "faces", "tracks")
        return parts, {
            **{name: sum(part.figures[name] for part in parts) for name in totals},
            "simulated": any(part.figures["simulated"] for part in parts),
            "warnings": [warning for part in parts for warning in part.figures["warnings"]],
            "failed": failed,
            "waiting": waiting,
            "recordings": [{"recording": part.name, **part.figures} for part in parts],
        }


def _share(recordings: list[Recording], shard: str | None) -> list[Recording]:
    if shard is None:
        return recordings
    numbers = re.fullmatch(r"(\d+)/([1-9]\d*)", shard)
    if not numbers or int(numbers[1]) > int(numbers[2]):
        raise UserError(f"shard={shard} is not allowed. Give i/n, such as 1/4, 2/4, 3/4 and 4/4.")
    # Shard n is shard 0, so counting from 0 and from 1 both cover every recording once.
    position, count = int(numbers[1]), int(numbers[2])
    return recordings[(position - 1) % count :: count]


def _stamps(location: Path) -> list[tuple[str, int, int]]:
    files = [location]
    if location.is_dir():
        files = sorted(p for p in {*location.glob("*"), *location.glob("*/*")} if p.is_file())
    elif location.suffix.lower() in DUMP_SUFFIXES:
        files = list(dump_streams(location).values())
    stats = [(path.name, path.stat()) for path in files if not path.name.startswith(".")]
    return [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]


def _read_result(folder: Path) -> Figures:
    try:
        return dict(json.loads((folder / _RESULT).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}
