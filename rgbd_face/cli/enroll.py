"""`rgbd-face enroll`."""

from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.cli.calling import call
from rgbd_face.cli.identification import enrolment_keys
from rgbd_face.inference.enroll import enroll


def run(config: DictConfig, out: Path) -> None:
    call(enroll, config, **enrolment_keys(config))
