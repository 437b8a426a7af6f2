"""Every device gives what the CPU gives. The ops' own tests hold each device to a reference."""

import pytest
import torch

from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.intensity import standardise, to_unit_range
from rgbd_face.ops.saliency import saliency
from rgbd_face.recognition.gabor import Gabor
from rgbd_face.recognition.gradients import Hog, PyramidHog, Sift
from rgbd_face.recognition.mapping import CrossModalMapping
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.patterns import FourPatchLbp, Lbp, ThreePatchLbp
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.recognition.rise import Rise
from rgbd_face.structures.faces import MODALITIES

PARTS = [Hog, PyramidHog, Sift, Gabor, Lbp, ThreePatchLbp, FourPatchLbp]


def share_within(ours, expected, tolerance):
    return float(((ours.cpu().float() - expected.float()).abs() <= tolerance).double().mean())


@pytest.mark.cuda
@pytest.mark.parametrize("part", [*PARTS, CrossModalMapping])
def test_features_agree(faces, part):
    model = Recognizer(part(MODALITIES) if part in PARTS else part(), NearestNeighbour())
    expected = model.features(faces)
    ours = model.cuda().features(faces)
    assert ours.is_cuda
    # Rounding moves the odd pixel into the next bin.
    assert share_within(ours, expected, 1e-3 * expected.abs().max()) > 0.99
    assert torch.cosine_similarity(ours.cpu(), expected).min() > 0.995


@pytest.mark.cuda
def test_saliency_agrees(faces):
    errors = (saliency(faces.rgb.cuda()).cpu() - saliency(faces.rgb)).abs().amax((1, 2, 3))
    # On some faces rounding decides whether a level pair of pixels is one peak or two.
    assert errors.median() < 1e-5
    assert errors.max() < 0.03


@pytest.mark.cuda
def test_rise_agrees_over_several_passes(faces):
    model, rows = Recognizer(Rise(), NearestNeighbour()), torch.arange(2500) % len(faces)
    expected = model.features(faces)[rows]
    ours = model.cuda().features(faces[rows]).cpu()
    assert model.faces_per_pass(64) == 2048
    assert share_within(ours[:, :324], expected[:, :324], 1e-4) > 0.99
    assert torch.cosine_similarity(ours, expected).min() > 0.995


@pytest.mark.cuda
@pytest.mark.parametrize("modality", MODALITIES)
def test_pictures_agree(faces, modality):
    crops = getattr(faces, modality)
    ours, expected = (standardise(to_unit_range(x, modality)) for x in (crops.cuda(), crops))
    torch.testing.assert_close(ours.cpu(), expected, atol=1e-4, rtol=0)


@pytest.mark.cuda
def test_augmented_copies_agree(faces):
    ours, expected = (
        Augmenter()(some, torch.Generator().manual_seed(0)) for some in (faces.to("cuda"), faces)
    )
    for name, tolerance in (("rgb", 1), ("depth", 1e-4), ("ir", 1e-3)):
        assert share_within(getattr(ours, name), getattr(expected, name), tolerance) > 0.999


def test_rise_leaves_no_tensor_on_the_cpu(faces):
    features = Rise(MODALITIES)(faces[:2].to("meta"))
    assert (features.device.type, features.shape) == ("meta", (2, 567))
