"""Following a run in wandb, which is told figures and settings and nothing about the people."""

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.utilities import rank_zero_only

from rgbd_face.cli.overrides import TEXT_KEYS
from rgbd_face.errors import UserError
from rgbd_face.parts import checked
from rgbd_face.reporting.console import results_of

_MOST_RANKS = 1000


def without_text(settings: Any) -> Any:
    """Settings less every name and path, under the keys of a user's own parts too."""
    if isinstance(settings, dict):
        return {key: without_text(value) for key, value in settings.items() if key not in TEXT_KEYS}
    if isinstance(settings, list):
        return [without_text(value) for value in settings]
    return None if isinstance(settings, str) and re.search(r"[/\\]", settings) else settings


def _figures(result: dict[str, Any]) -> dict[str, Any]:
    """The numbers and a few fixed words. Breakdowns are left out: their labels may be names."""
    others = ("intervals", "protocol", "part", "data", "pretraining", "split_hash")
    kept = {k: v for k, v in result.items() if isinstance(v, int | float) or k in others}
    return {**kept, "beside": _figures(result["beside"])} if result.get("beside") else kept


def _is_trouble(record: logging.LogRecord) -> bool:
    """wandb's lesser messages put the folder's path in its debug.log."""
    return record.levelno >= logging.WARNING


class PrivateWandbLogger(WandbLogger):
    """One wandb run. `close` must end it, or a sweep's next job would join it."""

    @checked
    def __init__(
        self,
        settings: dict[str, Any],
        folder: Path,
        mode: Literal["offline", "online", "disabled"],
        project: str,
        entity: str | None,
        name: str | None,
        group: str | None,
        tags: list[str],
    ) -> None:
        super().__init__()
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self.settings, self.folder, self.mode, self.tags = settings, folder, mode, tags
        self.place = {"project": project, "entity": entity, "name": name, "group": group}
        self.run: Any = None
        self._phases: set[str] = set()

    def __bool__(self) -> bool:
        return self.mode != "disabled"

    def __getstate__(self) -> dict[str, Any]:
        """DDP's first process attaches to the run."""
        return super().__getstate__() | {"run": None}

    def log_hyperparams(self, params: Any) -> None:
        """The run starts here, once the data is known to be sound and whether it is simulated."""
        if self.run or "simulated" not in params:
            return
        import wandb

        logging.getLogger("wandb").addFilter(_is_trouble)

        # By default wandb records the console, the command line and the machine, and with them
        # paths and names.
        private = wandb.Settings(
            console="off",
            x_disable_meta=True,
            x_disable_machine_info=True,
            x_disable_stats=True,
            x_save_requirements=False,
            disable_git=True,
            disable_job_creation=True,
            save_code=False,
            host="",
            symlink=False,
            quiet=True,
        )
        try:
            if self.mode == "online" and not wandb.login(prompt=False):
                raise UserError("wandb.mode=online needs a key. Run `wandb login` first.")
            self.run = self._experiment = wandb.init(
                **self.place,  # type: ignore[arg-type]
                mode=self.mode,
                dir=self.folder,
                config=without_text(self.settings),
                tags=[*self.tags, *(["simulated"] if params["simulated"] else [])],
                settings=private,
            )
        except wandb.Error as error:
            raise UserError(f"wandb did not start ({error}). Check the wandb keys.") from error

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """Each phase counts its own epochs."""
        for phase in {name.partition("/")[0] for name in metrics if "/" in name} - self._phases:
            self._phases.add(phase)
            self.experiment.define_metric(f"{phase}/*", step_metric=f"{phase}/epoch")
        super().log_metrics({name: value for name, value in metrics.items() if name != "epoch"})

    def close(self, metrics: dict[str, Any] | None) -> None:
        """End the run, as failed if it has no `metrics`."""
        if not self.run:
            return
        for result in results_of(metrics) if metrics else ():
            curve = f"cmc/{result['protocol']}"
            self.run.define_metric(curve, step_metric="cmc/rank", summary="none")
            for rank, share in enumerate(result["cmc"][:_MOST_RANKS], start=1):
                self.run.log({"cmc/rank": rank, curve: share})
        self.run.summary.update(_figures(metrics or {}))
        self.run.finish(exit_code=int(metrics is None))
