"""`rgbd-face evaluate_detection`."""

from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.cli.calling import call
from rgbd_face.cli.detecting import build_detector
from rgbd_face.cli.source import read_source_keys
from rgbd_face.detection_evaluation import evaluate_detection


def run(config: DictConfig, out: Path) -> None:
    settings, cleanup = read_source_keys(config)
    detector = build_detector(config) if config.source else None
    call(evaluate_detection, config, out=out, detector=detector, settings=settings, cleanup=cleanup)
