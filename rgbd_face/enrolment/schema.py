"""The gallery file's tables, how they are checked, and how those of format 1 become them."""

import json
import sqlite3
import struct

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"RGBD")

# A file is compared with this text, so even its spacing is part of the format.
_SETTINGS = "CREATE TABLE settings (name TEXT PRIMARY KEY, value)"
_TRACKS = """CREATE TABLE tracks (
        track TEXT PRIMARY KEY, subject TEXT NOT NULL, stranger INTEGER NOT NULL,
        origin TEXT NOT NULL, faces INTEGER NOT NULL, features BLOB NOT NULL,
        quality BLOB NOT NULL
    )"""
_FACES = """CREATE TABLE faces (
    id INTEGER PRIMARY KEY, subject TEXT NOT NULL, track INTEGER NOT NULL,
    stranger INTEGER NOT NULL, origin TEXT NOT NULL, provenance TEXT NOT NULL,
    features BLOB NOT NULL, quality REAL NOT NULL
)"""
_MODEL = "CREATE TABLE model (header TEXT NOT NULL, weights BLOB NOT NULL)"
_TABLES = {1: {_SETTINGS, _TRACKS}, 2: {_SETTINGS, _FACES, _MODEL}}

_UNSOUND_ROWS = {
    1: """SELECT count(*) FROM tracks WHERE (
        typeof(subject) = 'text' AND typeof(faces) = 'integer' AND faces > 0
        AND typeof(quality) = 'blob' AND length(quality) = 4 * faces
        AND typeof(features) = 'blob' AND length(features) % (4 * faces) = 0
    ) IS NOT 1""",
    2: """SELECT (SELECT count(*) FROM faces WHERE (
        typeof(subject) = 'text' AND typeof(track) = 'integer' AND abs(track / 2) < 1e15
        AND stranger IN (0, 1) AND typeof(origin) = 'text' AND typeof(quality) = 'real'
        AND CASE WHEN json_valid(provenance) THEN json_type(provenance, '$.subject') = 'text' END
        AND typeof(provenance) = 'text' AND typeof(features) = 'blob' AND length(features) % 4 = 0
        AND length(features) = (SELECT length(features) FROM faces LIMIT 1)
    ) IS NOT 1) + (SELECT count(*) FROM model WHERE typeof(weights) != 'blob')""",
}


def create(database: sqlite3.Connection) -> None:
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    for statement in (_SETTINGS, _FACES, _MODEL):
        database.execute(statement)


def check(database: sqlite3.Connection, version: int) -> None:
    """Raises ValueError unless the tables and rows are those of this format."""
    # A view, trigger or index of a stranger's could compute for ever, or keep what is erased.
    schema = {sql for (sql,) in database.execute("SELECT sql FROM sqlite_master")}
    if schema - {None} != _TABLES.get(version):
        raise ValueError("another program has added to its tables or changed them")
    if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        raise ValueError("SQLite finds it corrupt")
    if database.execute(_UNSOUND_ROWS[version]).fetchone()[0]:
        raise ValueError("some faces are incomplete, or of another length than the rest")


def upgrade_format_1(database: sqlite3.Connection) -> None:
    """It had a row for each track, and knew its bundle by a hash and a path, with no copy."""
    database.execute(_FACES)
    database.execute(_MODEL)
    query = (
        "SELECT subject, stranger, origin, features, quality FROM tracks ORDER BY subject, track"
    )
    for track, row in enumerate(database.execute(query).fetchall()):
        subject, stranger, origin, features, qualities = row
        count, provenance = len(qualities) // 4, json.dumps({"subject": subject})
        size = len(features) // count
        database.executemany(
            "INSERT INTO faces VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (
                (subject, track, stranger, origin, provenance, features[n * size :][:size], quality)
                for n, (quality,) in enumerate(struct.iter_unpack("<f", qualities))
            ),
        )
    database.execute("DROP TABLE tracks")
    database.execute("UPDATE settings SET name = 'format_1_hash' WHERE name = 'bundle'")
    database.execute(
        "UPDATE settings SET name = 'bundles', value = json_array(value) WHERE name = 'bundle_path'"
    )
    database.execute("PRAGMA user_version = 2")
