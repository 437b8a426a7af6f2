"""The layouts, on folders made here: the real sets are given out only by their owners."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat

from rgbd_face.datasets.published import Eurecom, Iiitd, Kasparov
from rgbd_face.errors import UserError
from rgbd_face.ops.cropping import Cropper


def picture(path, level=100, size=(30, 30)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, (level,) * 3).save(path)


def load(data):
    return data.load(Cropper(), torch.device("cpu"))


def test_kasparov(tmp_path, caplog):
    for subject in ("10", "9"):
        for video in (1, 2):
            folder = tmp_path / subject / "Kinect2" / f"Video{video}"
            (folder / "Depth").mkdir(parents=True)
            for frame in (2, 10):
                picture(folder / "RGB" / f"{frame}.PNG", frame)
                savemat(folder / "Depth" / f"{frame}.mat", {"depthFaceMat": np.full((9, 9), 3e3)})
            (folder / "RGB" / "._2.png").write_text("left by a Mac")
    picture(folder / "RGB" / "11.png")
    faces = load(Kasparov(tmp_path))
    assert faces.labels["subject"].tolist() == ["9"] * 4 + ["10"] * 4
    assert faces.labels["session"].tolist() == ["1", "1", "2", "2"] * 2
    assert faces.rgb[:, 0, 0, 0].tolist() == [2, 10] * 4
    assert faces.modalities == ("rgb", "depth")
    assert "Left out 1 colour images" in caplog.text


@pytest.mark.parametrize(
    ("parts", "pattern"),
    [
        (("training", "testing"), "{part}/{name}/{kind}"),
        (("train", "test"), "{part}/{kind}/{name}"),
    ],
)
def test_iiitd_reads_one_fold_in_either_layout(tmp_path, parts, pattern):
    for fold in (1, 2):
        for part in parts:
            for name in "ab":
                for kind in ("RGB", "depth"):
                    folder = pattern.format(part=part, name=name, kind=kind)
                    picture(tmp_path / f"fold{fold}" / folder / "1.jpg", 50 * fold)
    faces = load(Iiitd(tmp_path, fold=2))
    assert faces.labels["subject"].tolist() == list("abab")
    assert faces.labels["role"].tolist() == ["gallery", "gallery", "probe", "probe"]
    assert faces.rgb.unique().tolist() == [100]


def test_eurecom(tmp_path):
    for session in ("s1", "s2"):
        picture(tmp_path / f"0001/{session}/RGB/rgb_0001_{session}_Smile.bmp")
        picture(tmp_path / f"0001/{session}/Depth/DepthBMP/depth_0001_{session}_Smile.bmp")
    faces = load(Eurecom(tmp_path))
    assert faces.labels[["subject", "session"]].to_numpy().tolist() == [
        ["0001", "1"],
        ["0001", "2"],
    ]
    assert faces.depth.min() > 0


@pytest.mark.parametrize("kind", [Kasparov, Iiitd, Eurecom])
def test_a_wrong_folder_is_an_error(kind, tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        kind(tmp_path / "typo")
    with pytest.raises(UserError, match=r"is not .*: expected"):
        load(kind(tmp_path))
