"""`rgbd-face export`: from the configuration to `rgbd_face.export`."""

from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.errors import UserError
from rgbd_face.exporting import export


def run(config: DictConfig, out: Path) -> None:
    if not config.bundle:
        raise UserError("bundle is not set. Add bundle=DIR, the bundle folder that train wrote.")
    export(bundle=config.bundle, out=out, scores=config.scores)
