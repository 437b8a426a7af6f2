"""Bundles of the package's parts and of a user's load as they were saved."""

import sys

import pytest
import torch
from torch import nn

from rgbd_face import Bundle, Cropper, NearestNeighbour, Recognizer, Rise, UserError
from rgbd_face.bundle.safe_loading import noise_faces
from rgbd_face.parts import remember
from rgbd_face.recognition.gabor import Gabor
from rgbd_face.recognition.gradients import Hog, PyramidHog, Sift
from rgbd_face.recognition.mapping import CrossModalMapping
from rgbd_face.recognition.patterns import FourPatchLbp, Lbp, ThreePatchLbp
from rgbd_face.structures.faces import MODALITIES

LAB = """
from os import system
from torch import nn
from rgbd_face.recognition.base import Descriptor

class Tied(nn.Module):
    def __init__(self, widths, extras):
        super().__init__()
        first, second = nn.Linear(3, widths[0]), nn.Linear(3, widths[0])
        second.weight = first.weight
        self.layers = nn.Sequential(first, nn.BatchNorm1d(widths[0]), second, extras["last"])

    def forward(self, colours):
        return self.layers(colours)

def tied(width):
    return Tied([width], {"last": nn.Identity()})

class Colour(Descriptor):
    inputs = ("rgb",)

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, faces):
        return self.network(faces.rgb.float().mean((2, 3)))
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    (tmp_path / "own_lab.py").write_text(LAB)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("own_lab")
    sys.modules.pop("own_lab", None)


def bundle_of(descriptor, size=32):
    return Bundle(Cropper(size), Recognizer(descriptor, NearestNeighbour()).eval(), False)


@pytest.mark.parametrize(
    "part", [Rise, Hog, PyramidHog, Sift, Gabor, Lbp, ThreePatchLbp, FourPatchLbp]
)
def test_each_descriptor_loads_at_the_largest_crop(part, tmp_path):
    bundle_of(part(MODALITIES), 512).save(tmp_path)
    assert isinstance(Bundle.load(tmp_path, "cpu").model.descriptor, part)


@pytest.mark.parametrize("made", ["class", "factory", "layers"])
def test_a_users_module_loads_once_it_is_trusted(lab, tmp_path, made):
    settings = {"widths": [3], "extras": {"last": nn.Sequential(nn.Linear(3, 5, bias=False))}}
    network = {
        "class": remember(lab.Tied(**settings), settings),
        "factory": remember(lab.tied(3), {"width": 3}, lab.tied),
        "layers": nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU()),
    }[made]
    network(torch.randn(8, 3))  # Moves the batch norm's statistics and counter.
    saved = bundle_of(lab.Colour(network))
    saved.save(tmp_path / "bundle")
    del sys.modules["own_lab"]
    trusted = ["own_lab"] if made == "factory" else ["own_lab", "torch"]
    with pytest.raises(UserError, match=rf"add trusted=\[{','.join(trusted)}\]"):
        Bundle.load(tmp_path / "bundle")
    assert "own_lab" not in sys.modules
    loaded = Bundle.load(tmp_path / "bundle", "cpu", trusted=trusted)
    faces = noise_faces(saved.cropper, 3)
    torch.testing.assert_close(loaded.model.features(faces), saved.model.features(faces))
    assert loaded.descriptor_hash == saved.descriptor_hash


@pytest.mark.parametrize("name", ["own_lab:system", "os:system", "own_lab:nn.ReLU"])
def test_trust_does_not_reach_what_a_module_imported(lab, tmp_path, name):
    bundle_of(lab.Colour(remember(lab.tied(3), {}, lab.tied))).save(tmp_path)
    header = tmp_path / "bundle.json"
    header.write_text(header.read_text().replace("own_lab:tied", name))
    with pytest.raises(UserError, match="trust"):
        Bundle.load(tmp_path, trusted=["own_lab", "os"])


def test_descriptors_are_the_same_if_their_features_are():
    first, other = (bundle_of(CrossModalMapping(size=16, hidden=8), 16) for _ in range(2))
    repeat = bundle_of(CrossModalMapping(size=16, hidden=8, encoder_rate=0.5), 16)
    state = first.model.state_dict()
    repeat.model.load_state_dict({name: value * (1 + 1e-7) for name, value in state.items()})
    assert first.has_features_of(repeat)
    assert not first.has_features_of(other)
    assert not first.has_features_of(Bundle(Cropper(16, scale=1.2), first.model, False))
