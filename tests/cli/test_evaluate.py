"""`evaluate` and `embed`, which train nothing."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import rgbd_face as rf
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.pixels import Pca

FEW = ("simulation.subjects=6", "simulation.frames=6")
MOBILEFACENET = ("embedder=arcface", "embedder.path=mobilefacenet.onnx")


@pytest.fixture
def evaluate(cli, tmp_path):
    def run(*keys, out="scored"):
        status, output = cli("evaluate", *keys, "wandb.mode=disabled", f"out={out}")
        assert status == 0, output
        return json.loads((tmp_path / out / "metrics.json").read_bytes())

    return run


@pytest.fixture
def photos(shared, tmp_path, monkeypatch):
    """Twelve people of LFW, as whole photos in a folder each."""
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    (tmp_path / "photos").mkdir()
    for person in sorted((shared / "data/lfw/photos").iterdir())[:12]:
        (tmp_path / "photos" / person.name).symlink_to(person)
    return tmp_path / "photos"


def scores(folder):
    return rf.Scores.load(folder / "scores.npz").scores


def test_a_bundle_is_scored_on_other_people_as_it_is(train, evaluate, tmp_path):
    train("classifier=matcher")
    before = (tmp_path / "run/bundle/weights.safetensors").read_bytes()
    evaluate(*FEW, "bundle=run/bundle", out="same")
    np.testing.assert_allclose(scores(tmp_path / "same"), scores(tmp_path / "run"), atol=1e-5)
    metrics = evaluate("simulation.subjects=4", "simulation.frames=3", "bundle=run/bundle")
    assert (metrics["n_subjects"], metrics["classifier"]) == (4, "Matcher")
    assert not {"bundle", "checkpoints"} & {path.name for path in (tmp_path / "scored").iterdir()}
    assert (tmp_path / "run/bundle/weights.safetensors").read_bytes() == before


def test_a_bundle_is_never_tested_on_what_it_learnt_from(cli, train, photos, tmp_path):
    train()
    status, output = cli("evaluate", *FEW, "bundle=run/bundle", "protocol=frame_split")
    assert (status, "was trained on this probe" in output) == (1, True)

    model = rf.Recognizer(Pca(["rgb"]), rf.Matcher())
    rf.train(data=rf.Folder(photos), model=model, out=tmp_path / "pca")
    keys = {"data": rf.Folder(photos), "bundle": tmp_path / "pca/bundle", "out": tmp_path / "again"}
    assert rf.evaluate(**keys)["n_subjects"] == 12
    with pytest.raises(rf.UserError, match="was trained on this probe"):
        rf.evaluate(**keys, protocol=rf.FrameSplit(), fold=1, overwrite=True)


@pytest.mark.parametrize("model", ["vanand", "pca3d"])
def test_a_model_that_must_learn_is_refused(cli, model):
    status, output = cli("evaluate", *FEW, f"model={model}")
    assert (status, "Run train" in output) == (1, True)


def test_pairs_of_real_photos(evaluate, photos):
    people = sorted(path.name for path in photos.iterdir())
    files = [sorted(path.relative_to(photos) for path in (photos / p).iterdir()) for p in people]
    number = [[int(path.stem[-4:]) for path in own] for own in files]
    lines = ["2\t5"]
    for fold in (range(5), range(5, 10)):
        lines += [f"{people[p]}\t{number[p][0]}\t{number[p][1]}" for p in fold]
        lines += [f"{people[p]}\t{number[p][0]}\t{people[p + 1]}\t{number[p + 1][2]}" for p in fold]
    (photos.parent / "pairs.txt").write_text("\n".join(lines))
    keys = ("data=folder", "data.path=photos", "protocol=pairs", "protocol.path=pairs.txt")
    metrics = evaluate(*keys, *MOBILEFACENET)
    assert (metrics["n_pairs"], metrics["accuracy"] >= 0.9) == (20, True)


def test_the_open_set_figures_are_what_enroll_and_predict_give(evaluate, photos, tmp_path):
    keys = ("data=folder", "data.path=photos", "protocol.strangers=0.5", *MOBILEFACENET)
    metrics = evaluate(*keys)
    split = pd.read_csv(tmp_path / "scored/split.csv", dtype=str)
    gallery, probes = (split[split["role"] == role] for role in ("gallery", "probe"))
    gallery[["subject", "rgb"]].to_csv(tmp_path / "gallery.csv", index=False)
    embedder = "mobilefacenet.onnx"
    stored = rf.enroll(tmp_path / "gallery.csv", gallery=tmp_path / "people.db", embedder=embedder)
    assert stored["threshold"] == pytest.approx(metrics["threshold"], abs=1e-3)

    (tmp_path / "probes").mkdir()
    for number, path in enumerate(probes["rgb"]):
        (tmp_path / f"probes/{number}.jpg").symlink_to(tmp_path / path)
    rf.predict(tmp_path / "probes", tmp_path / "named", gallery=tmp_path / "people.db")
    faces = pd.read_csv(tmp_path / "named/faces.csv", keep_default_na=False)
    central = faces.loc[
        ((faces["x1"] + faces["x2"]) / 2 - 125).abs().groupby(faces["recording"]).idxmin()
    ]
    names, truth = central["subject"].to_numpy(), probes["subject"].to_numpy()
    known = np.isin(truth, gallery["subject"])
    assert (names == truth)[known].mean() == pytest.approx(metrics["tpir"])
    assert (names != "")[~known].mean() == pytest.approx(metrics["fpir"])
    assert metrics["tpir"] > 0.8


def test_embed_writes_a_row_for_each_face(cli, photos, tmp_path):
    status, output = cli("embed", "data=folder", "data.path=photos", *MOBILEFACENET, "out=out")
    assert status == 0, output
    features, faces = (
        np.load(tmp_path / "out/features.npy"),
        pd.read_csv(tmp_path / "out/faces.csv"),
    )
    assert features.shape == (len(faces), 192) == (48, 192)
    nearest = (features @ features.T - 2 * np.eye(48)).argmax(1)
    assert (faces["subject"][nearest].to_numpy() == faces["subject"]).mean() > 0.95

    path = tmp_path / faces["rgb"][5]
    pixels = np.array(Image.open(path))
    held = [path, Image.open(path), pixels, pixels / 255, torch.tensor(pixels).permute(2, 0, 1)]
    loose = rf.embed(held, embedder="mobilefacenet.onnx")
    assert (loose @ features[5] > 0.99).all()


class Noisy(Descriptor):
    inputs = ("rgb",)

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.BatchNorm2d(3), torch.nn.Dropout(0.5))

    def forward(self, faces):
        return self.layers(faces.rgb.float()).flatten(1)


@pytest.mark.parametrize("command", [rf.train, rf.evaluate])
def test_a_users_descriptor_never_describes_in_training_mode(command, tmp_path):
    data = rf.SimulatedFaces(subjects=6, frames=6)
    for out, descriptor in {"training": Noisy(), "ready": Noisy().eval()}.items():
        command(data=data, model=rf.Recognizer(descriptor, rf.Matcher()), out=tmp_path / out)
    assert np.array_equal(scores(tmp_path / "training"), scores(tmp_path / "ready"))
    features = rf.embed(data, model=rf.Recognizer(Noisy(), rf.Matcher()))
    assert (features == 0).mean() < 0.01
