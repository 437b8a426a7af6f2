"""Refusing a key that the user set and that nothing would read, before any work starts."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any

import yaml
from hydra import compose
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rgbd_face.cli.commands import config_folder, declared_keys, included_name
from rgbd_face.cli.errors import check_shape
from rgbd_face.cli.idle_keys import Job
from rgbd_face.errors import UserError

# What a model's files add, to be built and handed to it.
_MODEL_PARTS = ("descriptor", "classifier", "backbone", "loss")
# Every key under these is handed on, and refused there if it is unknown.
_HANDED_ON = ("hydra", "trainer", "published", "data", "pretraining")
_REFERENCE = re.compile(r"\$\{(?:oc\.select:)?\s*([\w.]+)\s*[},\[]")


class UnreadKey(UserError):
    """As against whatever else is wrong with a job, which it reports when it runs."""


def refuse_unread_keys(command: str, config: DictConfig, config_name: str) -> None:
    """`config` is the whole of a run's or a sweep's, with its `hydra` node.

    One job of a sweep that reads a key is enough.
    """
    is_sweep = config.hydra.mode == RunMode.MULTIRUN
    reasons: dict[str, str] = {}
    read: set[str] = set()
    for settings in _jobs(config, config_name) if is_sweep else [config]:
        check_shape(settings, command)
        job, keys = Job(command, settings), _set_keys(command, settings, config_name)
        # Unknown keys come first, since no model need be built to refuse them.
        for key in sorted(keys, key=lambda key: not _why_undeclared(job, key)):
            if key in read or not (reason := _why_unread(job, key)):
                read.add(key)
            elif reasons.setdefault(key, reason) and not is_sweep:
                break
        if read >= reasons.keys():
            return
    key = next(key for key in reasons if key not in read)
    raise UnreadKey(f"Nothing reads {key}: {reasons[key]}. Remove it; --help lists the keys.")


def _jobs(config: DictConfig, config_name: str) -> Iterator[DictConfig]:
    """A sweep's jobs, less those that differ from another in a number alone."""
    swept = (config.hydra.sweeper.get("params") or {}).items()
    words = [*(f"{key}={values}" for key, values in swept), *config.hydra.overrides.task]
    options = {}
    for override in OverridesParser.create().parse_overrides(words):
        key = override.get_key_element()
        if override.is_interval_sweep():
            options[key] = [f"{key}={override.value().start}"]  # type: ignore[union-attr]
        elif override.is_sweep_override():
            values = list(override.sweep_string_iterator())
            are_numbers = all(re.fullmatch(r"[-+.\de]+", value) for value in values)
            options[key] = [f"{key}={value}" for value in values[: 1 if are_numbers else None]]
        else:
            options[key] = [str(override.input_line)]
    for overrides in product(*options.values()):
        yield compose(config_name, list(overrides), return_hydra_config=True)


def _set_keys(command: str, config: DictConfig, config_name: str) -> list[str]:
    """The keys of the command line and of the user's own files, where they are in `config`."""
    typed = (word.partition("=")[0] for word in config.hydra.overrides.task if word[0] != "~")
    keys = [key.lstrip("+").rpartition("@")[2].replace("/", ".") for key in typed]
    usual = dict(_leaves(declared_keys(command)))
    for settings in _own_files(config, config_name):
        # A run's saved config.yaml lists every key, and sets only those that it changes.
        keys += [key for key, value in _leaves(settings) if usual.get(key, ...) != value]
    return [key for key in dict.fromkeys(keys) if key.partition(".")[0] in config]


def _own_files(config: DictConfig, config_name: str) -> Iterator[dict[str, Any]]:
    """The settings of each of the user's files that sets top-level keys."""
    sources = (Path(s.path) for s in config.hydra.runtime.config_sources if s.schema == "file")
    folders = [folder for folder in sources if folder.resolve() != config_folder().resolve()]
    choices = config.hydra.runtime.choices.items()
    names = [config_name, *(f"{group.partition('@')[0]}/{option}" for group, option in choices)]
    for name in names if folders else []:
        for file in (folder / f"{name.removesuffix('.yaml')}.yaml" for folder in folders):
            text = file.read_text(encoding="utf-8-sig") if file.is_file() else ""
            if text and (name == config_name or re.search(r"^#\s*@package\s+_global_", text, re.M)):
                settings = yaml.safe_load(text) or {}
                included = [e for e in settings.pop("defaults", []) if isinstance(e, str)]
                names += {included_name(name, entry) for entry in included} - set(names)
                yield settings


def _leaves(settings: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if value and isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _is_under(key: str, other: str) -> bool:
    return f"{key}.".startswith(f"{other}.")


def _why_unread(job: Job, key: str, through: tuple[str, ...] = ()) -> str:
    """Empty if the command reads it, or reads a key that interpolates it."""
    reason = _why_undeclared(job, key) or _why_idle(job, key)
    for reader, value in _leaves(OmegaConf.to_container(job.config)) if reason else ():
        for named in _REFERENCE.findall(str(value)):
            if up := len(named) - len(named.lstrip(".")):
                named = ".".join([*reader.split(".")[:-up], named[up:]])
            is_named = _is_under(key, named) or _is_under(named, key)
            if is_named and reader not in through and not _why_unread(job, reader, (*through, key)):
                return ""
    return reason


def _why_idle(job: Job, key: str) -> str:
    for keys, is_idle, reason in job.rules():
        if any(_is_under(key, other) for other in keys) and is_idle():
            return reason
    return ""


def _why_undeclared(job: Job, key: str) -> str:
    top, *inner = key.split(".")
    if top in _HANDED_ON and top in job.declared:
        return ""
    if top in _MODEL_PARTS and "model" in job.declared:
        return ""
    usual: Any = job.declared
    node: Any = OmegaConf.to_container(job.config)
    for name in (top, *inner):
        if not isinstance(usual, dict) or (isinstance(node, dict) and "_target_" in node):
            return ""  # Whatever takes the whole value is the judge.
        if name not in usual:
            known = [known for known, _ in _leaves(job.declared) if not known.startswith("hydra.")]
            near = [k for k in known if k.endswith(f".{key}")] or get_close_matches(key, known, 1)
            hint = f" (did you mean {' or '.join(near)}?)" if near else ""
            return f"{job.command} has no such key with these options{hint}"
        usual, node = usual[name], node.get(name) if isinstance(node, dict) else None
    return ""
