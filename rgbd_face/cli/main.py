"""`rgbd-face COMMAND key=value ...`. Nothing heavy is imported until the settings are accepted."""

import gc
import importlib
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from rgbd_face.cli.errors import check_shape, explaining_hydra
from rgbd_face.cli.overrides import for_hydra
from rgbd_face.errors import UserError


def config_folder() -> Path:
    """`conf` is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def _commands() -> dict[str, str]:
    """Each conf/NAME.yaml is one, run by `run(config, out)` in the module here of that name.

    Its summary is the first sentence of its help.
    """
    summaries = {}
    for file in sorted(config_folder().glob("*.yaml")):
        header = yaml.safe_load(file.read_bytes())["hydra"]["help"]["header"]
        summaries[file.stem] = " ".join(re.split(r"[.:]\s", header)[0].split())
    return summaries


COMMANDS = _commands()


def _usage() -> str:
    lines = "\n".join(f"  {name:<20}{summary}" for name, summary in COMMANDS.items())
    return (
        f"usage: rgbd-face COMMAND [key=value ...] [--multirun]\n\n{lines}\n\n"
        "Example: rgbd-face train +experiment=kasparov\n"
        "`rgbd-face COMMAND --help` shows a command's keys and examples."
    )


@cache
def _import_command(command: str) -> ModuleType:
    """Imports make a million objects that never die. Sweeping them would cost two seconds."""
    gc.disable()
    try:
        return importlib.import_module(f"rgbd_face.cli.{command}")
    finally:
        gc.freeze()
        gc.enable()


def _run_job(command: str, config: DictConfig) -> object:
    from rgbd_face.cli.building import naming_settings  # --help need not wait for pydantic.

    job = HydraConfig.get()
    try:
        check_shape(config, config_folder(), command)
        module = _import_command(command)
        with explaining_hydra(config_folder(), command), naming_settings():
            return module.run(config, Path(job.runtime.output_dir))
    except (UserError, OSError) as error:
        if job.mode == RunMode.MULTIRUN:
            raise  # Hydra finishes the other jobs, and then names this one.
        _fail(error)


def _fail(message: object) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(1)


def _run(command: str, arguments: Sequence[str]) -> None:
    if command not in COMMANDS:
        raise UserError(f"there is no command {command!r}. Use one of: {', '.join(COMMANDS)}.")
    sys.argv[1:] = for_hydra(arguments)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Otherwise Hydra prints errors itself, with tracebacks.
    with explaining_hydra(config_folder(), command):
        app = hydra.main(str(config_folder()), command, version_base="1.3")
        app(lambda config: _run_job(command, config))()


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help", "help"):
            print(_usage())
        elif "--version" in (command, *rest):
            print(f"rgbd_face {version('rgbd_face')}")
        else:
            _run(command, rest)
    except (UserError, OSError) as error:
        _fail(error)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
