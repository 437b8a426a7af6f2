"""Running one phase under a Lightning Trainer of its own."""

import copy
import inspect
import logging
import math
import signal
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.callbacks.progress import ProgressBar
from pytorch_lightning.callbacks.progress.tqdm_progress import Tqdm
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from rgbd_face.devices import has_bfloat16
from rgbd_face.errors import UserError, gist
from rgbd_face.training.checkpoints import PhaseRecorder, WholeOrNothing
from rgbd_face.training.datamodule import PhaseData
from rgbd_face.training.learner import Learner

log = logging.getLogger(__name__)

_SPAWNING = "processes=N spawns DDP's processes; plain ddp would start a sweep again in each"
# Trainer's arguments that are not the user's to set, and what to use instead.
_OURS = {
    "accelerator": "device= chooses it",
    "strategy": _SPAWNING,
    "num_nodes": _SPAWNING,
    "plugins": "they keep checkpoints whole",
    "default_root_dir": "out= chooses it",
    "enable_checkpointing": "a run resumes from its checkpoints",
    "use_distributed_sampler": "the processes already share each batch",
    "barebones": "a run resumes from its checkpoints",
}
_ADVICE = ".*(many workers|GPU available but not|LeafSpec|logging interval|length of `DataLoader|"
_ADVICE += "no logger configured|sync_dist=True|in eval mode at the start|exists and is not empty)"


class _PhaseBar(TQDMProgressBar):
    def __init__(self, name: str) -> None:
        super().__init__(refresh_rate=20)
        self.name = name

    def on_train_epoch_start(self, trainer: Trainer, *_: Any) -> None:
        super().on_train_epoch_start(trainer)
        epoch = f"{trainer.current_epoch + 1}/{trainer.max_epochs}"
        self.train_progress_bar.set_description(f"{self.name} {epoch}")

    def init_validation_tqdm(self) -> Tqdm:
        return Tqdm(disable=True)


def trainer_options(
    asked: Mapping[str, Any] | None, device: torch.device, processes: int
) -> dict[str, Any]:
    """The user's arguments for Lightning's Trainer, checked before any work, with the devices."""
    options = {name: value for name, value in (asked or {}).items() if value is not None}
    if options.get("accelerator") in ("auto", device.type, {"cuda": "gpu"}.get(device.type, "")):
        del options["accelerator"]
    for name in options:
        if name in _OURS:
            raise UserError(f"trainer.{name} cannot be set: {_OURS[name]}.")
        if name not in inspect.signature(Trainer).parameters:
            raise UserError(f"trainer.{name} is not an argument of Lightning's Trainer.")
    callbacks = options.get("callbacks", [])
    callbacks = callbacks.values() if isinstance(callbacks, Mapping) else callbacks
    alone = [device.index or 0] if device.type == "cuda" else 1
    if options.setdefault("devices", alone if processes == 1 else processes) != processes > 1:
        raise UserError("processes and trainer.devices both say how many. Give one of them.")
    options |= {"accelerator": device.type, "callbacks": [c for c in callbacks if c is not None]}
    try:
        count = _trainer(options, "", Path("trial.ckpt")).num_devices
    except (MisconfigurationException, ValueError, TypeError) as error:
        key = "processes, or a key under trainer," if processes > 1 else "A key under trainer"
        raise UserError(f"{key} is refused by Lightning: {gist(error)}") from None
    # The search for unused parameters lets a backbone keep layers that it never calls.
    return options | ({"strategy": "ddp_spawn_find_unused_parameters_true"} if count > 1 else {})


def _trainer(options: Mapping[str, Any], label: str, checkpoint: Path) -> Trainer:
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    # Early stopping and its like must start each phase afresh.
    callbacks = [*copy.deepcopy(options["callbacks"]), PhaseRecorder(checkpoint)]
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if options.get("enable_progress_bar", True) and not has_bar:
        callbacks.append(_PhaseBar(label))
    quiet = {"logger": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _ADVICE)
        return Trainer(
            **{**quiet, **options, "callbacks": callbacks},
            # A sweep's jobs under Slurm are separate runs, not ranks of one.
            plugins=[LightningEnvironment(), WholeOrNothing()],
            use_distributed_sampler=False,
            default_root_dir=checkpoint.parent,
        )


def run_phase(
    learner: Learner, data: PhaseData, options: Mapping[str, Any], checkpoint: Path, name: str
) -> None:
    """Train, resuming if the phase was cut short, and save the weights to `checkpoint`.

    Args:
        options: from `trainer_options`.
        name: the phase's, for messages.
    """
    usual: dict[str, Any] = {
        "max_epochs": learner.phase.epochs,
        "max_steps": learner.phase.steps or -1,
    }
    if options.get("max_steps", -1) > 0:
        usual["max_epochs"] = options["max_steps"]
    if learner.task.mixed_precision and has_bfloat16(options["accelerator"]):
        usual["precision"] = "bf16-mixed"
    trainer = _trainer({**usual, **options}, learner.label, checkpoint)
    unfinished = PhaseRecorder(checkpoint).unfinished
    if unfinished.exists():
        log.info(f"Resuming {learner.label} from {unfinished}.")
    if trainer.num_devices > 1:
        learner.cpu()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _ADVICE)
            resume = unfinished if unfinished.exists() else None
            trainer.fit(learner.train(), datamodule=data, ckpt_path=resume, weights_only=True)
    except SIGTERMException:  # Lightning's own status for it is 0.
        raise SystemExit(128 + signal.SIGTERM) from None
    except MisconfigurationException as error:
        raise UserError(f"A key under trainer is refused by Lightning: {gist(error)}") from None
    finally:
        learner.float().eval().zero_grad()
    unfinished.unlink(missing_ok=True)
    history = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)["history"]
    if history and not math.isfinite(history[-1]["train_loss"]):
        checkpoint.unlink()
        raise UserError(f"The {learner.label} phase diverged. Lower {name}.learning_rate.")
