"""A command is a conf/NAME.yaml, and a module here of that name with `run(config, out)`."""

import gc
import importlib
import re
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml


def config_folder() -> Path:
    """`conf` is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


COMMANDS = sorted(file.stem for file in config_folder().glob("*.yaml"))


def summary(command: str) -> str:
    """The first sentence of a command's help."""
    header = declared_keys(command)["hydra"]["help"]["header"]
    return " ".join(re.split(r"[.:]\s", header)[0].split())


@cache
def declared_keys(name: str) -> dict[str, Any]:
    """The settings in a command's file and in the common ones that it includes. A group is None.

    This is far quicker than composing them.
    """
    own = yaml.safe_load((config_folder() / f"{name}.yaml").read_bytes())
    keys: dict[str, Any] = {}
    for entry in own.pop("defaults", []):
        if isinstance(entry, dict):
            keys.setdefault(re.split("[@/ ]", next(iter(entry)))[-1])
        elif entry != "_self_":
            keys = _merged(keys, declared_keys(included_name(name, entry)))
    return _merged(keys, own)


def included_name(name: str, entry: str) -> str:
    """The file, under a config folder, that an entry in the defaults list of `name` stands for."""
    return Path(name).parent.joinpath(entry).as_posix().lstrip("/")


def _merged(first: Any, second: Any) -> Any:
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return first if second is None else second
    return first | {key: _merged(first.get(key), value) for key, value in second.items()}


@cache
def import_command(command: str) -> ModuleType:
    """Imports make a million objects that never die. Sweeping them would cost two seconds."""
    gc.disable()
    try:
        return importlib.import_module(f"rgbd_face.cli.{command}")
    finally:
        gc.freeze()
        gc.enable()
