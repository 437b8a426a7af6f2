"""Files that earlier releases wrote. A failure here is mended in the code, never in a fixture."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from rgbd_face import Bundle, UserError, forget, gallery
from rgbd_face.bundle import header
from rgbd_face.enrolment import schema
from rgbd_face.enrolment.store import open_gallery
from rgbd_face.inference.identification import load_identifier
from tests.formats.make import answers

HERE = Path(__file__).parent
FIXTURES = sorted(path.relative_to(HERE).as_posix() for path in HERE.glob("v*/*"))


@pytest.fixture(params=FIXTURES)
def folder(request, tmp_path):
    return shutil.copytree(HERE / request.param, tmp_path / "fixture")


def test_a_bundle_and_gallery_score_as_they_did_when_written(folder):
    before = (folder / "people.db").read_bytes()
    with np.load(folder / "expected.npz") as saved:
        expected, found = dict(saved), answers(folder, saved)
    if Bundle.load(folder / "bundle").model.descriptor.impostors:
        # Format 1 whitened a pretrained network's features by the gallery, which cost names.
        people = Bundle.load(folder / "bundle", "cpu").people
        means = normalize(normalize(people.features).unflatten(0, (4, 2)).mean(1))
        expected["similarities"] = normalize(torch.tensor(expected["features"])) @ means.T
        del found["threshold"]
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], atol=1e-3, err_msg=name)
    assert (folder / "people.db").read_bytes() == before


def test_a_changed_gallery_keeps_its_faces_and_needs_its_bundle_no_more(folder):
    path, twin = folder / "people.db", Path(shutil.copy(folder / "people.db", folder / "twin.db"))
    with open_gallery(path, "read") as file:
        before = file.templates()
    first, *rest = before.subjects
    assert forget(gallery=path, subject=first)["faces"] == 2
    assert first not in (folder / "bundle/bundle.json").read_text()
    assert load_identifier(twin, folder / "bundle").subjects == before.subjects
    shutil.rmtree(folder / "bundle")
    assert load_identifier(path).subjects == rest
    with open_gallery(path, "read") as file:
        after, kept = file.templates(), before.of_people(set(rest))
    assert torch.equal(after.features, kept.features)
    assert torch.equal(after.quality, kept.quality)


def test_a_gallery_of_format_1_is_listed_and_renamed_without_its_bundle(tmp_path):
    path = shutil.copy(HERE / "v1/rise/people.db", tmp_path)
    assert gallery(path, rename="kasparov-001", to="ann")["subjects"][0] == "ann"
    with pytest.raises(UserError, match="Give that bundle="):
        load_identifier(path)
    assert load_identifier(path, HERE / "v1/rise/bundle").subjects[0] == "ann"


def test_todays_formats_have_a_fixture():
    bundles = {header.read_header(HERE / name / "bundle").format_version for name in FIXTURES}
    # SQLite keeps user_version at this place in its file.
    galleries = {int.from_bytes((HERE / n / "people.db").read_bytes()[60:64]) for n in FIXTURES}
    assert (max(bundles), max(galleries)) == (header.FORMAT_VERSION, schema.FORMAT_VERSION)


def test_newer_formats_are_refused_whatever_else_they_hold(folder):
    (folder / "bundle/bundle.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match=r"bundle format 99.*Upgrade rgbd_face"):
        Bundle.load(folder / "bundle")
    with closing(sqlite3.connect(folder / "people.db")) as database:
        database.executescript("PRAGMA user_version = 99; DROP TABLE settings")
    with pytest.raises(UserError, match=r"gallery format 99.*Upgrade rgbd_face"):
        forget(gallery=folder / "people.db", subject="anyone")
