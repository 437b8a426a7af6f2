"""Running one phase under a Lightning Trainer of its own."""

import logging
import math
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.callbacks.progress.tqdm_progress import Tqdm
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from rgbd_face.errors import UserError
from rgbd_face.recognition.phase import Epoch, Phase
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.training.checkpoints import PhaseRecorder

log = logging.getLogger(__name__)


class _Rows(TensorDataset):
    def __getitems__(self, rows: list[int]) -> list[Tensor]:
        """A whole batch in one indexing op, and not an object per row."""
        index = torch.tensor(rows, device=self.tensors[0].device)
        return [tensor.index_select(0, index) for tensor in self.tensors]


class _PhaseBar(TQDMProgressBar):
    def __init__(self, name: str) -> None:
        super().__init__(refresh_rate=50)
        self.name = name

    def on_train_epoch_start(self, trainer: Trainer, *_: Any) -> None:
        super().on_train_epoch_start(trainer)
        epoch = f"{trainer.current_epoch + 1}/{trainer.max_epochs}"
        self.train_progress_bar.set_description(f"{self.name} {epoch}")

    def init_validation_tqdm(self) -> Tqdm:
        return Tqdm(disable=True)


def _loader(tensors: Sequence[Tensor], batch_size: int, seed: int | None) -> DataLoader:
    rows = _Rows(*tensors)
    # This sampler's order depends on the seed and the epoch alone, so a resumed run sees the same.
    order: Any = DistributedSampler(rows, 1, 0, shuffle=seed is not None, seed=seed or 0)
    return DataLoader(rows, batch_size, sampler=order, collate_fn=list, generator=torch.Generator())


def run_phase(
    model: Recognizer,
    name: str,
    settings: Phase,
    training: Sequence[Tensor],
    validation: Sequence[Tensor],
    *,
    checkpoint: Path,
    seed: int,
    on_epoch: Callable[[Epoch], None],
) -> list[Epoch]:
    """Train `model` in place on parallel tensors, resuming if it was cut short, and save it."""
    unfinished, device = checkpoint.with_suffix(".unfinished.ckpt"), model.device
    recorder = PhaseRecorder(unfinished, on_epoch)
    if unfinished.exists():
        log.info(f"Resuming {name} from {unfinished}.")
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    model.enter_phase(name, settings, seed)
    with warnings.catch_warnings():
        # The data is already on the device, which is the user's choice, so no advice applies.
        warnings.filterwarnings("ignore", ".*(many workers|GPU available but not used|LeafSpec)")
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index or 0] if device.type == "cuda" else 1,
            # A sweep's jobs under Slurm are separate runs, not ranks of one.
            plugins=[LightningEnvironment()],
            max_epochs=settings.epochs,
            callbacks=[recorder, _PhaseBar(name)],
            logger=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            default_root_dir=checkpoint.parent,
        )
        trainer.fit(
            model.train(),
            _loader(training, settings.batch_size, seed),
            _loader(validation, 1024, None),
            ckpt_path=unfinished if unfinished.exists() else None,
            weights_only=True,
        )
    model.to(device).eval().zero_grad()  # Lightning leaves it on the CPU.
    if not math.isfinite(model.history[-1]["train_loss"]):
        raise UserError(f"The {name} phase diverged. Lower {name}.learning_rate.")
    recorder.save(trainer, checkpoint, weights_only=True)
    unfinished.unlink(missing_ok=True)
    return model.history
