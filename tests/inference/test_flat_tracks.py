import numpy as np
from PIL import Image

from rgbd_face import predict
from tests.inference import toy


def test_a_picture_of_a_face_is_marked_and_a_face_is_not(tmp_path, known, device):
    source = toy.record(tmp_path / "walk", [3, 7])
    for path in (source / "depth").iterdir():
        depth = np.array(Image.open(path))
        rows, columns = np.nonzero(depth[:, : toy.LANE] == toy.FACING)
        nose = np.hypot(rows - rows.mean(), columns - columns.mean()) < 4
        depth[rows[nose], columns[nose]] -= 25
        Image.fromarray(depth).save(path)
    summary = predict(source, tmp_path / "out", detector=toy.Squares(), device=device, **known)
    tracks = toy.table(tmp_path / "out/tracks.csv")
    assert tracks[["subject", "flat"]].to_numpy().tolist() == [["p3", "0"], ["p7", "1"]]
    assert float(tracks["relief_mm"][0]) > 4
    assert summary["flat_tracks"] == 1


def test_a_track_that_cannot_be_judged_is_left_blank(tmp_path, monkeypatch):
    monkeypatch.setattr("rgbd_face.ops.flatness.FARTHEST", 1)
    summary = predict(toy.record(tmp_path / "walk", [3]), tmp_path / "out", detector=toy.Squares())
    tracks = toy.table(tmp_path / "out/tracks.csv")
    assert tracks[["relief_mm", "flat"]].to_numpy().tolist() == [["", ""]]
    assert summary["flat_tracks"] == 0
