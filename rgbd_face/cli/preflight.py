"""What is done once Hydra has composed a run or a sweep, and before it writes anything."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from rgbd_face.cli.errors import fail
from rgbd_face.cli.unread_keys import UnreadKey, refuse_unread_keys

log = logging.getLogger(__name__)


class Preflight(Callback):
    """conf/common/command.yaml names it, and Hydra builds it, so `main` sets these two."""

    command: str
    on_exit: ExitStack

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            refuse_unread_keys(self.command, config, kwargs["config_name"])
        except UnreadKey as error:
            fail(error)  # Hydra makes a warning of any exception.
        except Exception:
            log.debug("The settings are left for the job itself to refuse.", exc_info=True)

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        self.on_run_start(config, **kwargs)
        record = Path(config.hydra.sweep.dir) / "multirun.yaml"
        if record.is_file() and not config.overwrite:
            earlier = record.read_bytes()

            # Hydra replaces the record at once, though the jobs may yet be refused their folders.
            @self.on_exit.push
            def restore(failure: object, *_: object) -> None:
                if failure:
                    record.write_bytes(earlier)
