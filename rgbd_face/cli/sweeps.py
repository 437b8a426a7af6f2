"""What a job takes from the sweep that it is part of."""

from pathlib import Path
from typing import Any

import torch
import yaml
from hydra.conf import HydraConf
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rgbd_face.cli.overrides import TEXT_KEYS
from rgbd_face.errors import UserError
from rgbd_face.files.cache import fingerprint

# Keys that change how faces are recognised, as against which faces, or where results go.
_METHOD_KEYS = {
    *("descriptor", "classifier", "embedder", "crop", "depth", "augment", "schedule"),
    *("pretrain", "finetune", "classify", "shuffle_labels"),
    *("backbone", "loss", "learn", "trainer"),
}


def check_sweeper(config: DictConfig, job: HydraConf) -> None:
    optimises = job.mode == RunMode.MULTIRUN and not job.sweeper._target_.endswith(".BasicSweeper")
    if optimises and config.part.name != "validation":
        raise UserError("A sweep may not optimise on test probes. Add part.name=validation.")


def sweep_group(config: DictConfig, job: HydraConf) -> str | None:
    """The same for all of a sweep's jobs. It is a hash, since the folder's name is private."""
    if config.wandb.group or job.mode != RunMode.MULTIRUN:
        return config.wandb.group
    return f"sweep-{fingerprint(job.runtime.cwd, job.sweep.dir)[:8]}"


def job_device(config: DictConfig, job: HydraConf) -> str:
    """`device=in_turn` deals the GPUs out by job number, which the joblib launcher does not."""
    if config.device != "in_turn":
        return str(config.device)
    gpus = torch.cuda.device_count()
    return f"cuda:{job.job.num % gpus}" if gpus and job.mode == RunMode.MULTIRUN else "auto"


def job_folder(job: HydraConf) -> Path:
    """A sweep over `shard` alone is one run, whose jobs write one set of tables."""
    if job.mode == RunMode.MULTIRUN and (record := Path(job.sweep.dir, "multirun.yaml")).is_file():
        typed = yaml.safe_load(record.read_bytes())["hydra"]["overrides"]["task"]
        swept = [
            word
            for word in OverridesParser.create().parse_overrides(typed)
            if word.is_sweep_override()
        ]
        if [word.key_or_group for word in swept] == ["shard"]:
            return record.parent
    return Path(job.runtime.output_dir)


def method_name(job: HydraConf) -> str:
    """The model, then what else about the method was chosen, as in `rise classifier=nearest`."""
    choices = job.runtime.choices
    words = [
        choices["model"],
        *([f"depth={choices['depth']}"] if choices["depth"] != "none" else []),
    ]
    for override in job.overrides.task:
        keys = override.lstrip("+").partition("=")[0].split(".")
        if keys[0] in _METHOD_KEYS:
            words.append(".".join(keys) if keys[-1] in TEXT_KEYS else override.lstrip("+"))
    return " ".join(dict.fromkeys(word for word in words if word != "depth=none"))


def published_figure(config: DictConfig, job: HydraConf) -> dict[str, Any] | None:
    """This job's entry in `published.percent`, keyed by data, sensor, protocol or model."""
    if not config.get("published"):
        return None
    if not OmegaConf.is_dict(config.published):
        raise UserError("published takes source, metric and percent, as in rise_table1.yaml.")
    options = [job.runtime.choices[group] for group in ("data", "model", "protocol")]
    options.append(config.data.get("sensor"))
    percent = config.published.percent
    while isinstance(percent, DictConfig):
        percent = next((percent[key] for key in percent if key in options), None)
    return percent and {**config.published, "percent": percent}
