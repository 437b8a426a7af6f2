"""From the configuration to the objects that `train`, `evaluate` and `embed` take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from rgbd_face.cli.building import build, builder, naming_settings
from rgbd_face.cli.sweeps import check_sweeper, method_name, sweep_group
from rgbd_face.errors import UserError
from rgbd_face.parts import remember
from rgbd_face.recognition.losses import build_loss

# The published sets that the simulator has a design for.
_DESIGNS = {
    f"rgbd_face.datasets.published.{n.title()}": n for n in ("kasparov", "iiitd", "eurecom")
}


def build_data(config: DictConfig, key: str, *, may_simulate: bool, **simulation: Any) -> Any:
    """The data set under `key`. Only one with no path at all is ever simulated."""
    data = config[key]
    if "design" in data:
        return build(config, "simulation", **data, **simulation)
    if data.get("path", "") is not None:
        return build(config, key)
    if not may_simulate or data._target_ not in _DESIGNS:
        raise UserError(f"{key}.path is not set. Add {key}.path=PATH to the command.")
    design, sensor = _DESIGNS[data._target_], data.get("sensor")
    return build(config, "simulation", design=design, sensor=sensor, **simulation)


def build_from(config: DictConfig, key: str, *groups: str) -> Any:
    """Build `key` from the top-level groups that it is made of."""
    return build(config, key, **{name: build(config, name) for name in groups})


def build_model(config: DictConfig) -> dict[str, Any]:
    """`model` and `cropper`; or else `bundle` and `trusted`."""
    if config.get("bundle"):
        return {"bundle": config.bundle, "trusted": config.trusted}
    # So that the seed fixes a user's backbone too. A bad one is refused later, by name.
    torch.manual_seed(hash(seed) if isinstance(seed := config.get("seed", 0), int) else 0)
    parts = {}
    if "backbone" in config:
        parts["backbone"], recipe = build(config, "backbone"), builder(config, "backbone")
        if not recipe.func.__module__.startswith("rgbd_face."):
            remember(parts["backbone"], recipe.keywords, recipe.func)
    if "loss" in config:
        parts["loss"] = builder(config, "loss")
        with naming_settings("loss"):
            build_loss(parts["loss"], num_classes=2, embedding_size=2)
    descriptor = build(config, "descriptor", **parts)
    model = build(config, "model", descriptor=descriptor, classifier=build(config, "classifier"))
    return {"model": model, "cropper": build_from(config, "crop", "depth")}


def run_experiment(
    command: Callable[..., dict[str, Any]], config: DictConfig, out: Path, **given: Any
) -> float | None:
    """Returns what a sweeper may optimise: a validation figure, never a test one."""
    job = HydraConfig.get()
    check_sweeper(config, job)
    settings: Any = OmegaConf.to_container(config, resolve=True)
    logger = build(config, "wandb", settings=settings, folder=out, group=sweep_group(config, job))
    metrics = None
    try:
        metrics = command(
            data=build_data(config, "data", may_simulate=config.get("simulate_without_path")),
            **build_model(config),
            augmenter=build(config, "augment"),
            protocol=build(config, "protocol"),
            part=build(config, "part"),
            device=config.device,
            method=config.method or (None if config.get("bundle") else method_name(job)),
            out=out,
            config=OmegaConf.to_yaml(settings),
            logger=logger,
            **{
                key: settings[key]
                for key in ("breakdown", "seed", "fold", "overwrite", "objective")
            },
            **given,
        )
    finally:
        logger.close(metrics)
    return float(metrics[config.objective]) if metrics["part"] == "validation" else None
