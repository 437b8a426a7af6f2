"""One process's share of a job: it takes each recording that no other has done or is doing."""

import json
import logging
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby
from math import prod
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from rgbd_face.errors import DiskFull, UserError
from rgbd_face.files.atomic import naming_full_disk, write_json
from rgbd_face.files.cache import code_fingerprint, fingerprint
from rgbd_face.files.out_folder import place
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.inference.progress import RESULT, Figures, Part, part_folder, read_result
from rgbd_face.sources import Recording, Source

log = logging.getLogger(__name__)

# Photos are read together until there are so many, or they have so many pixels.
_MOST_PHOTOS, _MOST_PIXELS = 64, 2**24


class Opened(NamedTuple):
    """stamp: of the recording's files, before they were read. folder: empty, for its part."""

    recording: Recording
    stamp: str
    source: Source
    folder: Path


class Work(ABC):
    """What a command does with each recording.

    model: a hash of the descriptor. Recordings that another one read are read again.
    """

    model = ""

    @abstractmethod
    def read(self, recording: Recording, source: Source, folder: Path) -> Figures:
        """Write into an empty folder. The figures have `frames`, `faces` and `tracks`."""

    def read_photos(self, photos: Sequence[Opened]) -> list[Figures]:
        """As `read` for each, which may be done together."""
        return [self.read(photo.recording, photo.source, photo.folder) for photo in photos]

    @abstractmethod
    def discard(self, name: str) -> None:
        """Remove what was written outside that folder for a recording, before it is read again."""

    def suffices(self, part: Part) -> bool:
        """Whether an earlier reading of the unchanged recording holds all that this run needs."""
        return True

    def finish(self, part: Part, recording: Recording) -> None:
        """Called in every run, whether or not the recording had to be read."""
        return


@dataclass
class Worker:
    """identity: a hash of the job's settings. `finished` and `errors` fill in, by recording."""

    out: Path
    pipeline: Pipeline
    work: Work
    identity: str
    finished: dict[str, Part] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def through(
        self, recordings: Sequence[Recording], wait: bool
    ) -> Iterator[tuple[Recording, str]]:
        """Each recording once it is done or has failed, with a few words on that.

        Args:
            wait: for those that another process is at, and do not pass them over.
        """
        for are_photos, run in groupby(recordings, lambda recording: recording.is_photo):
            alike, size = list(run), _MOST_PHOTOS if are_photos and not wait else 1
            for start in range(0, len(alike), size):
                with ExitStack() as locks:
                    held = [r for r in alike[start : start + size] if self._lock(r, locks, wait)]
                    outcomes = self._do(held)
                yield from ((recording, outcomes[recording.name]) for recording in held)

    def current(self, recording: Recording) -> Part | None:
        """The recording's earlier result, if it still holds. The recording is not opened."""
        folder = part_folder(self.out, recording.name)
        result = read_result(folder)
        with suppress(OSError, KeyError):
            if result["key"] == self._key(_stamp(recording.files), result["calibration"]):
                part = Part.of(folder, result)
                return part if self.work.suffices(part) else None
        return None

    def _lock(self, recording: Recording, locks: ExitStack, wait: bool) -> bool:
        file = part_folder(self.out, recording.name).with_suffix(".lock")
        with suppress(Timeout):
            return bool(locks.enter_context(FileLock(file, blocking=wait)))
        return False

    def _do(self, recordings: list[Recording]) -> dict[str, str]:
        outcomes: dict[str, str] = {}
        unread: list[Opened] = []
        for recording in recordings:
            with self._noting_failure(recording, outcomes):
                if part := self.current(recording):
                    self.finished[recording.name], outcomes[recording.name] = part, "already done"
                else:
                    unread.append(self._open(recording))
            if sum(prod(each.source.sizes.get("rgb", ())) for each in unread) >= _MOST_PIXELS:
                self._read(unread, outcomes)
                unread = []
        self._read(unread, outcomes)
        for recording in (r for r in recordings if r.name in self.finished):
            with self._noting_failure(recording, outcomes):
                self.work.finish(self.finished[recording.name], recording)
        return outcomes

    def _open(self, recording: Recording) -> Opened:
        folder = _emptied(part_folder(self.out, recording.name))
        self.work.discard(recording.name)
        return Opened(recording, _stamp(recording.files), self.pipeline.open(recording), folder)

    def _read(self, unread: list[Opened], outcomes: dict[str, str]) -> None:
        start, together = time.perf_counter(), None
        if len(unread) > 1:
            with suppress(Exception):  # One by one, the photo that is at fault shows itself.
                together = self.work.read_photos(unread)
        for number, opened in enumerate(unread):
            recording, _, source, folder = opened
            with self._noting_failure(recording, outcomes):
                figures = (
                    together[number] if together else self.work.read(recording, source, folder)
                )
                self.finished[recording.name] = self._record(opened, figures)
                frames, tracks = figures["frames"], figures["tracks"]
                rate = frames * len(unread) / (time.perf_counter() - start)
                outcomes[recording.name] = f"{frames} frames, {tracks} tracks, {rate:.1f} frames/s"

    def _record(self, opened: Opened, figures: Figures) -> Part:
        recording, stamp, source, folder = opened
        figures = figures | {
            "still": source.still,
            "fps": None if source.still else source.fps,
            "fps_assumed": source.fps_assumed,
            "simulated": source.simulated,
            "warnings": source.warnings,
        }
        calibration = place(source.settings.calibration)
        origin = {"key": self._key(stamp, calibration), "stamp": stamp, "calibration": calibration}
        result = {"name": recording.name, **origin, "model": self.work.model, "figures": figures}
        # Half of it would not parse, and so would not count. Renaming costs a tenth of a photo.
        (folder / RESULT).write_text(json.dumps(result), "utf-8")
        return Part.of(folder, result)

    @contextmanager
    def _noting_failure(self, recording: Recording, outcomes: dict[str, str]) -> Iterator[None]:
        name = recording.name
        try:
            with naming_full_disk(self.out):
                yield
        except DiskFull:
            raise
        except Exception as error:  # Whatever one file does to a decoder, the night goes on.
            self.errors[name] = (
                str(error) if isinstance(error, UserError | OSError) else repr(error)
            )
            log.debug("", exc_info=True)
            if name not in self.finished:
                folder = _emptied(part_folder(self.out, name))
                write_json(folder / RESULT, {"error": self.errors[name]})
            outcomes[name] = f"failed: {self.errors[name]}"

    def _key(self, stamp: str, calibration: str | None) -> str:
        camera = calibration and _stamp([Path(calibration)])
        return fingerprint(self.identity, code_fingerprint(), self.work.model, stamp, camera)


def _emptied(folder: Path) -> Path:
    (folder / RESULT).unlink(missing_ok=True)  # First, so that a kill leaves nothing that counts.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def _stamp(files: Iterable[Path]) -> str:
    # Sizes and times stand for content, since hashing would read every recording twice.
    stats = ((path.name, path.stat()) for path in files)
    return fingerprint([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats])
