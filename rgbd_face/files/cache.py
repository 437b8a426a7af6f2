"""Results kept on disk under a hash of everything that they were computed from.

An entry is a folder, KIND/HASH. It lists the people whose faces it holds, by hashes of their names.
"""

import json
import os
import re
import shutil
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from uuid import uuid4

import platformdirs
import torch
import xxhash
from filelock import FileLock
from safetensors.torch import load_file, save_file
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.atomic import PARTIAL, naming_full_disk
from rgbd_face.files.locks import is_held
from rgbd_face.files.tables import tidy_name

MOST_BYTES, _MOST_SECONDS = 20 * 2**30, 30 * 24 * 3600
_LOCKS, _SIZES, _PEOPLE, _TENSORS = ".locks", "sizes.json", ".people", "tensors.safetensors"
# The folder may be one that the user keeps other things in. Version 0.1 wrote single files.
_ENTRY = re.compile(rf"[0-9a-f]{{32}}(\.safetensors)?|{re.escape(PARTIAL)}.*")
_KEEPING = ContextVar("keeping", default=True)


class Erased(UserError):
    """`forget` took an entry from under a run."""

    def __init__(self, *_: object) -> None:
        super().__init__("This run's faces were erased from the cache. Run the command again.")


def cache_folder() -> Path:
    return Path(os.environ.get("RGBD_FACE_CACHE") or platformdirs.user_cache_dir("rgbd_face"))


def fingerprint(*inputs: Any) -> str:
    """A hash of JSON values, in which tensors and paths stand for their content."""

    def content(value: Tensor | Path) -> str:
        if isinstance(value, Path):
            return xxhash.xxh3_128_hexdigest(value.read_bytes())
        raw = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        return f"{value.dtype}{tuple(value.shape)}{xxhash.xxh3_128_hexdigest(raw.data)}"

    return xxhash.xxh3_128_hexdigest(json.dumps(inputs, default=content, sort_keys=True).encode())


@cache
def code_fingerprint() -> str:
    """A hash of the package's source, so that an upgrade or an edit never meets stale results."""
    return fingerprint(sorted(Path(__file__).parents[1].rglob("*.py")))


@contextmanager
def uncached() -> Iterator[None]:
    """Entries made inside go to private temporary folders, and are gone with their objects."""
    token = _KEEPING.set(False)
    try:
        yield
    finally:
        _KEEPING.reset(token)


class Entry:
    """A folder in the cache, which is not pruned while this object lives.

    Args:
        inputs: all that the content depends on, as `fingerprint` takes it.
        write: fills an empty folder with files. It runs only if `inputs` are new to the cache.
        subjects: the real people whose faces, or anything made from them, the entry holds.
            None does not say, and such an entry is erased along with anybody.
    """

    def __init__(
        self,
        kind: str,
        inputs: Any,
        write: Callable[[Path], None],
        subjects: Iterable[str] | None = None,
    ) -> None:
        self.folder = cache_folder() / kind / fingerprint(inputs, code_fingerprint())
        people = None if subjects is None else "\n".join(sorted(map(_alias, set(subjects))))
        with naming_full_disk(self.folder):
            is_writable = _KEEPING.get() and self._hold()
            if not _is_whole(self.folder):
                if is_writable:
                    _prune()
                else:
                    self.folder = Path(mkdtemp(), self.folder.name)
                    weakref.finalize(self, _discard, self.folder.parent, os.getpid())
                self._write(write, people)
            with suppress(OSError):  # A cache that cannot be written to can still be read.
                _list_people(self.folder, people)  # The same faces may come under other names.
                os.utime(self.folder)

    def _hold(self) -> bool:
        locks = cache_folder() / _LOCKS
        lock = FileLock(locks / f"{self.folder.name}-{uuid4().hex[:8]}.lock", thread_local=False)
        try:
            for folder in (cache_folder(), locks, self.folder.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(locks / "turn"):
                lock.acquire()
        except OSError:
            return False
        weakref.finalize(self, _release, lock, os.getpid())
        return True

    def _write(self, write: Callable[[Path], None], people: str | None) -> None:
        scratch = Path(mkdtemp(prefix=f"{PARTIAL}{self.folder.name}-", dir=self.folder.parent))
        try:
            _list_people(scratch, people)
            write(scratch)
            sizes = {path.name: path.stat().st_size for path in scratch.iterdir()}
            (scratch / _SIZES).write_text(json.dumps(sizes), "utf-8")
            for path in scratch.iterdir():
                path.chmod(0o600)
            if self.folder.exists() and not _is_whole(self.folder):
                _delete(self.folder)
            scratch.rename(self.folder)
        except OSError:
            if not scratch.exists():
                raise Erased from None
            if not _is_whole(self.folder):  # If it is, another process was quicker.
                raise
        finally:
            _delete(scratch)


def cached(
    kind: str,
    inputs: Any,
    compute: Callable[[], dict[str, Tensor]],
    subjects: Iterable[str] | None = None,
) -> dict[str, Tensor]:
    """What `compute` gives, on the CPU. The other arguments are `Entry`'s."""
    computed: dict[str, Tensor] = {}

    def write(folder: Path) -> None:
        computed.update({name: value.cpu().contiguous() for name, value in compute().items()})
        if folder.exists():
            save_file(computed, folder / _TENSORS)

    try:
        entry = Entry(kind, inputs, write, subjects)
    except Erased:
        if not computed:
            raise
        return computed
    return computed or load_file(entry.folder / _TENSORS)


def erase_cached_faces(subject: str) -> int:
    """Delete every entry that holds `subject`, or does not say whom it holds, and count them.

    Half-written entries and those in use go too.
    """

    def holds_them(entry: Path) -> bool:
        try:
            lists = [path.read_text("utf-8") for path in entry.glob(f"*{_PEOPLE}")]
        except FileNotFoundError:
            return True
        return not lists or any(_alias(subject) in text for text in lists)

    entries = list(filter(holds_them, _entries()))
    for entry in entries:
        _delete(entry)
    return len(entries)


def _alias(subject: str) -> str:
    return xxhash.xxh3_64_hexdigest(tidy_name(str(subject)).casefold().encode(errors="replace"))


def _list_people(folder: Path, people: str | None) -> None:
    if people is not None and not (path := folder / f"{fingerprint(people)}{_PEOPLE}").exists():
        path.touch(0o600)
        path.write_text(people, "utf-8")


def _release(lock: FileLock, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker's copy must not end its parent's hold.
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def _discard(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _is_whole(entry: Path) -> bool:
    try:
        sizes = json.loads((entry / _SIZES).read_bytes())
        return all((entry / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def _entries() -> Iterator[Path]:
    """A user's own folder may be named by a hash too, but it has no list of sizes."""
    for path in cache_folder().glob("*/*"):
        if _ENTRY.fullmatch(path.name) and ("." in path.name or (path / _SIZES).exists()):
            yield path


def _delete(path: Path) -> None:
    with suppress(FileNotFoundError):
        if path.is_dir():  # Renamed first, so that what a kill leaves is still known as ours.
            shutil.rmtree(path.rename(path.with_name(f"{PARTIAL}{uuid4().hex}")))
        else:
            path.unlink()


def _prune() -> None:
    """Keep what is in use, each kind's latest entry however large, and then what fits."""
    locks = cache_folder() / _LOCKS
    with FileLock(locks / "turn"):
        in_use = [lock.name.partition("-")[0] for lock in locks.glob("*.lock") if is_held(lock)]
        entries = []
        for entry in _entries():
            with suppress(FileNotFoundError):
                files = entry.iterdir() if entry.is_dir() else [entry]
                entries.append((entry.stat().st_mtime, sum(f.stat().st_size for f in files), entry))
        total, kinds = 0, set()
        for used, size, entry in sorted(entries, reverse=True):
            is_latest = entry.parent not in kinds and not entry.name.startswith(PARTIAL)
            fits = total + size <= MOST_BYTES
            is_wanted = (fits or is_latest) and time.time() - used < _MOST_SECONDS
            if is_wanted or any(key in entry.name for key in in_use):
                total += size if fits else 0
                kinds |= {entry.parent} if is_latest else set()
            else:
                with suppress(PermissionError):  # Windows keeps a file that is open.
                    _delete(entry)
