"""`rgbd-face inspect`."""

from pathlib import Path

from omegaconf import DictConfig
from pydantic import ValidationError

from rgbd_face.cli.building import explain
from rgbd_face.cli.source import read_source_keys
from rgbd_face.errors import UserError
from rgbd_face.inspection import inspect


def run(config: DictConfig, out: Path) -> None:
    settings, cleanup = read_source_keys(config)
    try:
        inspect(
            source=config.source,
            out=out,
            settings=settings,
            cleanup=cleanup,
            examine=config.examine,
            device=config.device,
        )
    except ValidationError as error:
        raise UserError(explain(error)) from None
