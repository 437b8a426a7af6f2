"""Every command's hold on its `out=` folder, so that no run overwrites another's results.

`out/.run` records the command and settings that own each result, and holds a lock for each process
at work. The system frees a lock when its process dies, so a kill never blocks the next run.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from rgbd_face.errors import UserError
from rgbd_face.files.atomic import PARTIAL, naming_full_disk, scratch_folder, write_json
from rgbd_face.files.cache import fingerprint
from rgbd_face.files.locks import is_held

log = logging.getLogger(__name__)

_STATE, _OWNERS = ".run", "owners.json"
_SWEEP = ContextVar[Path | None]("sweep", default=None)
# For each result's path under `out`: a command, and the hash of its settings.
Owners = dict[str, tuple[str, str]]


@contextmanager
def claim(
    out: Path,
    command: str,
    settings: Any,
    results: Sequence[str],
    overwrite: bool,
    *,
    inputs: Iterable[str | Path | None] = (),
    shared: bool = False,
) -> Iterator[None]:
    """Hold `out`. Results of the same `command` and `settings` stay, to be resumed or renewed.

    Args:
        settings: what tells this run from another, as `fingerprint` takes it.
        results: the files and folders that the run may write, relative to `out`.
        overwrite: first remove what this command wrote before. Nothing else is ever removed.
        inputs: what the run reads, and so must not remove.
        shared: processes with the same settings may work at once, and keep each other's results.
    """
    state, identity = out / _STATE, fingerprint(command, settings)
    with naming_full_disk(out):
        out.mkdir(parents=True, exist_ok=True)
        state.mkdir(mode=0o700, exist_ok=True)
        with FileLock(state / "turn"):
            working = [lock.name for lock in state.glob("*.lock") if is_held(lock)]
            if not all(shared and name.startswith(identity) for name in working):
                raise UserError(f"Another run is writing to {out}. Wait, or choose another out=.")
            if not working:
                _take_over(out, (command, identity), results, overwrite, inputs, shared)
            mine = FileLock(state / f"{identity}-{uuid4().hex[:8]}.lock")
            mine.acquire()
        try:
            yield
        finally:
            with FileLock(state / "turn"):
                mine.release()
                Path(mine.lock_file).unlink(missing_ok=True)


@contextmanager
def job_of(sweep: Path) -> Iterator[None]:
    """Runs started inside are jobs of the sweep in that folder."""
    token = _SWEEP.set(sweep)
    try:
        yield
    finally:
        _SWEEP.reset(token)


def resume_hint(out: Path) -> str:
    """How to take up the run in `out`. A sweep's job is resumed by resuming the sweep."""
    kind, folder = ("sweep", sweep) if (sweep := _SWEEP.get()) else ("run", out)
    key = f'"out={folder}"' if re.search(r"[^\w./:\\-]", str(folder)) else f"out={folder}"
    return f"If this {kind} is cut short, add {key} to its command to resume it."


def place(path: str | Path | None) -> str | None:
    """A path as a setting: where it leads, and not what is there now."""
    return str(Path(path).expanduser().resolve()) if path else None


def folders_of(command: str, root: Path) -> set[Path]:
    """The folders at or below `root` in which `command` has started."""
    folders = {state.parent for state in root.rglob(_STATE)}
    return {out for out in folders if command in dict(read_owners(out).values())}


def is_result(path: Path, command: str) -> bool:
    """Whether `command` wrote `path`, or started to."""
    path = path.resolve()
    return any(
        read_owners(out).get(path.relative_to(out).as_posix(), ("",))[0] == command
        for out in path.parents
    )


def remove(out: Path, paths: Iterable[Path]) -> None:
    """Files and folders under `out` go in one step each, so a kill leaves no part of one."""
    with scratch_folder(out) as doomed:
        for number, path in enumerate(filter(Path.exists, paths)):
            path.rename(doomed / str(number))


def _leftovers(out: Path, results: Sequence[str]) -> set[Path]:
    """What kills left beside and in `results`. Other subfolders may be those of a run at work."""
    paths = [out / name for name in (_STATE, *results)]
    beside = {left for folder in {p.parent for p in paths} for left in folder.glob(f"{PARTIAL}*")}
    return beside | {left for path in paths for left in path.rglob(f"{PARTIAL}*")}


def read_owners(out: Path) -> Owners:
    """Which command wrote each result in `out`."""
    try:
        owners = TypeAdapter(Owners).validate_json((out / _STATE / _OWNERS).read_bytes())
    except (OSError, ValidationError):
        return {}
    # The folder may be a stranger's, whose list must not have anything outside it removed.
    return {
        name: owner
        for name, owner in owners.items()
        if Path(name).name not in ("", "..")
        and (out / name).parent.resolve().is_relative_to(out.resolve())
    }


def _take_over(
    out: Path,
    run: tuple[str, str],
    results: Sequence[str],
    overwrite: bool,
    inputs: Iterable[str | Path | None],
    shared: bool,
) -> None:
    command = run[0]
    owners = {name: owner for name, owner in read_owners(out).items() if (out / name).exists()}
    earlier = [name for name, owner in owners.items() if owner[0] == command]
    for name in results:
        if (out / name).exists() and name not in earlier:
            whose = f"is a result of {owners[name][0]}" if name in owners else "is not a result"
            raise UserError(
                f"{out / name} already exists and {whose}, so {command} will not replace it. "
                "Choose another out=."
            )
    is_same = all(owners[name] == run for name in earlier)
    if not is_same and not overwrite:
        raise UserError(
            f"{out / earlier[0]} already exists, from a run with other settings or data. Choose "
            "another out=, or replace that run with overwrite=true."
        )
    kept = results if is_same and (shared or not overwrite) else ()
    doomed = [out / name for name in earlier if name not in kept]
    for path in filter(None, map(place, inputs)):
        if any(Path(path).is_relative_to(result.resolve()) for result in doomed):
            raise UserError(f"{path} belongs to the run being replaced. Move it out of {out}.")
    if earlier and kept:
        log.info(f"{out} holds results of this same run, which are brought up to date.")

    # Until all are gone they are no run's, or a kill here would leave the old run to be resumed.
    others = {name: owner for name, owner in owners.items() if name not in earlier}
    if doomed and not kept:
        write_json(out / _STATE / _OWNERS, others | dict.fromkeys(earlier, (command, "")))
    remove(out, [*doomed, *_leftovers(out, earlier)])
    write_json(out / _STATE / _OWNERS, others | dict.fromkeys(results, run))
