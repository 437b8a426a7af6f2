"""A Lightning Trainer for one job, on the device that the user chose."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment


@contextmanager
def quiet_trainer(
    device: torch.device, processes: int = 1, plugins: Sequence[Any] = (), **options: Any
) -> Iterator[Trainer]:
    """Within it, Lightning keeps its advice to itself: none applies to data already in memory."""
    alone = processes == 1
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(many workers|GPU available but not used|LeafSpec)")
        yield Trainer(
            accelerator=device.type,
            devices=[device.index or 0] if alone and device.type == "cuda" else processes,
            # Plain "ddp" starts the whole command again in each process, and with it a sweep.
            strategy="auto" if alone else "ddp_spawn",
            # A sweep's jobs under Slurm are separate runs, not ranks of one.
            plugins=[LightningEnvironment(), *plugins],
            **options,
        )
