"""Working through a folder of recordings so that a crash, or one bad file, loses nothing else.

Each recording's result is kept under `out` with a hash of all that it came from. The tables that
users read are put together from those, so they do not show how often the work was interrupted or
between how many processes it was shared.
"""

import logging
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rgbd_face.errors import UserError
from rgbd_face.files.atomic import write_json
from rgbd_face.files.cache import fingerprint
from rgbd_face.files.out_folder import claim, place, resume_hint
from rgbd_face.inference.helpers import Helpers
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.inference.progress import (
    PROGRESS,
    SUMMARY,
    Figures,
    Part,
    part_folder,
    part_folders,
    read_result,
    writing_up,
)
from rgbd_face.inference.worker import Work, Worker
from rgbd_face.sources import Recording, survey

log = logging.getLogger(__name__)

_PHOTOS_A_LINE = 100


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
        self.live = self.recordings[0].live
        origin = time.time_ns() if self.live else place(source)
        self._identity = fingerprint(origin, pipeline.description(), settings)
        names = [SUMMARY, *results, PROGRESS]
        self._hold = claim(
            out, command, self._identity, names, overwrite, inputs=[source], shared=True
        )

    @contextmanager
    def run(
        self, work: Work, shard: str | None, workers: int | None
    ) -> Iterator[tuple[list[Part], Figures]]:
        """Do the shard's recordings that are not yet done. One that fails is noted and left.

        Yields every shard's finished recordings and their summary, for the caller alone to write
        up. On leaving, summary.json is written, and a failure of this process's is raised.
        """
        mine = _share(self.recordings, shard)
        worker = Worker(self.out, self._pipeline, work, self._identity)
        with self._hold:
            (self.out / PROGRESS).mkdir(mode=0o700, exist_ok=True)
            for warning in self._found.warnings:
                log.warning(f"warning: {warning}")
            if not self.live:
                log.info(resume_hint(self.out))
            self._work_through(worker, mine, workers)
            with writing_up(self.out):
                self._drop_gone()
                parts, summary = self._take_stock(worker)
                yield parts, summary
                write_json(self.out / SUMMARY, summary)
        if summary["waiting"]:
            log.info(f"{len(summary['waiting'])} recordings are left to other shards.")
        if worker.errors:
            name, error = next(iter(worker.errors.items()))
            raise UserError(
                f"{len(worker.errors)} of {len(self.recordings)} recordings failed, and are listed "
                f"in {self.out / SUMMARY}. The first is {name}: {error}"
            )

    def _work_through(self, worker: Worker, mine: list[Recording], workers: int | None) -> None:
        done: set[str] = set()
        with Helpers(worker, mine, workers) as helpers:
            for wait in (False, True):
                left = [recording for recording in mine if recording.name not in done]
                for recording, outcome in worker.through(left, wait):
                    done.add(recording.name)
                    helpers.note_progress(len(done))
                    part = worker.finished.get(recording.name)
                    for warning in part.figures["warnings"] if part else ():
                        log.warning(f"warning: {warning}")
                    is_one_of_many = part and part.figures["still"] and len(mine) > _PHOTOS_A_LINE
                    if not is_one_of_many or len(done) % _PHOTOS_A_LINE == 0:
                        log.info(f"[{len(done)}/{len(mine)}] {recording.name}: {outcome}")

    def _drop_gone(self) -> None:
        present = {part_folder(self.out, recording.name) for recording in self.recordings}
        if gone := part_folders(self.out) - present:
            log.info(
                f"{len(gone)} recordings have left the source, and so the tables. Their crops or "
                f"videos may be the only copies, so they stay in {self.out} until you delete them."
            )
        for folder in gone:
            shutil.rmtree(folder)

    def _take_stock(self, worker: Worker) -> tuple[list[Part], Figures]:
        parts, failed, waiting = [], [], []
        for recording in self.recordings:
            name = recording.name
            if part := worker.finished.get(name) or worker.current(recording):
                parts.append(part)
            noted = None if part else read_result(part_folder(self.out, name)).get("error")
            if error := worker.errors.get(name, noted):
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


def _share(recordings: list[Recording], shard: str | None) -> list[Recording]:
    if shard is None:
        return recordings
    numbers = re.fullmatch(r"(\d+)/([1-9]\d*)", shard)
    if not numbers or int(numbers[1]) > int(numbers[2]):
        raise UserError(f"shard={shard} is not allowed. Give i/n, such as 1/4, 2/4, 3/4 and 4/4.")
    # Shard n is shard 0, so counting from 0 and from 1 both cover every recording once.
    position, count = int(numbers[1]), int(numbers[2])
    return recordings[(position - 1) % count :: count]
