"""`rgbd-face enroll`."""

from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.cli.calling import call
from rgbd_face.cli.detecting import build_detector
from rgbd_face.cli.source import read_source_keys
from rgbd_face.inference.enroll import enroll, is_manifest


def run(config: DictConfig, out: Path) -> None:
    settings, cleanup = read_source_keys(config)
    # A manifest has its boxes, and must not need a detector's weights.
    detector = None if is_manifest(config.source) else build_detector(config)
    call(enroll, config, detector=detector, settings=settings, cleanup=cleanup)
