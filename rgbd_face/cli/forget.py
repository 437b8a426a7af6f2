"""`rgbd-face forget`."""

from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.cli.calling import call
from rgbd_face.inference.forget import forget


def run(config: DictConfig, out: Path) -> None:
    call(forget, config)
