"""`rgbd-face gallery`."""

from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.cli.calling import call
from rgbd_face.cli.identification import enrolment_keys
from rgbd_face.inference.gallery import gallery


def run(config: DictConfig, out: Path) -> None:
    call(gallery, config, **enrolment_keys(config))
