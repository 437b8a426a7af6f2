"""`rgbd-face prepare`."""

from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.cli.calling import call
from rgbd_face.cli.detecting import build_detector
from rgbd_face.cli.identification import chosen_embedder
from rgbd_face.cli.source import read_source_keys
from rgbd_face.inference.prepare import prepare


def run(config: DictConfig, out: Path) -> None:
    settings, cleanup = read_source_keys(config)
    parts = {"detector": build_detector(config), "embedder": chosen_embedder(config)}
    call(prepare, config, out=out, settings=settings, cleanup=cleanup, **parts)
