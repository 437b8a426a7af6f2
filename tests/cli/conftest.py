import json

import pytest

# A training run of a second or so.
SMALL = (
    *("simulation.subjects=6", "simulation.frames=6", "schedule.most_copies=24", "crop.size=32"),
    *("pretrain.epochs=1", "finetune.epochs=1", "classify.epochs=2", "wandb.mode=disabled"),
)


@pytest.fixture
def small():
    return SMALL


@pytest.fixture
def train(cli, tmp_path):
    """Run a small `train` that must succeed. Gives its metrics, and what it printed as `output`."""

    def run(*arguments, out="run"):
        status, output = cli("train", *SMALL, *arguments, f"out={out}")
        assert status == 0, output
        return {**json.loads((tmp_path / out / "metrics.json").read_bytes()), "output": output}

    return run
