import shutil
from pathlib import Path

import pandas as pd
import pytest

from rgbd_face import prepare
from rgbd_face.inference.prepared import named_crops
from tests.inference import toy
from tests.inference.toy import type_in, who_is_where

TRUTH = {("ann", 1), ("bo", 2), ("cy", 3)}


@pytest.fixture
def takes(tmp_path):
    """Each shows one person, always in the same box."""
    for number in (1, 2, 3):
        toy.record(tmp_path / f"takes/{number}", [number])
    return tmp_path / "takes"


@pytest.fixture
def run(takes, tmp_path):
    def run(**keys):
        prepare(takes, tmp_path / "out", **{"detector": toy.Squares(), **keys})
        return toy.table(tmp_path / "out/names.csv")

    return run


@pytest.fixture
def out(run, tmp_path):
    run()
    type_in(tmp_path / "out", subject=["ann", "bo", "cy"], hat=["red", "", "blue"])
    return tmp_path / "out"


def renumber(takes):
    """Ann's is put away, the others move up, and a stranger is shot as the third."""
    (takes / "1").rename(takes.parent / "away")
    (takes / "2").rename(takes / "1")
    (takes / "3").rename(takes / "2")
    toy.record(takes / "3", [40])


@pytest.mark.parametrize("keys", [{}, {"detector": toy.Squares(shift=1.0), "overwrite": True}])
def test_names_go_with_the_content_and_wait_for_what_is_gone(takes, run, out, keys):
    renumber(takes)
    names = run(**keys)
    assert names[["subject", "hat"]].sum(axis=1).tolist() == ["bo", "cyblue", "", "annred"]
    assert who_is_where(out) == TRUTH - {("ann", 1)}
    assert list(names["session"][:2]) == ["'1", "'2"]
    (takes.parent / "away").rename(takes / "back")
    assert len(run(**keys)) == 4
    assert who_is_where(out) == TRUTH


def test_a_file_cut_down_to_track_numbers_means_the_last_runs_tracks(takes, run, out):
    (out / "names.csv").write_text("recording,track,subject\n1,0,ann\n2,0,bo\n3,0,cy\n")
    renumber(takes)
    run()
    assert who_is_where(out) == TRUTH - {("ann", 1)}


def test_a_file_from_an_earlier_run_names_the_same_people_and_loses_no_later_name(takes, run, out):
    early = (out / "names.csv").read_bytes()
    renumber(takes)
    type_in(out, subject=run()["subject"].replace("", "di"))
    run()
    (out / "names.csv").write_bytes(early)
    assert set(named_crops(out).eval("subject + recording")) == {"bo1", "cy2"}
    run()
    run(labels=out / "names-missing-1.csv")
    assert who_is_where(out) == {("bo", 2), ("cy", 3), ("di", 40)}


def test_names_survive_frames_put_in_front(takes, run, out):
    for stream in ("color", "depth"):
        for frame in reversed(range(6)):
            (takes / f"1/{stream}/{frame}.png").rename(takes / f"1/{stream}/{frame + 20}.png")
    toy.record(takes / "1", [40], frames=20, seen={40: range(4, 7)})
    run()
    assert who_is_where(out) == TRUTH


def test_names_survive_a_decoder_that_gives_other_pixels(run, out, monkeypatch):
    monkeypatch.setattr("rgbd_face.inference.anchors._STRIDE", 3)
    run(crops_per_track=3, overwrite=True)
    assert who_is_where(out) == TRUTH


def test_a_recording_that_is_gone_leaves_the_manifest(takes, run, out):
    shutil.rmtree(takes / "2")
    assert list(run()["subject"]) == ["ann", "cy", "bo"]
    assert set(toy.table(out / "manifest.csv")["recording"]) == {"1", "3"}
    assert set(named_crops(out)["subject"]) == {"ann", "cy"}


def test_labels_are_not_given_to_whoever_took_their_recordings_place(takes, run, tmp_path, caplog):
    rows = [(n, 0, 15, 18, 39, 42, name) for n, name in enumerate(["ann", "bo", "cy"], start=1)]
    table = pd.DataFrame(rows, columns=["recording", "frame", "x1", "y1", "x2", "y2", "subject"])
    table.to_csv(labels := tmp_path / "labels.csv", index=False)
    run(labels=labels)
    renumber(takes)
    run(labels=labels)
    assert who_is_where(tmp_path / "out") == TRUTH - {("ann", 1)}
    assert "3 has changed and its labels have not" in caplog.text
    table.assign(subject=["bo", "cy", "di"]).to_csv(labels, index=False)
    run(labels=labels)
    assert ("di", 40) in who_is_where(tmp_path / "out")


@pytest.fixture
def released(tmp_path):
    """What version 0.1 wrote for `takes`, with Bo left unnamed and a `group` of the user's own."""
    return shutil.copytree(Path(__file__).with_name("released_prepare"), tmp_path / "out")


def test_a_released_folder_opens_whole(released, run, bundle):
    assert set(named_crops(released).eval("subject + recording")) == {"ann1", "cy3"}
    names = run(bundle=bundle)
    assert who_is_where(released) == TRUTH - {("bo", 2)}
    assert set(names["group_"]) == {"controls"}


def test_released_names_follow_renumbered_recordings(takes, released, run):
    renumber(takes)
    assert list(run()["subject"]) == ["", "cy", "", "ann"]
