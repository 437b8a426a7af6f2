import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from rgbd_face import FaceDetector, predict
from rgbd_face.inference.redaction import cover_heads
from tests.inference import toy


def pictures(path, kind="gray"):
    with av.open(path) as video:
        return [frame.to_ndarray(format=kind) for frame in video.decode()]


@pytest.mark.parametrize(
    ("blur", "stranger_shows"), [(False, True), (True, False), ("scene", False)]
)
def test_strangers_are_hidden_even_in_frames_that_missed_them(
    tmp_path, known, blur, stranger_shows
):
    source = toy.record(tmp_path / "walk", [3, 1, 50])
    missed = toy.record(tmp_path / "missed", [3, 1, 50], seen={50: []})
    for frame in (0, 3):
        (missed / f"depth/{frame}.png").replace(source / f"depth/{frame}.png")
    predict(source, tmp_path / "out", detector=toy.Squares(), video=True, blur=blur, **known)
    drawn = pictures(tmp_path / "out/videos/walk.mp4")
    assert len(drawn) == 6
    for frame, picture in enumerate(drawn):
        for lane, person, shows in ((0, 3, True), (2, 50, stranger_shows)):
            left = lane * toy.LANE + 15 + frame % 4
            pixels = picture[21:39, left + 3 : left + 21].ravel()
            pattern = toy.face(person)[3:21, 3:21, 0].ravel()
            contrast = np.cov(pixels, pattern)[0, 1] / pattern.var()
            assert contrast > 0.8 if shows else abs(contrast) < 0.1


def test_boxes_and_captions_can_be_left_off(tmp_path, known):
    source, colour = toy.record(tmp_path / "walk", [3], frames=1), []
    for boxes, captions in ((False, False), (True, False), (True, True)):
        keys = {"video": True, "boxes": boxes, "captions": captions, **known}
        predict(source, tmp_path / "out", detector=toy.Squares(), **keys)
        (picture,) = pictures(tmp_path / "out/videos/walk.mp4", "rgb24")
        colour.append((np.ptp(picture, axis=2) > 60).sum())
    assert 0 == colour[0] < colour[1] < colour[2]


def covered(faces, heads=()):
    """The frame and middle of each cover, for 40-pixel faces given by frame and middle."""
    tables = []
    for rows, columns in ((faces, ["subject"]), (heads, ["score", "from_depth"])):
        table = pd.DataFrame(list(rows), columns=["frame", "x", *columns]).astype({"frame": int})
        tables.append(table.assign(x1=table["x"] - 16.0, y1=0.0, x2=table["x"] + 16.0, y2=40.0))
    covers = cover_heads(tables[0].assign(track=0), tables[1])
    return set(zip(covers["frame"], ((covers["x1"] + covers["x2"]) / 2).round(), strict=True))


def test_a_stranger_after_a_cut_is_covered_from_their_first_frame_and_nobody_before():
    faces = [(frame, 100, "ann" if frame < 3 else "") for frame in range(6)]
    assert covered(faces) == {(-1, 100), *((frame, 100) for frame in range(3, 7))}


def test_a_head_is_followed_through_a_gap_and_one_frame_beyond():
    faces = [(frame, 100 + 20 * frame, "") for frame in (1, 2, 5, 6)]
    assert covered(faces) == {(frame, 100 + 20 * frame) for frame in range(8)}


def test_a_head_that_stays_in_place_is_covered_through_a_long_gap():
    assert covered([(1, 100, ""), (25, 100, "")]) == {(frame, 100) for frame in range(27)}
    assert len(covered([(1, 100, ""), (25, 400, "")])) == 6


def test_a_faint_face_is_covered_only_next_to_a_surer_one():
    heads = [(1, 100, 0.6, 0), (2, 110, 0.25, 0), (3, 120, 0.25, 0), (2, 400, 0.25, 0)]
    assert covered([], heads) == {(0, 100), (1, 100), (2, 110), (3, 120)}


def test_depth_does_not_cover_a_named_head_but_does_the_one_beside_it():
    covers = covered([(5, 100, "ann")], [(5, 82, 0.9, 1), (5, 122, 0.9, 1)])
    assert {x for frame, x in covers if frame == 5} == {122}


@pytest.mark.parametrize(
    ("scene", "heads"),
    [
        ("robot", []),
        ("five-backs", [(92, 100), (185, 131), (348, 133), (418, 131), (533, 95)]),
        ("two-people-walking", [(145, 15), (328, 80)]),
    ],
)
def test_real_heads_are_hidden_and_little_else(tmp_path, shared, monkeypatch, scene, heads):
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    source = shared / "data/people-frames" / scene
    predict(source, tmp_path, video=True, boxes=False, captions=False)
    after = pictures(tmp_path / f"videos/{scene}.mp4", "rgb24")[0]
    before = np.asarray(Image.open(source / "color/0.png").convert("RGB"))
    assert (np.abs(before.mean(2) - after.mean(2)) > 12).mean() < 0.02 + 0.01 * len(heads)
    assert not len(FaceDetector(0.5)(after))
    for x, y in heads:
        assert after[y - 10 : y + 10, x - 8 : x + 8].std((0, 1)).max() < 2
