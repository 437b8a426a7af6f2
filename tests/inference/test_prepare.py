import pandas as pd
import pytest
import torch

from rgbd_face import Manifest, UserError, prepare
from rgbd_face.datasets.protocols import Auto
from rgbd_face.ops.cropping import Cropper
from rgbd_face.sources import find_recordings
from tests.inference import toy
from tests.inference.toy import type_in, who_is_where


@pytest.fixture
def walks(tmp_path):
    for day in ("monday", "tuesday"):
        toy.record(tmp_path / "walks" / day / "01", [1, 2, 3, 4], away=[4], simulated=True)
    return tmp_path / "walks"


def run(source, out, **keys):
    prepare(source, out, **{"detector": toy.Squares(), **keys})
    return toy.table(out / "names.csv")


def test_named_tracks_make_a_manifest_that_splits_across_sessions(tmp_path, walks, device):
    out = tmp_path / "out"
    assert list(run(walks, out, device=device)["track"]) == list("012012")
    assert set(toy.table(out / "manifest.csv")["subject"]) == {""}
    type_in(out, subject=["ann", "", "c y", "ann ", "", "c\xa0y"], hat="no")
    run(walks, out, device=device)
    assert who_is_where(out) == {("ann", 1), ("c y", 3)}

    faces = Manifest(out / "manifest.csv").load(Cropper(), "cpu")
    assert set(faces.labels["simulated"]) == {"true"}
    assert set(faces.labels["hat"]) == {"no"}
    split = Auto().split(faces.labels, 0)
    assert split.protocol == "cross_session"
    assert set(faces[split.probe].labels["recording"]) == {"tuesday/01"}
    frames = next(find_recordings(walks)[0].open().batches(1))
    direct = Cropper()(frames, toy.Squares()(frames))
    assert (faces.rgb[0].int() - direct.rgb[0]).abs().max() <= 1
    torch.testing.assert_close(faces.depth[0], direct.depth[0])


def test_names_follow_faces_when_tracks_are_numbered_anew_or_vanish_for_a_while(tmp_path, walks):
    out = tmp_path / "out"
    run(walks, out)
    type_in(out, subject=["ann", "bo", "cy"] * 2)
    names = run(walks, out, detector=toy.Squares(shift=1.0, backwards=True), overwrite=True)
    assert list(names["subject"]) == ["cy", "bo", "ann"] * 2
    assert who_is_where(out) == {("ann", 1), ("bo", 2), ("cy", 3)}

    (walks / "monday").rename(tmp_path / "elsewhere")
    run(walks, out, overwrite=True)
    assert set(toy.table(out / "manifest.csv")["session"]) == {"tuesday"}
    (tmp_path / "elsewhere").rename(walks / "monday")
    assert list(run(walks, out)["subject"]) == ["ann", "bo", "cy"] * 2


def test_odd_names_round_trip_and_stay_text(tmp_path, walks):
    out, odd = tmp_path / "out", ["=1+1", "../x", "007", "NA", "<script>", "Zoë; 'Z'"]
    run(walks, out)
    type_in(out, subject=odd)
    for _ in range(2):
        assert list(run(walks, out)["subject"]) == ["'=1+1", "../x", "'007", *odd[3:]]
        assert who_is_where(out) == set(zip(odd, [1, 2, 3] * 2, strict=True))
    page = (out / "tracks.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert page.count("data:image/jpeg") == 6


def test_a_short_file_names_tracks_by_number_and_two_names_for_one_name_none(
    tmp_path, walks, caplog
):
    out = tmp_path / "out"
    run(walks, out)
    rows = ["Recording;Track;Subject", "monday/01;1;bo", "monday/01;2;cy", "monday/01;2;di"]
    (out / "names.csv").write_text("\r\n".join(rows))
    names = run(walks, out)
    assert who_is_where(out) == {("bo", 2)}
    assert "cy and di" in caplog.text
    assert list(names["subject"][-2:]) == ["cy", "di"]


def test_a_mistake_in_the_names_loses_nothing(tmp_path, walks):
    run(walks, tmp_path / "out")
    type_in(tmp_path / "out", subject="ann", frame="first")
    before = toy.files(tmp_path / "out")
    with pytest.raises(UserError, match=r"names\.csv, row 2: frame is 'first'"):
        run(walks, tmp_path / "out", crops_per_track=2, overwrite=True)
    assert toy.files(tmp_path / "out") == before


def test_an_edited_manifest_is_kept(tmp_path, walks):
    run(walks, tmp_path / "out")
    run(walks, tmp_path / "out")
    (tmp_path / "out/manifest.csv").write_text("my own")
    run(walks, tmp_path / "out", crops_per_track=2, overwrite=True)
    assert [p.read_text() for p in (tmp_path / "out").glob("manifest-*")] == ["my own"]
    assert len(toy.table(tmp_path / "out/manifest.csv")) == 12


def test_labels_name_only_tracks_that_they_agree_on(tmp_path):
    for name in ("a", "b"):
        toy.record(tmp_path / "walks/all" / name, [1, 2])
    rows = [
        (recording, frame, left, 18, left + 24, 42, subject)
        for recording in "ab"
        for frame in range(6)
        for left, subject in ((16, "ann"), (76, "bo" if frame < 3 else "cy"))
    ]
    labels = pd.DataFrame(rows, columns=["recording", "frame", "x1", "y1", "x2", "y2", "subject"])
    labels.to_csv(tmp_path / "labels.csv", index=False)
    names = run(tmp_path / "walks", tmp_path / "out", labels=tmp_path / "labels.csv")
    assert list(names["subject"]) == ["ann", "", "ann", ""]
    assert set(toy.table(tmp_path / "out/manifest.csv")["session"]) == {"all/a", "all/b"}


def test_an_empty_room_gives_an_empty_manifest(tmp_path):
    for _ in range(2):
        prepare(toy.record(tmp_path / "walk", []), tmp_path / "out", detector=toy.Squares())
    assert toy.table(tmp_path / "out/manifest.csv").empty


def test_without_the_default_embedder_it_says_so_and_groups_nothing(tmp_path, walks):
    summary = prepare(walks, tmp_path / "out", detector=toy.Squares())
    assert (summary["groups"], summary["tracks_with_crops"]) == (6, 6)
    assert "face_recognition_sface_2021dec.onnx" in summary["warnings"][-1]
