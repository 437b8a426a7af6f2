"""`model=network`, and the keys that reach Lightning's Trainer."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import timm
import torch
import yaml
from hydra.utils import instantiate
from safetensors.torch import save_file

from rgbd_face import Bundle, Network, Scores, SimulatedFaces, TimmBackbone, UserError
from rgbd_face.cli.main import config_folder
from rgbd_face.parts import describe
from rgbd_face.recognition.base import Descriptor
from tests.recognition.stand_in import save_stand_in

FEW = ("simulation.subjects=6", "simulation.frames=6", "wandb.mode=disabled", "model=network")
BRIEF = (*FEW, "schedule.pairs_per_person=8", "learn.batch_size=16", "learn.epochs=2")
TINY = (*BRIEF, "crop.size=32", "backbone.name=test_resnet", "backbone.pretrained=false")


@pytest.fixture
def learn(cli, tmp_path):
    def run(*keys, usual=TINY, out="run"):
        status, output = cli("train", *usual, *keys, f"out={out}")
        assert status == 0, output
        return json.loads((tmp_path / out / "metrics.json").read_bytes())

    return run


def history(folder):
    return torch.load(folder / "checkpoints/learn.ckpt", weights_only=True)["history"]


@pytest.mark.parametrize(
    ("loss", "modalities"),
    [("softmax", "[rgb]"), ("arcface", "[rgb,depth,ir]"), ("adaface", "[ir,rgb]")],
)
def test_a_backbone_learns_to_tell_people_apart(learn, tmp_path, loss, modalities, device):
    keys = (f"loss={loss}", f"descriptor.modalities={modalities}", f"device={device}")
    metrics = learn(*keys, "learn.epochs=40", "protocol=frame_split")
    epochs = history(tmp_path / "run")
    assert epochs[-1]["train_loss"] < epochs[0]["train_loss"] / 2
    assert metrics["rank1"] > 0.6
    assert (metrics["descriptor"], metrics["classifier"]) == ("Network", "Matcher")
    assert metrics["method"].startswith("network")


def test_every_epoch_sees_new_views(learn, monkeypatch):
    seen, embed = [], Network.embed

    def watch(self, faces):
        seen.extend(faces.rgb.flatten(1).tolist() if self.training else [])
        return embed(self, faces)

    monkeypatch.setattr(Network, "embed", watch)
    learn()
    assert len(seen) == len(set(map(tuple, seen))) == 2 * 6 * 8


def test_an_onnx_embedder_is_fine_tuned_from_its_own_weights(learn, tmp_path):
    save_stand_in(tmp_path / "net.onnx")
    keys = ("backbone=embedder", "embedder=arcface", "embedder.path=net.onnx", "embedder.mean=0")
    for out, more in {"start": "learn.skip=true", "tuned": "learn.epochs=2"}.items():
        learn(*keys, "embedder.deviation=1", more, usual=BRIEF, out=out)
    start, tuned = (Bundle.load(tmp_path / out / "bundle", "cpu") for out in ("start", "tuned"))
    assert tuned.cropper.size == 112
    faces = SimulatedFaces(subjects=6, frames=6).load(tuned.cropper, torch.device("cpu"))
    cosines = (start.model.features(faces) * tuned.model.features(faces)).sum(1)
    assert 0.8 < cosines.mean() < 0.9999


def test_published_weights_come_from_the_weights_folder_and_never_at_random(tmp_path, monkeypatch):
    weights = timm.create_model("test_resnet").state_dict()
    save_file(weights, tmp_path / "test_resnet.r160_in1k.safetensors")
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(tmp_path))
    backbone = TimmBackbone("test_resnet.r160_in1k", pretrained=True)
    assert backbone.network.state_dict()["conv1.0.weight"].equal(weights["conv1.0.weight"])
    assert "pretrained" not in describe(backbone)["settings"]

    def unreachable(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)
    with pytest.raises(UserError, match=r"huggingface.co/timm/resnet18.*RGBD_FACE_WEIGHTS"):
        TimmBackbone("resnet18.a1_in1k", pretrained=True)


@pytest.mark.parametrize("name", ["test_vit"])
def test_other_kinds_of_backbone_train_reload_and_export(learn, cli, tmp_path, name):
    learn(f"backbone.name={name}", "learn.epochs=1")
    status, output = cli("export", "bundle=run/bundle", "scores=true", "out=onnx")
    assert status == 0, output


def test_trainer_keys_reach_lightning(learn, tmp_path):
    keys = ("trainer.max_epochs=3", "trainer.accumulate_grad_batches=3")
    learn(*keys, "trainer.gradient_clip_val=1", "trainer.precision=bf16-mixed")
    saved = torch.load(tmp_path / "run/checkpoints/learn.ckpt", weights_only=True)
    assert (len(saved["history"]), saved["global_step"]) == (3, 3)

    patience = "trainer.callbacks.early_stopping"
    keys = ("trainer=early_stopping", f"{patience}.patience=2", f"{patience}.min_delta=1000")
    learn(*keys, "learn.epochs=50", out="early")
    assert len(history(tmp_path / "early")) == 3
    learn("trainer.max_steps=4", "trainer.limit_val_batches=0", out="steps")
    assert [sorted(epoch) for epoch in history(tmp_path / "steps")][1:] == [
        ["epoch", "train_accuracy", "train_loss"]
    ]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("+trainer.strategy=ddp", "processes=N"),
        ("+trainer.epochs=3", "trainer.epochs"),
        ("trainer.precision=7", "Precision"),
        ("backbone.name=resnet19", "timm.list_models()"),
        ("backbone.name=hf-hub:someone/net", "timm.list_models()"),
        ("loss.margin=7", "loss.margin=7"),
        ("learn.learning_rate=1e30", "Lower learn.learning_rate"),
    ],
)
def test_a_mistake_gets_a_short_message(cli, key, message):
    status, output = cli("train", *TINY, key)
    assert (status, message in output[output.index("error: ") :]) == (1, True), output


def test_a_terminated_run_fails_and_then_resumes_to_the_same_scores(learn, cli, tmp_path):
    keys = (*TINY, "learn.epochs=15", "trainer.enable_progress_bar=false")
    program = (
        "import sys, rgbd_face.training.checkpoints as saving, rgbd_face.cli.main as cli;"
        "saving.SECONDS_BETWEEN_SAVES = 0; cli.main(sys.argv[1:])"
    )
    child = subprocess.Popen(
        [sys.executable, "-c", program, "train", *keys, "out=cut"], cwd=tmp_path
    )
    while (
        child.poll() is None and not (tmp_path / "cut/checkpoints/learn.unfinished.ckpt").exists()
    ):
        time.sleep(0.02)
    child.send_signal(signal.SIGTERM)
    assert child.wait(60) == 128 + signal.SIGTERM
    status, output = cli("train", *keys, "out=cut")
    assert (status, "Resuming learn" in output) == (0, True), output
    learn(usual=keys, out="whole")
    cut, whole = (Scores.load(tmp_path / out / "scores.npz").scores for out in ("cut", "whole"))
    assert np.array_equal(cut, whole)


def test_two_processes_train_it_and_wandb_follows(learn, tmp_path):
    learn("processes=2", "wandb.mode=offline")
    assert len(history(tmp_path / "run")) == 2
    (log,) = tmp_path.glob("run/wandb/offline-run-*/*.wandb")
    assert b"learn/val_loss" in log.read_bytes()


def test_python_and_the_command_line_have_the_same_defaults():
    def read(name):
        return yaml.safe_load((config_folder() / f"{name}.yaml").read_bytes())

    for name in ("pretrain", "finetune", "classify", "learn"):
        phases = instantiate(read("model/vanand")["model"]).phases | {"learn": Network}
        assert instantiate(read("train")[name]) == phases[name].phases[name]
    usual, network = read("common/experiment")["augment"], Network(torch.nn.Flatten())
    assert describe(instantiate(usual)) == describe(Descriptor.augmenter(network, None))
    own = instantiate(usual | read("descriptor/network")["augment"])
    assert describe(own) == describe(network.augmenter(None))
    assert instantiate(read("loss/arcface"), 2, 2).margin == network.loss(2, 2).margin
    assert read("descriptor/network")["crop"]["scale"] == network.crop_scale
