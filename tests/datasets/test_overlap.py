"""No picture is on both sides of a split, whatever its file is called."""

import numpy as np
import pytest
import torch
from PIL import Image, PngImagePlugin

from rgbd_face.datasets.folder import Folder
from rgbd_face.datasets.manifest import Manifest
from rgbd_face.datasets.overlap import refuse_pretraining_on_probes
from rgbd_face.datasets.protocols import Auto, FrameSplit
from rgbd_face.datasets.validation import Part
from rgbd_face.errors import UserError
from rgbd_face.ops.cropping import Cropper

HEADER = "subject,role,rgb,depth,x1,y1,x2,y2"
SOUND = ["a,gallery,a.png,,0,0,14,20", "b,gallery,b.png,b.npy,,,,", "b,probe,b2.png,,,,,"]


@pytest.fixture
def labels_of(noise, tmp_path):
    for seed, name in enumerate(["a.png", "b.png", "b2.png", "other.png"]):
        noise(name, seed)
    note = PngImagePlugin.PngInfo()
    note.add_text("taken", "later")
    noise("copy.png", 0), noise("copy.bmp", 0), noise("noted.png", 0, pnginfo=note)
    depth = np.random.default_rng(0).integers(1500, 1550, (32, 32), dtype="u2")
    np.save(tmp_path / "b.npy", depth.astype(float))
    Image.fromarray(depth).save(tmp_path / "b_depth.png")

    def read(*rows, base=SOUND):
        (tmp_path / "faces.csv").write_text("\n".join([HEADER, *base, *rows]))
        return Manifest(tmp_path / "faces.csv").open(Cropper(16), torch.device("cpu")).labels

    return read


@pytest.mark.parametrize(
    "rows",
    [
        ["a,probe,copy.png,,0,0,14,20"],
        ["a,probe,copy.bmp,,1,2,15,21"],
        ["a,probe,noted.png,,,,,"],
        ["b,probe,copy.png,,0,0,14,20"],
        ["b,probe,other.png,b_depth.png,,,,"],
        ["a,probe,other.png,,,,,", "c,train,other.png,,,,,"],
    ],
)
def test_a_manifest_with_a_copy_among_its_probes_is_refused(labels_of, rows):
    with pytest.raises(UserError, match=r"row 5: this probe is also listed.*1 of 2 probes"):
        Auto().split(labels_of(*rows), 0)


@pytest.mark.parametrize(
    "rows",
    [
        ["b,probe,a.png,,16,0,30,20"],  # Someone else in the same photograph.
        ["a,probe,other.png,b.npy,,,,", "a,gallery,a.png,b.npy,,,,"],  # One map for everybody.
    ],
)
def test_what_is_no_copy_is_kept(labels_of, rows):
    assert Auto().split(labels_of(*rows), 0).probe.tolist() == [2, 3]


def test_a_test_probe_is_no_validation_probe(labels_of):
    with pytest.raises(UserError, match="row 4: this probe is also listed"):
        Part().split(Auto(), labels_of("b,validation,b2.png,,,,,"), 0)


@pytest.mark.parametrize("fold", range(4))
def test_a_drawn_split_leaves_copies_out(noise, tmp_path, fold):
    seeds = [0, 0, 0, 1, 2, 3, 4, 4, 5, 6]
    for number, seed in enumerate(seeds):
        noise(f"p/{'ab'[number // 5]}/{number}.png", seed)
    labels = Folder(tmp_path / "p").open(Cropper(16), torch.device("cpu")).labels
    split = FrameSplit().split(labels, fold)
    known = {seeds[row] for row in split.gallery}
    assert split.probe.tolist() == [row for row, seed in enumerate(seeds) if seed not in known]


def test_pretraining_sees_no_probe(labels_of, faces):
    labels, probe = labels_of(), torch.tensor([2])
    refuse_pretraining_on_probes(labels_of("x,,copy.png,,,,,", base=[]), labels, probe)
    refuse_pretraining_on_probes(faces.labels, labels, probe)
    for pretraining, tested in [(labels_of("x,,b2.png,,,,,", base=[]), labels), [faces.labels] * 2]:
        with pytest.raises(UserError, match="in the pretraining set too"):
            refuse_pretraining_on_probes(pretraining, tested, probe)
