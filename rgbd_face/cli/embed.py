"""`rgbd-face embed`."""

from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.cli.experiments import build_data, build_model
from rgbd_face.training.embedding import embed


def run(config: DictConfig, out: Path) -> None:
    data = build_data(config, "data", may_simulate=False)
    embed(data, out, **build_model(config), device=config.device, overwrite=config.overwrite)
