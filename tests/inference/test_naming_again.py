"""What `predict` keeps so as to name again, and how `forget` takes a person out of it."""

import pytest
import torch

from rgbd_face import UserError, enroll, forget, predict, prepare
from rgbd_face.inference.catalogue import Catalogue
from rgbd_face.inference.progress import kept_parts
from tests.inference import toy


@pytest.fixture
def run(tmp_path, known):
    toy.record(tmp_path / "walks/a", [3, 50])
    toy.record(tmp_path / "walks/b", [7])

    def run(out="out", **keys):
        keys = {"detector": toy.Squares(), "gallery": known["gallery"], **keys}
        predict(tmp_path / "walks", tmp_path / out, **keys)
        return list(toy.table(tmp_path / out / "tracks.csv")["subject"])

    return run


def test_a_changed_gallery_or_rate_names_again_without_reading(tmp_path, run, known, monkeypatch):
    assert run() == ["p3", "", "p7"]
    enroll(toy.photographs(tmp_path / "new", {50: "newcomer"}), **known)
    run("fresh", false_alarm=0.1)
    toy.forbid_reading(monkeypatch)
    assert run(false_alarm=0.1) == ["p3", "newcomer", "p7"]
    assert toy.files(tmp_path / "out") == toy.files(tmp_path / "fresh")


def test_only_videos_whose_names_changed_are_drawn_again_or_removed(tmp_path, run, known):
    run()
    run(video=True)
    a, b = (tmp_path / f"out/videos/{name}.mp4" for name in "ab")
    before, untouched = a.read_bytes(), b.stat().st_mtime_ns
    enroll(toy.photographs(tmp_path / "new", {50: "newcomer"}), **known)
    run(video=True)
    assert a.read_bytes() != before
    enroll(toy.photographs(tmp_path / "new", {50: "renamed"}), **known)
    run()
    assert not a.exists()
    assert b.stat().st_mtime_ns == untouched


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def kept_of(out, track):
    catalogue = Catalogue.of(kept_parts(out))
    shots = catalogue.shots[catalogue.shots.track == track]
    return shots.features[0].numpy().tobytes(), catalogue.thumbnails([track])[track]


def test_forget_erases_a_person_from_results_and_spares_the_others(tmp_path, run, known):
    enroll(toy.photographs(tmp_path / "new", {50: "Erasmus"}), **known)
    run(video=True)
    prepare(tmp_path / "walks", tmp_path / "faces", detector=toy.Squares(), **known)
    out = tmp_path / "out"
    traces, others = [b"Erasmus", *kept_of(out, 1)], kept_of(out, 0)
    assert all(trace in everything_in(out) for trace in traces)
    assert b"Erasmus" in everything_in(tmp_path / "faces")

    forget(gallery=known["gallery"], subject="Erasmus")
    assert not any(trace in everything_in(out) for trace in traces)
    assert b"Erasmus" not in everything_in(tmp_path / "faces")
    assert kept_of(out, 0) == others
    assert list(toy.table(out / "people.csv")["subject"]) == ["p3", "p7"]
    assert [path.name for path in (out / "videos").iterdir()] == ["b.mp4"]


def test_forget_finds_tracks_described_before_the_person_was_enrolled(tmp_path, run, known):
    run()
    features, _ = kept_of(tmp_path / "out", 1)
    enroll(toy.photographs(tmp_path / "new", {50: "Erasmus"}), **known)
    moved = known["gallery"].rename(tmp_path / "moved.db")
    forget(gallery=moved, subject="Erasmus")
    assert features not in everything_in(tmp_path / "out")


def test_a_folder_that_forget_missed_is_cleared_by_its_next_run(tmp_path, run, known):
    run()
    features, _ = kept_of(tmp_path / "out", 0)
    (tmp_path / "out").rename(tmp_path / "moved")
    assert any(
        "were moved" in s for s in forget(gallery=known["gallery"], subject="p3")["not_erased"]
    )
    assert features in everything_in(tmp_path / "moved")
    assert run("moved") == ["", "", "p7"]
    assert features not in everything_in(tmp_path / "moved")


def test_a_video_that_cannot_be_drawn_costs_no_reading(tmp_path, run, monkeypatch):
    run()
    toy.forbid_reading(monkeypatch)
    with pytest.raises(UserError, match="2 of 2 recordings failed"):
        run(video=True)
    assert run() == ["p3", "", "p7"]


def test_forget_leaves_the_results_of_other_galleries(tmp_path, run, known):
    other = known | {"gallery": tmp_path / "other.db"}
    enroll(toy.photographs(tmp_path / "new", {n + 20: f"p{n}" for n in range(12)}), **other)
    run(video=True)
    before = everything_in(tmp_path / "out")
    forget(gallery=other["gallery"], subject="p3")
    known["gallery"].unlink()
    forget(gallery=other["gallery"], subject="p7")
    assert everything_in(tmp_path / "out") == before


def test_erased_tracks_stay_erased_until_they_may_be_someone_new(tmp_path, run, known, monkeypatch):
    run()
    for subject in ("p3", "p7"):
        forget(gallery=known["gallery"], subject=subject)
    with monkeypatch.context() as patch:
        toy.forbid_reading(patch)
        assert run() == ["", "", ""]
    assert not torch.isin(Catalogue.of(kept_parts(tmp_path / "out")).shots.track, 0).any()
    enroll(toy.photographs(tmp_path / "new", {3: "back"}), **known)
    assert run() == ["back", "", ""]
