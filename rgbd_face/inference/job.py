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
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from rgbd_face.errors import DiskFull, UserError
from rgbd_face.files.atomic import naming_full_disk, write_json
from rgbd_face.files.cache import code_fingerprint, fingerprint
from rgbd_face.files.out_folder import claim, place, resume_hint
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.sources import Recording, Source, survey

log = logging.getLogger(__name__)

Figures = dict[str, Any]

PROGRESS, SUMMARY, _RESULT = ".progress", "summary.json", "result.json"
_PHOTOS_A_LINE = 100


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


class Work(ABC):
    """What a command does with each recording.

    model: a hash of the descriptor. Recordings that another one read are read again.
    """

    model = ""

    @abstractmethod
    def read(self, recording: Recording, source: Source, folder: Path) -> Figures:
        """Write into an empty folder. The figures have `frames`, `faces` and `tracks`."""

    @abstractmethod
    def discard(self, name: str) -> None:
        """Remove what was written outside that folder for a recording, before it is read again."""

    def suffices(self, part: Part) -> bool:
        """Whether an earlier reading of the unchanged recording holds all that this run needs."""
        return True

    def finish(self, part: Part, recording: Recording) -> None:
        """Called in every run, whether or not the recording had to be read."""
        return


class Job:
    """One command's work in `out`, which any number of processes with its settings may share.

    Args:
        settings: what tells this run from another, besides the source and the pipeline.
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
        self._found = survey(source, pipeline.settings)
        self.recordings = self._found.recordings
        self.out, self._pipeline = out, pipeline
        self._errors: dict[str, str] = {}
        self._finished: dict[str, Part] = {}
        self.live = self.recordings[0].live
        origin = time.time_ns() if self.live else place(source)
        self._identity = fingerprint(origin, pipeline.description(), settings)
        names = [SUMMARY, *results, PROGRESS]
        self._hold = claim(
            out, command, self._identity, names, overwrite, inputs=[source], shared=True
        )

    @contextmanager
    def run(self, work: Work, shard: str | None) -> Iterator[tuple[list[Part], Figures]]:
        """Do the shard's recordings that are not yet done. One that fails is noted and left.

        Yields every shard's finished recordings and their summary, for the caller alone to write
        up. On leaving, summary.json is written, and a failure of this process's is raised.
        """
        mine = _share(self.recordings, shard)
        with self._hold:
            (self.out / PROGRESS).mkdir(mode=0o700, exist_ok=True)
            for warning in self._found.warnings:
                log.warning(f"warning: {warning}")
            if not self.live:
                log.info(resume_hint(self.out))
            for number, recording in enumerate(mine, start=1):
                outcome = self._try(recording, work)
                part = self._finished.get(recording.name)
                is_one_of_many = part and part.figures["still"] and len(mine) > _PHOTOS_A_LINE
                if not is_one_of_many or number % _PHOTOS_A_LINE == 0:
                    log.info(f"[{number}/{len(mine)}] {recording.name}: {outcome}")
            with writing_up(self.out):
                self._drop_gone()
                parts, summary = self._take_stock(work)
                yield parts, summary
                write_json(self.out / SUMMARY, summary)
        if summary["waiting"]:
            log.info(f"{len(summary['waiting'])} recordings are left to other shards.")
        if self._errors:
            name, error = next(iter(self._errors.items()))
            raise UserError(
                f"{len(self._errors)} of {len(self.recordings)} recordings failed, and are listed "
                f"in {self.out / SUMMARY}. The first is {name}: {error}"
            )

    def _try(self, recording: Recording, work: Work) -> str:
        name, folder = recording.name, part_folder(self.out, recording.name)
        with FileLock(folder.with_suffix(".lock")):
            part = None
            try:
                with naming_full_disk(self.out):
                    part, outcome = self._current(recording, work), "already done"
                    if part is None:
                        part, outcome = self._read(recording, work)
                    self._finished[name] = part
                    work.finish(part, recording)
            except DiskFull:
                raise
            except Exception as error:  # Whatever one file does to a decoder, the night goes on.
                known = isinstance(error, UserError | OSError)
                self._errors[name] = str(error) if known else repr(error)
                log.debug("", exc_info=True)
                if part is None:
                    write_json(_emptied(folder) / _RESULT, {"error": self._errors[name]})
                return f"failed: {self._errors[name]}"
        return outcome

    def _current(self, recording: Recording, work: Work) -> Part | None:
        """The recording's earlier result, if it still holds. The recording is not opened."""
        folder = part_folder(self.out, recording.name)
        result = _read_result(folder)
        with suppress(OSError, KeyError):
            if result["key"] == self._key(_stamp(recording.files), result["calibration"], work):
                part = Part.of(folder, result)
                return part if work.suffices(part) else None
        return None

    def _read(self, recording: Recording, work: Work) -> tuple[Part, str]:
        start, folder = time.perf_counter(), _emptied(part_folder(self.out, recording.name))
        work.discard(recording.name)
        stamp, source = _stamp(recording.files), self._pipeline.open(recording)
        calibration = place(source.settings.calibration)
        key = self._key(stamp, calibration, work)
        figures: Figures = work.read(recording, source, folder) | {
            "still": source.still,
            "fps": None if source.still else source.fps,
            "fps_assumed": source.fps_assumed,
            "simulated": source.simulated,
            "warnings": source.warnings,
        }
        origin = {"key": key, "stamp": stamp, "model": work.model, "calibration": calibration}
        result: Figures = {"name": recording.name, **origin, "figures": figures}
        write_json(folder / _RESULT, result)
        for warning in figures["warnings"]:
            log.warning(f"warning: {warning}")
        rate = figures["frames"] / (time.perf_counter() - start)
        outcome = f"{figures['frames']} frames, {figures['tracks']} tracks, {rate:.1f} frames/s"
        return Part.of(folder, result), outcome

    def _key(self, stamp: str, calibration: str | None, work: Work) -> str:
        camera = calibration and _stamp([Path(calibration)])
        return fingerprint(self._identity, code_fingerprint(), work.model, stamp, camera)

    def _drop_gone(self) -> None:
        present = {part_folder(self.out, recording.name) for recording in self.recordings}
        if gone := part_folders(self.out) - present:
            log.info(
                f"{len(gone)} recordings have left the source, and so the tables. Their crops or "
                f"videos may be the only copies, so they stay in {self.out} until you delete them."
            )
        for folder in gone:
            shutil.rmtree(folder)

    def _take_stock(self, work: Work) -> tuple[list[Part], Figures]:
        parts, failed, waiting = [], [], []
        for recording in self.recordings:
            name = recording.name
            if part := self._finished.get(name) or self._current(recording, work):
                parts.append(part)
            noted = None if part else _read_result(part_folder(self.out, name)).get("error")
            if error := self._errors.get(name, noted):
                failed.append({"recording": name, "error": error})
            elif not part:
                waiting.append(name)
        totals = ("frames", "faces", "tracks")
        warnings = [warning for part in parts for warning in part.figures["warnings"]]
        return parts, {
            **{name: sum(part.figures[name] for part in parts) for name in totals},
            **{n: any(part.figures[n] for part in parts) for n in ("simulated", "fps_assumed")},
            "warnings": [*self._found.warnings, *warnings],
            "unread": self._found.unread,
            "failed": failed,
            "waiting": waiting,
            "recordings": [{"recording": part.name, **part.figures} for part in parts],
        }


def writing_up(out: Path) -> FileLock:
    """Held by whoever rewrites the files that are made from all the parts."""
    return FileLock(out / PROGRESS / "lock")


def part_folder(out: Path, name: str) -> Path:
    return out / PROGRESS / fingerprint(name)


def part_folders(out: Path) -> set[Path]:
    return {path for path in (out / PROGRESS).glob("[0-9a-f]" * 32) if path.is_dir()}


def kept_parts(out: Path) -> list[Part]:
    """The finished recordings in `out`, as its last run listed them, and then any later ones."""
    results = ((folder, _read_result(folder)) for folder in part_folders(out))
    parts = [Part.of(folder, result) for folder, result in results if "stamp" in result]
    order = {row["recording"]: n for n, row in enumerate(read_summary(out).get("recordings", []))}
    return sorted(parts, key=lambda part: (order.get(part.name, len(order)), part.name))


def read_summary(out: Path) -> Figures:
    return _read_result(out, SUMMARY)


def _share(recordings: list[Recording], shard: str | None) -> list[Recording]:
    if shard is None:
        return recordings
    numbers = re.fullmatch(r"(\d+)/([1-9]\d*)", shard)
    if not numbers or int(numbers[1]) > int(numbers[2]):
        raise UserError(f"shard={shard} is not allowed. Give i/n, such as 1/4, 2/4, 3/4 and 4/4.")
    # Shard n is shard 0, so counting from 0 and from 1 both cover every recording once.
    position, count = int(numbers[1]), int(numbers[2])
    return recordings[(position - 1) % count :: count]


def _emptied(folder: Path) -> Path:
    (folder / _RESULT).unlink(missing_ok=True)  # First, so that a kill leaves nothing that counts.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def _stamp(files: Iterable[Path]) -> str:
    # Sizes and times stand for content, since hashing would read every recording twice.
    stats = ((path.name, path.stat()) for path in files)
    return fingerprint([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats])


def _read_result(folder: Path, name: str = _RESULT) -> Figures:
    try:
        return dict(json.loads((folder / name).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}
