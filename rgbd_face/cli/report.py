"""`rgbd-face report`: from the configuration to `rgbd_face.report`."""

from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from rgbd_face.errors import UserError
from rgbd_face.reporting.sweep_report import report


def run(config: DictConfig, out: Path) -> None:
    if not config.runs:
        raise UserError("runs is not set. Add runs=DIR, the out= folder of a run or a sweep.")
    settings = OmegaConf.to_container(config, resolve=True)
    assert isinstance(settings, dict)
    report(out=out, **{key: settings[key] for key in ("runs", "baseline", "breakdown")})
