import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rgbd_face.training import checkpoints
from rgbd_face.training.learner import Learner

ROOT = Path(__file__).parents[2]
RAP3DF = ("data=manifest", "protocol=given", "breakdown=[half]")


def scores(folder):
    with np.load(folder / "scores.npz") as file:
        return file["scores"]


def test_the_main_job_says_simulated_and_writes_the_contract(train, tmp_path):
    metrics = train("+experiment=kasparov")
    assert (metrics["protocol"], metrics["simulated"]) == ("cross_session", True)
    assert (metrics["n_probes"], metrics["n_subjects"], metrics["chance"]) == (36, 6, 1 / 6)
    assert metrics["beside"]["within_recording"]
    assert "Rank 1 on simulated data, cross-session" in metrics["output"]
    with np.load(tmp_path / "run/scores.npz") as file:
        named = file["subjects"][file["scores"].argmax(1)]
        assert (named == file["truth"]).mean() == pytest.approx(metrics["rank1"])
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    for words in ("faces are simulated", "frame split", "Loss", "Reconstructions", "weights"):
        assert words in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


@pytest.mark.parametrize("model", ["vanand", "rise"])
def test_a_seed_fixes_the_scores(train, tmp_path, model):
    keys = [f"model={model}", *(["classifier.trees=[20]"] if model == "rise" else [])]
    for out, seed in (("first", 0), ("again", 0), ("other", 1)):
        train(*keys, f"seed={seed}", out=out)
    assert np.array_equal(scores(tmp_path / "first"), scores(tmp_path / "again"))
    assert not np.array_equal(scores(tmp_path / "first"), scores(tmp_path / "other"))


@pytest.mark.parametrize("phase", ["pretrain", "classify"])
def test_an_interrupted_run_resumes_to_the_same_scores(
    cli, train, small, tmp_path, monkeypatch, phase
):
    keys = ("pretrain.epochs=3", "classify.epochs=3", "classify.batch_size=16")
    train(*keys, out="whole")
    epochs = []

    start_epoch = Learner.on_train_epoch_start

    def interrupt(self):
        if (self.label, self.current_epoch) == (phase, 2) and not self.trainer.ckpt_path:
            raise KeyboardInterrupt
        epochs.append((self.label, self.current_epoch))
        start_epoch(self)

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Learner, "on_train_epoch_start", interrupt)
    assert cli("train", *small, *keys, "out=cut")[0] != 0
    assert not (tmp_path / "cut/metrics.json").exists()
    assert f"Resuming {phase}" in train(*keys, out="cut")["output"]
    assert len(epochs) == len(set(epochs)) == 7
    assert np.array_equal(scores(tmp_path / "whole"), scores(tmp_path / "cut"))


def test_phases_can_be_skipped_or_started_from_a_checkpoint(cli, train, small, tmp_path):
    train(out="whole")
    for phase in ("pretrain", "finetune", "classify"):
        start = f"{phase}.checkpoint=whole/checkpoints/{phase}.ckpt"
        assert f"{phase}:" not in train(start, f"{phase}.skip=true", out=phase)["output"]
        assert np.array_equal(scores(tmp_path / "whole"), scores(tmp_path / phase))
    assert cli("train", *small, start, "out=whole", "overwrite=true")[0] == 1
    further = train(start, out="further")
    assert "classify:" in further["output"]
    assert "finetune:" not in further["output"]
    assert train("pretrain.skip=true", out="cold")["pretraining"] == "none"
    assert train("classify.skip=true", out="nearest")["classifier"] == "NearestNeighbour"
    for change, reason in [("simulation.subjects=5", "these people"), ("crop.size=24", "settings")]:
        status, output = cli("train", *small, start, change)
        assert status == 1
        assert reason in output


def test_another_runs_results_are_not_overwritten(cli, train, small, tmp_path):
    train("model=pixels")
    before = scores(tmp_path / "run")
    status, output = cli("train", *small, "model=hog", "out=run")
    assert (status, "overwrite=true" in output) == (1, True)
    assert np.array_equal(before, scores(tmp_path / "run"))
    assert train("model=hog", "overwrite=true")["method"].startswith("hog")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("+experiment=kasparov data.path=nowhere", "path 'nowhere' does not exist"),
        ("+experiment=kasparov data.path=", "path '' does not exist"),
        ("+experiment=kasparov data.path=.", "is not KaspAROV"),
        ("pretraining.path=José(1)", "path 'José(1)' does not exist"),
        ("+experiment=kasparov data=manifest", "data.path is not set"),
        ("data=iiitd", "data.path is not set"),
        ("modle=rise", "modle"),
        ("model=rize", "Available options"),
        ("classify.epochs=0", "classify.epochs=0 is not allowed"),
        ("seed=abc", "=abc is not allowed"),
        ("device=tpu", "device=tpu is not on this machine"),
        ("breakdown=[age]", "'age'"),
        ("objective=rank2", "objective=rank2"),
        ("model=mrise data.sensor=kinect1", "needs ir"),
        ("pretrain.checkpoint=nothing.ckpt", "pretrain.checkpoint=nothing.ckpt"),
    ],
)
def test_a_mistake_gets_a_short_message(cli, small, keys, message):
    status, output = cli("train", *small, *keys.split())
    error = output[output.index("error: ") :]
    assert status == 1
    assert message in error
    assert len(error.splitlines()) <= 2


def test_help_waits_for_no_heavy_import():
    command = [sys.executable, "-X", "importtime", ROOT / "train.py", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "+experiment=kasparov" in done.stdout
    assert "hydra" in done.stderr
    assert "torch" not in done.stderr


def test_infrared_and_depth_with_no_colour(cli, train, small, shared):
    data = ("data=manifest", f"data.path={shared}/data/ir-depth-faces/manifest.csv")
    status, output = cli("train", *small, *data)
    assert (status, "protocol=frame_split" in output) == (1, True)
    vanand = train(*data, "protocol=frame_split", "classify.epochs=20")
    rise = train(*data, "protocol=frame_split", "model=rise", "classifier=nearest", out="rise")
    assert (vanand["probe_modalities"], rise["probe_modalities"]) == (["ir"], ["ir", "depth"])
    for metrics in (vanand, rise):
        assert metrics["rank1"] > 0.6
        assert not metrics["simulated"]
        assert "within one recording" in metrics["output"]


@pytest.mark.parametrize(("model", "floor"), [("rise", 0.122), ("vanand", 0.32)])
def test_real_faces_at_default_settings(cli, shared, tmp_path, model, floor):
    path = f"data.path={shared}/data/rap3df/manifest.csv"
    status, output = cli("train", *RAP3DF, path, f"model={model}", "wandb.mode=disabled", "out=run")
    assert status == 0, output
    with np.load(tmp_path / "run/scores.npz") as file:
        assert file["scores"].shape == (384, 74)
    assert json.loads((tmp_path / "run/metrics.json").read_bytes())["rank1"] > floor
    assert ("Pretraining: simulated EURECOM-like" in output) == (model == "vanand")


def test_an_objective_is_checked_before_training(cli, train, small, tmp_path):
    status, output = cli("train", *small, "objective=dir_at_fpir_0.1", "out=run")
    assert (status, list((tmp_path / "run").iterdir())) == (1, [])
    closed = train("model=pixels")["intervals"]
    assert f"is not one of {', '.join(closed)}." in output
    keys = ("model=pixels", "protocol.strangers=0.3", "objective=dir_at_fpir_0.1")
    assert "dir_at_fpir_0.1" in train(*keys, out="open")
