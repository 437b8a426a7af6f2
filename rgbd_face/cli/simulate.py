"""`rgbd-face simulate`."""

import logging
from pathlib import Path

from omegaconf import DictConfig
from pydantic import ValidationError

from rgbd_face.cli.building import explain
from rgbd_face.errors import UserError
from rgbd_face.simulation.recordings import simulate

log = logging.getLogger(__name__)


def run(config: DictConfig, out: Path) -> None:
    settings = {str(key): config[key] for key in config if key not in ("out", "simulation")}
    try:
        recordings = simulate(out, **settings, **config.simulation)
    except ValidationError as error:
        raise UserError(explain(error)) from None
    log.info(f"Wrote {len(recordings)} simulated recordings and their ground truth to {out}")
