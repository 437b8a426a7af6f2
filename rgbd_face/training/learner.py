"""The LightningModule that runs every task."""

import math
from collections import Counter
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor

from rgbd_face.parts import describe
from rgbd_face.recognition.phase import Epoch, Phase
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.recognition.task import Task

_WARM_UP_SHARE = 0.1


class Learner(LightningModule):
    """Trains the very parts of `model`, by one of their tasks.

    Callbacks see `train_loss`, `val_loss` and the task's other figures. Loggers get them after
    `label/`, so that each phase has curves of its own.
    """

    def __init__(self, model: Recognizer, task: Task, phase: Phase, label: str, seed: int) -> None:
        super().__init__()
        self.descriptor, self.classifier, self.head = model.descriptor, model.classifier, task.head
        self.subjects, self.task = model.subjects, task
        self.phase, self.label, self.seed = phase, label, seed
        self.history: list[Epoch] = []
        self._sums: dict[str, Tensor] = {}
        self._faces: Counter[str] = Counter()

    def on_train_epoch_start(self) -> None:
        # Every draw then depends on the seed and the epoch alone, so a resumed run draws the same.
        torch.manual_seed(hash((self.seed, self.current_epoch, self.global_rank)))
        self._sums, self._faces = {}, Counter()

    def training_step(self, batch: tuple[Any, Tensor], batch_index: int) -> Tensor:
        return self._step(*batch, "train")

    def validation_step(self, batch: tuple[Any, Tensor], batch_index: int) -> None:
        self._step(*batch, "val")

    def _step(self, inputs: Any, subjects: Tensor, stage: str) -> Tensor:
        figures = self.task.loss(inputs, subjects)
        # Logging at every step would take longer than a small network's step. Keeping each step's
        # tensor would pin the heap between the large ones, and memory would grow all epoch.
        for name, value in figures.items():
            key = f"{stage}_{name}"
            self._sums[key] = self._sums.get(key, 0) + value.detach().float() * len(subjects)
            self._faces[key] += len(subjects)
        return figures["loss"]

    def on_train_epoch_end(self) -> None:
        reduce = self.trainer.strategy.reduce
        means = {key: float(reduce(total / self._faces[key])) for key, total in self._sums.items()}
        self.history.append({"epoch": self.current_epoch + 1, **means})
        self.log_dict(means, prog_bar=True, logger=False)
        self.log_dict({f"{self.label}/{name}": float(v) for name, v in self.history[-1].items()})
        if not math.isfinite(means["train_loss"]):
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.history
        checkpoint["descriptor"] = describe(self.descriptor)
        checkpoint["subjects"] = self.subjects

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        groups: list[dict[str, Any]] = []
        for parameters, share in self.task.parameter_groups():
            learning = [p for p in parameters if p.requires_grad]
            for is_weight, decay in ((True, self.phase.weight_decay), (False, 0.0)):
                if chosen := [p for p in learning if (p.ndim > 1) == is_weight]:
                    rate = self.phase.learning_rate * share
                    groups.append({"params": chosen, "lr": rate, "weight_decay": decay})
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        optimizer = torch.optim.AdamW(groups, fused=not self.trainer.gradient_clip_val)
        steps = self.trainer.estimated_stepping_batches

        def share_at(step: int) -> float:
            warm_up = min(1, (step + 1) / (_WARM_UP_SHARE * steps))
            return warm_up * (1 + math.cos(math.pi * step / steps)) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share_at)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
