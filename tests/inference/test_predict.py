import json

import av
import numpy as np
import pytest

from rgbd_face import Manifest, UserError, enroll, predict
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
    assert list(faces) == contract.split()
    assert " ".join(faces.iloc[6][:-1]) == "walk 1 0.2 2 136.0 18.0 160.0 42.0 1.0 1.5 p7"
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
    with pytest.raises(UserError, match="has no rgb, and the bundle's model needs it"):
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
        assert run(source, tmp_path / str(size), batch_size=size, **known)[1] == [
            "p3",
            "",
            "p7",
            "p3",
        ]
    assert toy.files(tmp_path / "1") == toy.files(tmp_path / "7") == toy.files(tmp_path / "64")


@pytest.mark.parametrize(
    ("blur", "stranger_shows"), [(False, True), (True, False), ("scene", False)]
)
def test_the_video_hides_strangers_even_in_frames_that_missed_them(
    tmp_path, known, blur, stranger_shows
):
    source = toy.record(tmp_path / "walk", [3, 1, 50])
    missed = toy.record(tmp_path / "missed", [3, 1, 50], seen={50: []})
    for frame in (0, 3):
        (missed / f"depth/{frame}.png").replace(source / f"depth/{frame}.png")
    run(source, tmp_path / "out", video=True, blur=blur, **known)
    with av.open(tmp_path / "out/videos/walk.mp4") as video:
        pictures = [frame.to_ndarray(format="gray") for frame in video.decode()]
    assert len(pictures) == 6
    for frame, picture in enumerate(pictures):
        for lane, person, shows in ((0, 3, True), (2, 50, stranger_shows)):
            left = lane * toy.LANE + 15 + frame % 4
            drawn = picture[21:39, left + 3 : left + 21].ravel()
            likeness = np.corrcoef(drawn, toy.face(person)[3:21, 3:21, 0].ravel())[0, 1]
            assert likeness > 0.9 if shows else likeness < 0.45
