"""Saying in a line or two what is wrong with a configuration, and how to mend it."""

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

import yaml
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rgbd_face.cli.commands import config_folder, declared_keys
from rgbd_face.errors import UserError
from rgbd_face.extras import missing_extra

# Groups that are added with `+`, and whose files set other keys.
_OVERLAYS = ("experiment", "sweep")
_PLUGIN_EXTRAS = {
    "hydra/launcher/joblib": "joblib",
    "hydra/launcher/submitit_local": "slurm",
    "hydra/launcher/submitit_slurm": "slurm",
    "hydra/sweeper/optuna": "optuna",
}


def fail(message: object) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(1)


def check_shape(config: DictConfig, command: str) -> None:
    """Refuse what Hydra composes without complaint, and no command can read."""
    for group in _OVERLAYS:
        if group in config:  # Without its header, an overlay's keys are filed under the group.
            raise UserError(f"The {group}'s file must start with the line `# @package _global_`.")
    for key, usual in declared_keys(command).items():
        if (
            usual
            and isinstance(usual, dict)
            and key in config
            and not OmegaConf.is_dict(config[key])
        ):
            inner = next(name for name in usual if name != "_target_")
            raise UserError(f"{key} takes no value. Set the keys under it, such as {key}.{inner}=.")


@contextmanager
def explaining_hydra(command: str) -> Iterator[None]:
    """Turn what Hydra refuses of `command` into a `UserError`."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_globals["__name__"].startswith("optuna") and "No trials" in str(error):
            raise UserError("Every trial failed. The lines above say why.") from None
        by_hydra = frame.f_globals["__name__"].startswith(("hydra", "omegaconf", "yaml"))
        if not (by_hydra or isinstance(error, HydraException)):
            raise
        if extra := _PLUGIN_EXTRAS.get(getattr(error, "missing_cfg_file", "")):
            raise missing_extra(extra, "This sweep") from None
        gist = _gist(str(error), config_folder(), command)
        raise UserError(f"{gist}\n--help lists the keys and their options.") from None


def _gist(message: str, folder: Path, command: str) -> str:
    """Our own words, or else Hydra's without its search path, advice on `+` and other detail."""
    if unknown := re.match(r"Could not override '(.+?)'", message):
        return _unknown_key(unknown[1], folder, command)
    if several := re.match(r"Ambiguous value for argument '(.+)'", message):
        return f"{several[1]} has several values. Add --multirun, or write a list as [a,b]."
    if "INTERVAL_SWEEP" in message:
        return "interval(...) is for a search. Add +sweep=optuna, or list the values as a,b."
    if re.search("Multiple values for|appears more than once", message):
        return f"{message}. On the command line, choose a group's option with no plus."
    lines = message.partition("Config search path")[0].splitlines()
    noise = ("To append", "object_type", "reference_type", "full_key", "See https", "Key '")
    words = " ".join(line for line in lines if not line.strip().startswith(noise)).split()
    return " ".join(words or lines[:1])


def _unknown_key(key: str, folder: Path, command: str) -> str:
    if key in _OVERLAYS:
        return f"{key}= needs a plus, as in +{key}=NAME."
    with initialize_config_dir(str(folder), version_base="1.3"):
        usual = list(_keys(OmegaConf.to_container(compose(command))))
    group, _, name = key.partition(".")
    if group in usual and name:
        files = sorted(folder.glob(f"{group}/*.yaml"))
        owners = [file.stem for file in files if name in yaml.safe_load(file.read_bytes())]
        if owners:
            return f"{key} goes only with {group}={' or '.join(owners)}."
    if key in usual or (group not in usual and (folder / group).is_dir()):
        return f"{key} does not go with {command}, or not with the options that are chosen."
    near = [known for known in usual if known.endswith(f".{key}")]
    near = near or get_close_matches(key, usual, n=1)
    return f"{command} has no key {key}." + (f" Did you mean {' or '.join(near)}?" if near else "")


def _keys(settings: Any, prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        yield f"{prefix}{name}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{name}.")
