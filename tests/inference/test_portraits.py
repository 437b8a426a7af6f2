"""Enrolment and verification of real portraits, with a pretrained network."""

import numpy as np
import pytest
import torch
from PIL import Image

from rgbd_face import UserError, enroll
from rgbd_face.inference.identification import load_identifier
from rgbd_face.inference.verify import picture_features, verify
from rgbd_face.recognition.embedder import as_embedder


@pytest.fixture
def embedder(shared, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    return as_embedder("mobilefacenet.onnx")


@pytest.fixture
def portrait(shared):
    def path(person, kind="neutral"):
        return sorted((shared / "data/london-faces").glob(f"*_{kind}.jpg"))[person]

    return path


def test_verify_decides_alike_however_the_pictures_are_held(embedder, portrait):
    a, b = portrait(0), portrait(0, "smiling")
    expected, pixels = verify(a, str(b), embedder=embedder), np.array(Image.open(b))
    assert expected
    assert not verify(a, portrait(1, "smiling"), embedder=embedder)
    for held in (Image.open(b), pixels / 255, torch.tensor(pixels).permute(2, 0, 1)):
        similarity = verify(a, held, embedder=embedder).similarity
        assert similarity == pytest.approx(expected.similarity, abs=0.005)
    with pytest.raises(UserError, match="No face was found in picture 2"):
        verify(a, np.zeros_like(pixels), embedder=embedder)
    with pytest.raises(UserError, match="several faces"):
        verify(a, np.hstack([pixels, pixels[:, ::-1]]), embedder=embedder)


def test_a_lone_sitter_is_enrolled_and_the_bystander_behind_is_not(tmp_path, embedder, portrait):
    selfie = Image.open(portrait(0)).resize((1080, 1080))
    selfie.paste(Image.open(portrait(1)).resize((240, 240)))
    selfie.save(tmp_path / "selfie.jpg")
    enroll(tmp_path / "selfie.jpg", subject="ann", gallery=tmp_path / "g.db", embedder=embedder)
    known = load_identifier(tmp_path / "g.db")
    features = picture_features(known.bundle, [portrait(n, "smiling") for n in range(3)])
    names = known.name_tracks(features, torch.ones(3), torch.arange(3))
    assert list(names["subject"]) == ["ann", "", ""]
