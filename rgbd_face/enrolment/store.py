"""The gallery file: SQLite, readable by its owner only, and changed all at once or not at all."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel, ConfigDict, Field, Json

from rgbd_face.enrolment import schema
from rgbd_face.enrolment.templates import Templates, same_faces
from rgbd_face.errors import UserError, gist

_WAIT = 600  # seconds for another process to finish its change
_FLOAT = np.dtype("<f4")
_LABELS = ["id", "subject", "track", "stranger", "origin", "provenance"]


class _Settings(BaseModel):
    """Those of a gallery that has had an enrolment."""

    model_config = ConfigDict(strict=True)

    simulated: int
    learnt: int = 0
    false_alarm: float = Field(gt=0, lt=0.5)
    threshold: float | None = Field(None, ge=-1, le=2)
    bundles: Json[list[str]] = []
    descriptor_hash: str | None = None
    format_1_hash: str | None = None


class Gallery:
    """An open gallery, from `open_gallery`."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path, self._database = path, database

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self._database.execute("SELECT name, value FROM settings"))

    def set(self, **settings: Any) -> None:
        self._database.executemany("REPLACE INTO settings VALUES (?, ?)", settings.items())

    @property
    def bundles(self) -> list[Path]:
        """Where the bundles that people were enrolled with were, the latest first."""
        return [self.path.parent / path for path in json.loads(self.settings.get("bundles", "[]"))]

    def note_bundle(self, folder: Path) -> None:
        paths = [str(path.resolve()) for path in (folder, *self.bundles)]
        self.set(bundles=json.dumps(list(dict.fromkeys(paths))))

    def model(self) -> tuple[str, bytes] | None:
        """The header and weights of the bundle that describes its faces."""
        row: tuple[str, bytes] | None = self._database.execute("SELECT * FROM model").fetchone()
        return row

    def set_model(self, header: str, weights: bytes, descriptor_hash: str) -> None:
        self._database.execute("DELETE FROM model")
        self._database.execute("INSERT INTO model VALUES (?, ?)", (header, weights))
        self.set(descriptor_hash=descriptor_hash, format_1_hash=None)

    def subjects(self, *, strangers: bool) -> list[str]:
        """Someone enrolled is no stranger, whatever else was added under their name."""
        query = "SELECT subject FROM faces GROUP BY subject HAVING min(stranger) = ? ORDER BY 1"
        return [subject for (subject,) in self._database.execute(query, (strangers,))]

    def require(self, subject: str) -> None:
        known = self.subjects(strangers=False) + self.subjects(strangers=True)
        if subject not in known:
            hint = "".join(f" Did you mean {n!r}?" for n in get_close_matches(subject, known, 1))
            raise UserError(f"{self.path} has no subject {subject!r}, so nothing changed.{hint}")

    def templates(self) -> Templates | None:
        """Everyone's, strangers included, on the CPU; None if there is nobody.

        Their labels also give each face's `id`, `stranger`, `origin` and `provenance`.
        """
        columns = ", ".join([*_LABELS, "features", "quality"])
        query = f"SELECT {columns} FROM faces ORDER BY subject, track, id"
        if not (rows := self._database.execute(query).fetchall()):
            return None
        *labels, blobs, quality = zip(*rows, strict=True)
        features = torch.from_numpy(np.frombuffer(bytearray().join(blobs), _FLOAT))
        table = pd.DataFrame(dict(zip(_LABELS, labels, strict=True)))
        with _damage_to(self.path):
            return Templates(features.view(len(rows), -1), torch.tensor(quality), table).verified()

    def add(self, new: Templates) -> dict[str, str]:
        """Store each face once, under the name given last. Strangers take no enrolled face.

        `new` has the labels that `templates` gives, but for `id`. Returns, for each name that lost
        faces to another, that other.
        """
        moved = {}
        if (stored := self.templates()) is not None:
            enrolled = self.subjects(strangers=False)
            pairs = same_faces(new.features, stored.features)
            ours, theirs = (
                t.labels.iloc[rows].reset_index()
                for t, rows in zip((new, stored), pairs.T, strict=True)
            )
            stays = ours["stranger"].astype(bool) & theirs["subject"].isin(enrolled)
            self.remove(theirs["id"][~stays])
            renamed = ~stays & (ours["subject"] != theirs["subject"])
            moved = dict(zip(theirs["subject"][renamed], ours["subject"][renamed], strict=True))
            unwanted = new.labels["stranger"].astype(bool) & new.labels["subject"].isin(enrolled)
            unwanted |= new.labels.index.isin(ours["index"][stays])
            new = new[np.flatnonzero(~unwanted)]
        (last,) = self._database.execute("SELECT coalesce(max(track), 0) FROM faces").fetchone()
        labels = new.labels.assign(track=new.numbered("subject", "track").cpu().numpy() + last + 1)
        features = map(bytes, new.features.cpu().numpy().astype(_FLOAT))
        columns = [labels[name].tolist() for name in _LABELS[1:]]
        self._database.executemany(
            "INSERT INTO faces VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            zip(*columns, features, new.quality.tolist(), strict=True),
        )
        self.set(threshold=None)
        return moved

    def remove(self, faces: Iterable[int]) -> None:
        """By `id`."""
        self._database.executemany("DELETE FROM faces WHERE id = ?", ((int(n),) for n in faces))
        self.set(threshold=None)

    def rename(self, old: str, new: str) -> None:
        self._database.execute("UPDATE faces SET subject = ? WHERE subject = ?", (new, old))
        self.set(threshold=None)


@contextmanager
def open_gallery(path: Path, mode: Literal["read", "change", "create"]) -> Iterator[Gallery]:
    """One transaction. Processes that change a gallery take turns.

    One of an earlier format is rewritten in today's only if it is opened to be changed.
    """
    path = path.expanduser()
    if mode == "create" and not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    if not path.is_file():
        raise UserError(f"gallery={path} is not a file. Name the file that enroll wrote.")
    try:
        with ExitStack() as stack:
            database = stack.enter_context(_connected(path))
            database.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
            version = _format_version(database, path, mode == "create")
            with _damage_to(path):
                schema.check(database, version)
                if version == 1:
                    if mode == "read":
                        database.backup(copy := stack.enter_context(_connected(":memory:")))
                        (database := copy).execute("BEGIN")
                    schema.upgrade_format_1(database)
                    schema.check(database, schema.FORMAT_VERSION)
                _check_settings(Gallery(path, database), may_be_new=mode == "create")
            yield Gallery(path, database)
            database.execute("COMMIT")
            if mode == "change":
                # Another program may have left copies of rows in free space, or in a WAL file.
                database.execute("PRAGMA journal_mode = DELETE")
                database.execute("VACUUM")
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote the file.
        raise UserError(
            f"gallery={path} cannot be used ({gist(error)}). Check that it is a file that enroll "
            "wrote, and that its disk has room and can be written to."
        ) from None


@contextmanager
def _connected(path: Path | str) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(path, _WAIT, isolation_level=None)) as database:
        # Deleted rows are overwritten, and the journal goes when each change ends.
        database.execute("PRAGMA secure_delete = ON")
        database.execute("PRAGMA temp_store = MEMORY")  # Or VACUUM would copy it elsewhere.
        yield database


def _format_version(database: sqlite3.Connection, path: Path, may_create: bool) -> int:
    def value(query: str) -> int:
        return int(database.execute(query).fetchone()[0])

    if may_create and not value("SELECT count(*) FROM sqlite_master"):
        path.chmod(0o600)
        schema.create(database)
    if value("PRAGMA application_id") != schema.APPLICATION_ID:
        raise UserError(f"gallery={path} is not a gallery. Name the file that enroll wrote.")
    if (version := value("PRAGMA user_version")) > schema.FORMAT_VERSION:
        raise UserError(
            f"{path} is in gallery format {version}, and this release reads up to "
            f"{schema.FORMAT_VERSION}. Upgrade rgbd_face."
        )
    return version


def _check_settings(gallery: Gallery, may_be_new: bool) -> None:
    if gallery.settings or gallery.subjects(strangers=False) or gallery.subjects(strangers=True):
        _Settings.model_validate(gallery.settings)
    elif not may_be_new:
        raise UserError(f"gallery={gallery.path} has had no enrolment yet. Run enroll.")


@contextmanager
def _damage_to(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(
            f"gallery={path} is damaged ({gist(error)}). Restore a copy, or enrol into a new one."
        ) from None
