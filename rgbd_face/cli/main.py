"""`rgbd-face COMMAND key=value ...`. Nothing heavy is imported until the settings are accepted."""

import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from rgbd_face.cli.overrides import SWEEP_FLAGS, quote_text
from rgbd_face.errors import UserError

# Each has conf/NAME.yaml and a module here with `run(config, out)`.
COMMANDS = {
    "train": "train a recogniser and evaluate it",
    "report": "turn a sweep's runs into tables and figures",
    "inspect": "say what a recording holds and how well it is registered",
    "simulate": "write simulated recordings with ground truth",
    "prepare": "turn recordings into named face crops for train and enroll",
    "enroll": "add people to a gallery",
    "predict": "find, track and name the people in recordings",
    "evaluate_detection": "measure a face detector against true boxes",
    "export": "write a bundle's model as ONNX",
    "forget": "erase a person from a gallery and the cache",
}
_PLUGIN_EXTRAS = {
    "hydra/launcher/joblib": "joblib",
    "hydra/launcher/submitit_local": "slurm",
    "hydra/launcher/submitit_slurm": "slurm",
    "hydra/sweeper/optuna": "optuna",
}


def config_folder() -> Path:
    """`conf` is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def _usage() -> str:
    lines = "\n".join(f"  {name:<20}{summary}" for name, summary in COMMANDS.items())
    return (
        f"usage: rgbd-face COMMAND [key=value ...] [--multirun]\n\n{lines}\n\n"
        "Example: rgbd-face train +experiment=kasparov\n"
        "`rgbd-face COMMAND --help` shows a command's keys and examples."
    )


def _run_job(config: DictConfig) -> object:
    from rgbd_face.cli.building import naming_settings  # --help need not wait for pydantic.

    job = HydraConfig.get()
    command = importlib.import_module(f"rgbd_face.cli.{job.job.config_name}")
    try:
        with naming_settings():
            return command.run(config, Path(job.runtime.output_dir))
    except (UserError, OSError) as error:
        if job.mode == RunMode.MULTIRUN:
            raise  # Hydra finishes the other jobs, and then names this one.
        _fail(error)


def _fail(message: object) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(1)


def _gist(error: Exception) -> str:
    """Hydra's message without its search path, advice on `+` and other detail."""
    if extra := _PLUGIN_EXTRAS.get(getattr(error, "missing_cfg_file", "")):
        return f'this sweep needs an extra. In the checkout, run: pip install ".[{extra}]"'
    lines = str(error).partition("Config search path")[0].splitlines()
    noise = ("To append", "object_type", "reference_type", "full_key", "See https", "Key '")
    words = " ".join(line for line in lines if not line.strip().startswith(noise)).split()
    return f"{' '.join(words or lines[:1])}\n--help lists the keys and their options."


def main(arguments: Sequence[str] | None = None) -> None:
    command, *overrides = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        print(_usage())
        return
    if command not in COMMANDS:
        _fail(f"there is no command {command!r}. Use one of: {', '.join(COMMANDS)}.")
    # argparse takes key=value arguments only in one unbroken run, so `-m` among them goes first.
    sys.argv[1:] = sorted(quote_text(overrides), key=lambda word: word not in SWEEP_FLAGS)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Otherwise Hydra prints errors itself, with tracebacks.
    try:
        hydra.main(str(config_folder()), command, version_base="1.3")(_run_job)()
    except (HydraException, OmegaConfBaseException) as error:
        _fail(_gist(error))
    except (UserError, OSError) as error:
        _fail(error)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
