"""`rgbd-face simulate`."""

import logging
from pathlib import Path

from omegaconf import DictConfig

from rgbd_face.simulation.recordings import simulate

log = logging.getLogger(__name__)


def run(config: DictConfig, out: Path) -> None:
    settings = {str(key): config[key] for key in config if key not in ("out", "simulation")}
    recordings = simulate(out, **settings, **config.simulation)
    log.info(f"Wrote {len(recordings)} simulated recordings and their ground truth to {out}")
