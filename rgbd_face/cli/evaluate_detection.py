"""`rgbd-face evaluate_detection`."""

from pathlib import Path

from omegaconf import DictConfig
from pydantic import ValidationError

from rgbd_face.cli.building import explain
from rgbd_face.cli.detecting import build_detector
from rgbd_face.cli.source import read_source_keys
from rgbd_face.detection_evaluation import evaluate_detection
from rgbd_face.errors import UserError

_KEYS = ("source", "boxes", "truth", "first", "min_iou", "distances", "batch_size", "device")


def run(config: DictConfig, out: Path) -> None:
    settings, cleanup = read_source_keys(config)
    detector = build_detector(config) if config.source else None
    keys = {key: config[key] for key in _KEYS}
    try:
        evaluate_detection(out=out, detector=detector, settings=settings, cleanup=cleanup, **keys)
    except ValidationError as error:
        raise UserError(explain(error)) from None
