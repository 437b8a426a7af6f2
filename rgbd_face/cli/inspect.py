"""`rgbd-face inspect`."""

from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.cli.calling import call
from rgbd_face.cli.source import read_source_keys
from rgbd_face.inspection import inspect


def run(config: DictConfig, out: Path) -> None:
    settings, cleanup = read_source_keys(config)
    call(inspect, config, out=out, settings=settings, cleanup=cleanup)
