import json

import pytest

from rgbd_face import Bundle, Manifest, UserError, enroll, predict
from rgbd_face.files.tables import read_table
from rgbd_face.sources import SourceSettings
from tests.inference import toy


def run(source, out, **keys):
    summary = predict(source, out, detector=toy.Squares(), **keys)
    return summary, list(toy.table(out / "tracks.csv")["subject"])


def test_enrolled_people_are_named_and_strangers_and_backs_of_heads_are_not(
    tmp_path, known, device
):
    source = toy.record(tmp_path / "walk", [3, 50, 7, 5], away=[5])
    summary, names = run(source, tmp_path / "out", device=device, **known)
    assert names == ["p3", "", "p7", ""]
    faces = toy.table(tmp_path / "out/faces.csv")
    contract = "recording frame time track x1 y1 x2 y2 score distance_m subject similarity"
    assert list(faces) == [*contract.split(), "candidate"]
    assert " ".join(faces.iloc[6][:-2]) == "walk 1 0.2 2 136.0 18.0 160.0 42.0 1.0 1.5 p7"
    assert float(faces["similarity"][1]) < summary["threshold"] < float(faces["similarity"][0])
    assert (summary["frames"], summary["faces"], summary["named_tracks"]) == (6, 24, 2)
    assert summary == json.loads((tmp_path / "out/summary.json").read_bytes())


def test_without_a_bundle_it_tracks_and_an_empty_room_gives_empty_tables(tmp_path, known):
    assert run(toy.record(tmp_path / "two", [1, 2]), tmp_path / "a")[1] == ["", ""]
    summary, names = run(toy.record(tmp_path / "none", []), tmp_path / "b", video=True, **known)
    assert (summary["frames"], names) == (6, [])
    assert "similarity" in toy.table(tmp_path / "b/faces.csv")


def test_a_bundle_alone_names_only_the_people_that_it_holds(tmp_path, bundle):
    source = toy.record(tmp_path / "walk", [3, 50])
    summary, names = run(source, tmp_path / "a", bundle=bundle)
    assert names == ["", ""]
    assert "nobody is enrolled" in summary["warnings"][0]

    trained = toy.untrained()
    manifest = Manifest(toy.photographs(tmp_path / "photos", {n: f"p{n}" for n in range(12)}))
    trained.with_people(manifest.load(trained.cropper, "cpu")).save(bundle)
    assert run(source, tmp_path / "b", bundle=bundle)[1] == ["p3", ""]


def test_a_threshold_from_simulated_people_is_not_used_on_real_ones(tmp_path, bundle):
    keys = {"bundle": bundle, "gallery": tmp_path / "people.db"}
    enroll(toy.photographs(tmp_path / "photos", {n: f"p{n}" for n in range(12)}, True), **keys)
    toy.record(tmp_path / "walks/real", [3])
    toy.record(tmp_path / "walks/simulated", [3], simulated=True)
    summary, names = run(tmp_path / "walks", tmp_path / "out", **keys)
    assert names == ["", "p3"]
    assert "set on simulated people" in summary["warnings"][0]


def test_a_gallery_refuses_another_bundle(tmp_path, known):
    toy.untrained(seed=1).save(tmp_path / "other")
    keys = known | {"bundle": tmp_path / "other"}
    with pytest.raises(UserError, match="another bundle"):
        run(toy.record(tmp_path / "walk", [3]), tmp_path / "out", **keys)
    with pytest.raises(UserError, match="another bundle"):
        enroll(tmp_path / "photos/manifest.csv", **keys)


def test_a_recording_without_what_the_model_reads_is_refused(tmp_path, known):
    source, settings = toy.record(tmp_path / "walk", [3]), SourceSettings(modalities=("depth",))
    with pytest.raises(UserError, match="has no rgb, and the model needs it"):
        run(source, tmp_path / "out", settings=settings, **known)


def test_names_stay_text(tmp_path, bundle):
    odd = ["=1+1", "../x", "007", "NA", "'t Hooft", 'Zoë, "Z"', "-", "<script>"]
    keys = {"bundle": bundle, "gallery": tmp_path / "people.db"}
    enroll(toy.photographs(tmp_path / "photos", dict(enumerate(odd))), **keys)
    _, names = run(toy.record(tmp_path / "=walk", range(8)), tmp_path / "out", video=True, **keys)
    assert names == ["'=1+1", *odd[1:6], "'-", "<script>"]
    tracks = read_table(tmp_path / "out/tracks.csv", "subject")
    assert list(tracks["subject"]) == odd
    assert set(tracks["recording"]) == {"=walk"}


def test_results_do_not_depend_on_batch_size(tmp_path, known):
    seen = {3: [*range(12), *range(20, 30)], 7: [*range(4, 15), *range(17, 27)]}
    source = toy.record(tmp_path / "walk", [3, 50, 7], frames=30, seen=seen)
    for size in (1, 7, 64):
        assert run(source, tmp_path / str(size), batch_size=size, **known)[1] == ["p3", "", "p7"]
    assert toy.files(tmp_path / "1") == toy.files(tmp_path / "7") == toy.files(tmp_path / "64")


def test_people_csv_has_a_row_for_each_appearance(tmp_path, known):
    seen = {3: [*range(5), 6, *range(25, 30)], 7: range(10, 20)}
    source = toy.record(tmp_path / "walk", [3, 50, 7], frames=30, seen=seen)
    summary, _ = run(source, tmp_path / "out", gallery=known["gallery"])
    people = toy.table(tmp_path / "out/people.csv").drop(columns="similarity")
    rows = ["p3 walk 0.0 1.2 0 6 6", "p3 walk 5.0 5.8 25 29 5", "p7 walk 2.0 3.8 10 19 10"]
    assert [" ".join(row) for row in people.to_numpy()] == rows
    assert (summary["people"], summary["fps_assumed"]) == (2, False)


def test_a_stranger_has_a_candidate_who_is_their_name_in_a_closed_set(tmp_path, known):
    source = toy.record(tmp_path / "walk", [50])
    assert run(source, tmp_path / "out", **known)[1] == [""]
    (candidate,) = set(toy.table(tmp_path / "out/faces.csv")["candidate"])
    assert candidate.startswith("p")
    assert run(source, tmp_path / "out", closed_set=True, **known)[1] == [candidate]
    with pytest.raises(UserError, match="closed_set"):
        run(source, tmp_path / "other", closed_set=True)


@pytest.mark.parametrize("closed_set", [False, True])
def test_two_faces_in_one_frame_never_get_one_name(tmp_path, known, closed_set):
    source = toy.record(tmp_path / "walk", [3, 3])
    assert run(source, tmp_path / "out", closed_set=closed_set, **known)[1].count("p3") == 1


def test_a_slip_of_the_tracker_costs_a_name_in_that_frame_only(tmp_path, known):
    early = toy.record(tmp_path / "walk", [3, 9], frames=49, seen={3: range(25), 9: []})
    late = toy.record(tmp_path / "late", [9, 3], frames=49, seen={9: []})
    for frame in range(25, 49):
        for stream in ("color", "depth"):
            (late / f"{stream}/{frame}.png").replace(early / f"{stream}/{frame}.png")
    both = toy.record(tmp_path / "both", [3, 3], frames=1)
    for stream in ("color", "depth"):
        (both / f"{stream}/0.png").replace(early / f"{stream}/24.png")
    run(early, tmp_path / "out", **known)
    faces = toy.table(tmp_path / "out/faces.csv")
    assert list(faces["frame"][faces["subject"] == "p3"].astype(int)) == list(range(49))
    assert list(faces["candidate"][faces["subject"] == ""]) == ["p3"]


def test_an_assumed_frame_rate_is_reported(tmp_path, known):
    camera = toy.record(tmp_path / "walk", [3], 20, seen={3: [*range(6), 19]}) / "camera.yaml"
    camera.write_text(camera.read_text().replace(f"fps: {toy.FPS}\n", ""))
    summary, _ = run(tmp_path / "walk", tmp_path / "out", **known)
    assert summary["fps_assumed"]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "assumed" in page
    assert "frames 0 to 5" in page
    assert list(toy.table(tmp_path / "out/people.csv")["first_frame"]) == ["0", "19"]


def test_boxes_are_in_the_files_own_pixels(tmp_path, known, monkeypatch):
    monkeypatch.setattr("rgbd_face.sources.Source.to_file_pixels", lambda _, boxes, __: 2 * boxes)
    run(toy.record(tmp_path / "walk", [3]), tmp_path / "out", **known)
    assert list(toy.table(tmp_path / "out/faces.csv").loc[0, "x1":"y1"]) == ["30.0", "36.0"]


def test_a_bundle_may_be_given_as_an_object(tmp_path, known):
    keys = known | {"bundle": Bundle.load(known["bundle"])}
    assert run(toy.record(tmp_path / "walk", [3]), tmp_path / "out", **keys)[1] == ["p3"]
