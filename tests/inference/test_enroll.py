import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import torch

from rgbd_face import Cropper, Manifest, UserError, enroll, forget, predict
from rgbd_face.enrolment.store import open_gallery
from rgbd_face.files.cache import cache_folder
from rgbd_face.recognition.base import Labelled
from tests.inference import toy


def names_given(tmp_path, people, keys):
    source = toy.record(tmp_path / "probe", people)
    predict(source, tmp_path / "out", detector=toy.Squares(), overwrite=True, **keys)
    return list(toy.table(tmp_path / "out/tracks.csv")["subject"])


def stored(path):
    with open_gallery(path, "read") as gallery:
        return gallery.templates()


def test_a_person_is_enrolled_from_a_recording_once_however_often_it_is_given(
    tmp_path, known, device
):
    source = toy.record(tmp_path / "walk", [50])
    for name in ("mistyped", "007"):
        summary = enroll(source, subject=name, detector=toy.Squares(), device=device, **known)
    assert "mistyped" not in summary["subjects"]
    assert len(stored(known["gallery"])) == 12 + 6
    assert names_given(tmp_path, [50, 51], known) == ["007", ""]


def test_a_recording_of_two_people_needs_the_track(tmp_path, known):
    keys = {"source": toy.record(tmp_path / "walk", [50, 51]), "detector": toy.Squares(), **known}
    with pytest.raises(UserError, match=r"several people. Choose track=0 \(x=27.* or track=1"):
        enroll(subject="ann", **keys)
    with pytest.raises(UserError, match="subject=NAME"):
        enroll(**keys)
    enroll(subject="ann", track=1, **keys)
    assert names_given(tmp_path, [50, 51], known) == ["", "ann"]


def test_a_lone_person_is_named_only_once_strangers_have_set_a_threshold(tmp_path, bundle):
    keys = {"bundle": bundle, "gallery": tmp_path / "people.db"}
    assert enroll(toy.photographs(tmp_path / "one", {0: "ann"}), **keys)["threshold"] is None
    assert names_given(tmp_path, [0, 1, 50], keys) == ["", "", ""]
    others = toy.photographs(tmp_path / "others", {n: f"p{n}" for n in range(1, 12)})
    enroll(others, strangers=True, **keys)
    assert names_given(tmp_path, [0, 1, 50], keys) == ["ann", "", ""]


def test_a_bundles_people_help_set_the_threshold_only_if_one_of_them_is_enrolled(tmp_path, bundle):
    manifest = toy.photographs(tmp_path / "photos", {n: f"p{n}" for n in range(12)})
    trained = toy.untrained()
    trained.with_people(Manifest(manifest).load(trained.cropper, "cpu")).save(bundle)
    keys = {"bundle": bundle, "gallery": tmp_path / "people.db"}
    assert enroll(toy.photographs(tmp_path / "far", {50: "ann"}), **keys)["threshold"] is None
    enroll(manifest, subject="p0", **keys)
    assert names_given(tmp_path, [0, 1, 50], keys) == ["p0", "", "ann"]


def test_probes_and_other_sessions_are_left_out(tmp_path, bundle):
    manifest = toy.photographs(tmp_path, dict(enumerate("abc")))
    rows = toy.table(manifest).assign(role=["gallery", "probe", "gallery"], session=list("112"))
    rows.to_csv(manifest, index=False)
    keys = {"bundle": bundle, "gallery": tmp_path / "people.db"}
    assert enroll(manifest, session="1", **keys)["subjects"] == ["a"]
    with pytest.raises(UserError, match=r"has no session '3'\. It has: 1, 2"):
        enroll(manifest, session="3", **keys)


def test_simulated_and_real_people_are_not_mixed(tmp_path, known):
    before = known["gallery"].read_bytes()
    with pytest.raises(UserError, match="simulated and real"):
        enroll(toy.photographs(tmp_path / "new", {50: "ann"}, simulated=True), **known)
    assert known["gallery"].read_bytes() == before


def test_enrolments_at_one_time_are_all_kept(tmp_path, bundle):
    manifests = [toy.photographs(tmp_path / str(n), {n: f"p{n}"}) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda m: enroll(m, bundle=bundle, gallery=tmp_path / "g.db"), manifests))
    assert stored(tmp_path / "g.db").subjects == ["p0", "p1", "p2", "p3"]


def test_an_enrolment_that_breaks_off_changes_nothing(tmp_path, known, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr("rgbd_face.inference.enroll.assess", fail)
    with pytest.raises(MemoryError):
        enroll(toy.photographs(tmp_path / "new", {50: "ann"}), **known)
    assert len(stored(known["gallery"]).subjects) == 12


@pytest.mark.skipif(os.name != "posix", reason="permissions are POSIX's")
def test_a_gallery_is_its_owners_alone(known):
    assert known["gallery"].stat().st_mode & 0o077 == 0


def test_other_files_and_newer_formats_are_refused_and_left_alone(tmp_path, known):
    manifest = tmp_path / "photos/manifest.csv"
    for name, statement in (
        ("people.db", "PRAGMA user_version = 3"),
        ("x.db", "CREATE TABLE t(a)"),
    ):
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.execute(statement)
    for path, message in (
        (known["gallery"], "gallery format 3"),
        (tmp_path / "x.db", "is not a gallery"),
        (manifest, "not a database"),
    ):
        before = path.read_bytes()
        with pytest.raises(UserError, match=message):
            enroll(manifest, bundle=known["bundle"], gallery=path)
        assert path.read_bytes() == before


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_forget_leaves_no_byte_of_a_person(tmp_path, known, journal):
    enroll(toy.photographs(tmp_path / "quentin-photos", {50: "Quentin"}), **known)
    features = stored(known["gallery"]).of_people({"Quentin"}).features.numpy().tobytes()
    with closing(sqlite3.connect(known["gallery"], isolation_level=None)) as other_program:
        other_program.executescript(
            f"PRAGMA journal_mode = {journal}; PRAGMA secure_delete = OFF;"
            "CREATE TABLE copy AS SELECT * FROM faces; DROP TABLE copy"
        )
    traces = [b"Quentin", b"quentin-photos", features[:32], features[-32:]]

    def found():
        raw = b"".join(path.read_bytes() for path in tmp_path.glob("people.db*"))
        return [trace for trace in traces if trace in raw]

    assert found() == traces
    for people in ({50: "Quentin"}, {3: "p3"}):
        Manifest(toy.photographs(tmp_path / "set", people)).load(Cropper(16), torch.device("cpu"))
    cached = set(cache_folder().glob("crops/*"))
    result = forget(gallery=known["gallery"], subject="Quentin")
    assert not found()
    assert len(cached - set(cache_folder().glob("crops/*"))) == 1 < len(cached)
    assert "quentin-photos" in result["not_erased"][0]
    assert str(known["bundle"]) not in " ".join(result["not_erased"])
    assert names_given(tmp_path, [50, 3], known) == ["", "p3"]


def test_the_commands_keep_names_as_text_and_list_a_bundle_trained_on_the_person(tmp_path, cli):
    trained = toy.untrained()
    trained.model.subjects = ["007"]
    trained.model.classifier.fit(*[Labelled(torch.ones(1, 256), torch.tensor([0]))] * 2)
    trained.save(tmp_path / "bundle")
    manifest = toy.photographs(tmp_path, {0: "007", 1: "=1+1"})
    assert cli("enroll", "bundle=bundle", "gallery=g.db", f"source={manifest}")[0] == 0
    for keys, status, words in (
        ((), 1, "subject is not set"),
        (("subject=0007",), 1, "Did you mean '007'?"),
        (("subject=007",), 0, "which was trained on them"),
        (("subject==1+1",), 0, "1 faces in g.db"),
    ):
        result = cli("forget", "gallery=g.db", *keys)
        assert result[0] == status
        assert words in result[1]
    assert stored(tmp_path / "g.db") is None
