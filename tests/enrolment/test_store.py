"""A gallery file in any state gives its people or a clear error."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rgbd_face import Bundle, UserError, forget
from rgbd_face.inference.identification import load_identifier

FORMATS = Path(__file__).parents[1] / "formats"
FIXTURE, VERSIONS = FORMATS / "v1/vanand", st.sampled_from(["v1", "v2"])
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100)
VALUES = st.one_of(
    st.sampled_from([None, 0, 1, -1, 2**62, 1e300, "", "1", b"", b"\xff" * 8, b"\xff" * 2048]),
    st.floats(),
    st.text(max_size=4),
    st.binary(max_size=16),
)
FACE = ["track", "subject", "stranger", "origin", "features", "quality"]
CELLS = [
    *((version, "settings", name) for version in ("v1", "v2") for name in ("name", "value")),
    *(("v1", "tracks", name) for name in [*FACE, "faces"]),
    *(("v2", "faces", name) for name in [*FACE, "provenance"]),
    *(("v2", "model", name) for name in ("header", "weights")),
]


@pytest.fixture(scope="module")
def bundle():
    return Bundle.load(FIXTURE / "bundle", "cpu")


def copied(folder, version):
    return shutil.copytree(FORMATS / version / "vanand", folder / "copy") / "people.db"


def changed(folder, statement, *values, version="v1"):
    path = copied(folder, version)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement, values) if values else database.executescript(statement)
    return path


def check_works_or_is_refused(path, bundle):
    def match():
        if known := load_identifier(path, device="cpu").watchlist:
            scores = known.similarities(bundle.people.features[:1], torch.tensor([0]))
            assert scores.shape == (1, len(known.subjects))
            assert scores.isfinite().all()

    for use in (match, lambda: forget(gallery=path, subject=bundle.model.subjects[0])):
        try:
            use()
        except UserError as error:
            message = str(error)
            assert str(path) in message


@SEEDED
@given(cell=st.sampled_from(CELLS), value=VALUES, row=st.integers(0, 5))
def test_any_value_in_any_cell(tmp_path_factory, bundle, cell, value, row):
    version, table, column = cell
    statement = f"UPDATE OR IGNORE {table} SET {column} = ? WHERE ? IN (0, rowid)"
    path = changed(tmp_path_factory.mktemp("g"), statement, value, row, version=version)
    check_works_or_is_refused(path, bundle)


@SEEDED
@given(
    version=VERSIONS,
    page=st.integers(0, 7),
    offset=st.integers(0, 120) | st.integers(3600, 4095),
    noise=st.binary(max_size=4),
)
def test_any_bytes_where_sqlite_keeps_its_structure(
    tmp_path_factory, bundle, version, page, offset, noise
):
    path = copied(tmp_path_factory.mktemp("g"), version)
    raw, start = path.read_bytes(), 4096 * page + offset
    path.write_bytes(raw[:start] + noise + (raw[start + len(noise) :] if noise else b""))
    check_works_or_is_refused(path, bundle)


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i), 1 FROM n"


@pytest.mark.parametrize(
    "statement",
    [
        f"DROP TABLE settings; CREATE VIEW settings(name, value) AS {ENDLESS}",
        f"CREATE TRIGGER t BEFORE DELETE ON tracks BEGIN SELECT * FROM ({ENDLESS}); END",
        "UPDATE tracks SET faces = 1000000000000",
    ],
)
def test_endless_queries_and_false_counts_are_refused(tmp_path, bundle, statement):
    with pytest.raises(UserError, match="is damaged"):
        forget(gallery=changed(tmp_path, statement), subject=bundle.model.subjects[0])


@pytest.mark.parametrize("renaming", ["subject", "subject || '-new'"])
def test_features_of_another_length_than_the_bundles_are_refused(tmp_path, bundle, renaming):
    path = changed(tmp_path, f"UPDATE tracks SET features = zeroblob(16), subject = {renaming}")
    with pytest.raises(UserError, match="not of its model's length"):
        load_identifier(path, bundle, device="cpu").watchlist.similarities(
            bundle.people.features[:1], torch.tensor([0])
        )
