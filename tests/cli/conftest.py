import json

import pytest

from rgbd_face.cli import unread_keys

# A training run of a second or so.
SMALL = (
    *("simulation.subjects=6", "simulation.frames=6", "schedule.most_copies=24", "crop.size=32"),
    *("pretrain.epochs=1", "finetune.epochs=1", "classify.epochs=2", "wandb.mode=disabled"),
)


@pytest.fixture
def small(monkeypatch):
    """These go with every model here, though the command refuses those that a model never reads."""
    keys, why_idle = {word.partition("=")[0] for word in SMALL}, unread_keys._why_idle
    monkeypatch.setattr(
        unread_keys, "_why_idle", lambda job, key: "" if key in keys else why_idle(job, key)
    )
    return SMALL


@pytest.fixture
def train(cli, small, tmp_path):
    """Run a small `train` that must succeed. Gives its metrics, and what it printed as `output`."""

    def run(*arguments, out="run"):
        status, output = cli("train", *small, *arguments, f"out={out}")
        assert status == 0, output
        return {**json.loads((tmp_path / out / "metrics.json").read_bytes()), "output": output}

    return run
