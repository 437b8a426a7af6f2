"""`rgbd-face train`."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from rgbd_face.cli.building import build
from rgbd_face.cli.experiments import build_data, build_from, run_experiment
from rgbd_face.cli.sweeps import published_figure
from rgbd_face.training.commands import train


def run(config: DictConfig, out: Path) -> float | None:
    # As a dictionary of its keys, in which callbacks and the like are built.
    trainer = OmegaConf.merge({"trainer": {"_target_": "builtins.dict"}}, config)
    return run_experiment(
        train,
        config,
        out,
        # The portraits are the people under test, so pretraining must not see them.
        pretraining=build_data(config, "pretraining", may_simulate=True, photos=None),
        schedule=build_from(config, "schedule", "pretrain", "finetune", "classify", "learn"),
        trainer=build(trainer, "trainer"),  # type: ignore[arg-type]
        beside=build(config, "beside") if config.get("beside") else None,
        published=published_figure(config, HydraConfig.get()),
        shuffle_labels=config.shuffle_labels,
        processes=config.processes,
    )
