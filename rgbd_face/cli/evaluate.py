"""`rgbd-face evaluate`."""

from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.cli.building import build
from rgbd_face.cli.experiments import run_experiment
from rgbd_face.training.commands import evaluate


def run(config: DictConfig, out: Path) -> float | None:
    return run_experiment(evaluate, config, out, schedule=build(config, "schedule"))
