import pytest
import torch

from rgbd_face.datasets.folder import Folder
from rgbd_face.datasets.protocols import Auto
from rgbd_face.errors import UserError
from rgbd_face.files.cache import uncached
from rgbd_face.ops.cropping import Cropper

CPU = torch.device("cpu")


def folder(noise, tmp_path, *names):
    for seed, name in enumerate(names):
        noise(f"people/{name}", seed)
    return Folder(tmp_path / "people")


def test_photos_with_no_sessions_are_split_at_random_and_called_so(noise, tmp_path):
    names = [f"{person}/{number}.png" for person in ("007", "Zoe\u0308") for number in range(4)]
    data = folder(noise, tmp_path, *names, "solo/1.JPG", "007/.thumb.png", ".trash/1.png")
    labels = data.open(Cropper(), CPU).labels
    assert labels["subject"].tolist() == ["007"] * 4 + ["Zoë"] * 4 + ["solo"]
    split = Auto().split(labels, 0)
    assert (split.protocol, split.within_recording) == ("photo_split", None)
    assert (len(split.gallery), len(split.probe)) == (5, 4)


def test_subfolders_are_sessions(noise, tmp_path):
    names = ("a/1.png", "a/june/1.png", "b/10/x/1.png", "b/2/1.png")
    labels = folder(noise, tmp_path, *names).open(Cropper(), CPU).labels
    assert labels["session"].tolist() == [".", "june", "2", "10"]
    split = Auto().split(labels, 0)
    assert (split.protocol, split.probe.tolist()) == ("cross_session", [1, 3])


def test_some_rows_are_read_alone_and_may_stay_out_of_the_cache(noise, tmp_path, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_CACHE", str(tmp_path / "cache"))
    data = folder(noise, tmp_path, "a/1.png", "b/1.png")
    (tmp_path / "people/a/1.png").write_text("damaged")
    with uncached():
        faces = data.open(Cropper(), CPU, data.table()[1:])[:]
    assert faces.labels["subject"].tolist() == ["b"]
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("name", "message"), [("1.png", "has no pictures as"), ("a/depth/1.png", "in a manifest")]
)
def test_another_layout_is_refused(noise, tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        folder(noise, tmp_path, name).table()
