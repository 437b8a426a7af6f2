"""What the readers work out reaches the files that `predict` writes."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rgbd_face as rf
from tests.sources import writers as w

BOX = ["x1", "y1", "x2", "y2"]


@pytest.fixture
def predict(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))

    def run(source):
        out = tmp_path / f"{source.name}-out"
        summary = rf.predict(source, out, detector=rf.GuidedDetector(), device="cpu")
        return summary, pd.read_csv(out / "faces.csv")

    return run


def portrait(shared, side):
    picture = Image.new("RGB", (640, 480), (200, 200, 200))
    face = Image.open(shared / "data/london-faces/001_neutral.jpg")
    picture.paste(face.resize((side, side), Image.LANCZOS), (100, 60))
    return np.array(picture)


def test_a_camera_on_its_side_gives_boxes_in_its_files_and_counts_what_is_unread(
    tmp_path, shared, predict
):
    for name, turns in (("upright", 0), ("side", 1)):
        w.save(tmp_path / name / "rgb_0.png", np.rot90(portrait(shared, 220), turns))
        w.save(tmp_path / name / "depth_0.png", np.rot90(w.depth(0, (640, 480)), turns))
        (tmp_path / name / "scan.oni").touch()
    ((x1, y1, x2, y2),) = predict(tmp_path / "upright")[1][BOX].to_numpy()
    summary, faces = predict(tmp_path / "side")
    np.testing.assert_allclose(faces[BOX], [[y1, 640 - x2, y2, 640 - x1]], atol=1)
    assert [row["files"] for row in summary["unread"]] == [["scan.oni"]]


@pytest.mark.parametrize("side", [90, 130])
def test_a_still_small_print_is_one_track_with_a_distance(tmp_path, shared, predict, side):
    for n in range(8):
        w.save(tmp_path / f"take/color/{n}.png", portrait(shared, side))
        w.save(tmp_path / f"take/depth/{n}.png", w.depth(-300, (640, 480)))
    faces = predict(tmp_path / "take")[1]
    assert (len(faces), faces["track"].nunique()) == (8, 1)
    np.testing.assert_allclose(faces["distance_m"], 0.7, atol=0.01)


def test_infrared_alone_shows_its_face(tmp_path, shared, predict):
    face = np.array(Image.open(shared / "data/ir-depth-faces/s01/0_ir.png"))
    w.save(tmp_path / "take/ir/0.png", np.pad(face, 150))
    assert len(predict(tmp_path / "take")[1]) == 1
