"""Reading a phase's checkpoint, and writing one as it trains."""

import io
import pickletools
import re
import time
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import torch
from pydantic import BaseModel, ConfigDict
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import Tensor

from rgbd_face.bundle.migration import upgrade_description
from rgbd_face.errors import UserError, gist
from rgbd_face.files.atomic import replacing
from rgbd_face.files.cache import fingerprint
from rgbd_face.parts import describe, restore
from rgbd_face.recognition.phase import Epoch
from rgbd_face.recognition.recognizer import Recognizer

SECONDS_BETWEEN_SAVES = 15.0
# `weights_only` allows more than these, such as a bytearray of any size.
_TENSOR_PARTS = re.compile(
    r"collections OrderedDict|torch\._utils _rebuild_tensor_v2|torch \w+Storage"
)


class _Checkpoint(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    state_dict: dict[str, Tensor]
    history: list[Epoch]
    descriptor: dict[str, Any]
    subjects: list[str] | None


def _read(path: Path) -> _Checkpoint:
    """A stranger's file runs no code, and takes no more memory than its size."""
    size = path.stat().st_size
    with ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > size:
            raise ValueError("it is compressed")
        for entry in archive.infolist():
            steps = (
                pickletools.genops(archive.read(entry))
                if entry.filename.lower().endswith(".pkl")
                else []
            )
            for step, name, _ in steps:
                if step.name == "GLOBAL" and not _TENSOR_PARTS.fullmatch(str(name)):
                    raise ValueError(f"it asks for {name}")
    checkpoint = _Checkpoint.model_validate(torch.load(path, "cpu", weights_only=True))
    distinct = {(t.data_ptr(), t.nbytes) for t in checkpoint.state_dict.values()}  # Some are tied.
    if sum(length for _, length in distinct) > size:
        raise ValueError("its tensors are larger than the file")
    return checkpoint


def load_weights(model: Recognizer, phase: str, path: Path) -> list[Epoch]:
    """Give `model` what a checkpoint holds for `phase`. Returns the checkpoint's loss curves."""
    try:
        checkpoint = _read(path)
    except Exception as error:  # An unpickler raises many types on a damaged file.
        raise UserError(
            f"{path} is not a checkpoint ({gist(error)}). Name a .ckpt that train wrote."
        ) from None
    state = {k: v for k, v in checkpoint.state_dict.items() if not k.startswith("head.")}
    try:
        if model.phases[phase] is model.classifier:
            if checkpoint.subjects != model.subjects:
                raise ValueError("it was not trained to classify these people")
            if fingerprint(upgrade_description(checkpoint.descriptor)) != fingerprint(
                describe(model.descriptor)
            ):
                raise ValueError("its descriptor has other settings")
            restore(model, state)
        else:
            own = {k.partition(".")[2]: v for k, v in state.items() if k.startswith("descriptor.")}
            model.descriptor.load_state_dict(own)
    except (ValueError, RuntimeError, LookupError, TypeError) as error:
        reason = str(error).splitlines()[-1].strip()[:200]
        raise UserError(f"{phase}.checkpoint={path} does not fit this model: {reason}") from None
    return checkpoint.history


class WholeOrNothing(TorchCheckpointIO):
    """A kill while saving leaves the last checkpoint as it was."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        content = io.BytesIO()  # Writing to a file, torch would not say that the disk is full.
        torch.save(checkpoint, content)
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(content.getbuffer())


class PhaseRecorder(Checkpoint):
    """Saves a phase's last weights to `finished`, and until then a state to resume from."""

    def __init__(self, finished: Path) -> None:
        self.finished, self.unfinished = finished, finished.with_suffix(".unfinished.ckpt")
        self.saved_at = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        is_last = trainer.should_stop or trainer.global_step == trainer.max_steps
        is_last |= trainer.current_epoch + 1 == trainer.max_epochs
        is_due = time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES
        # Processes must agree, and their clocks do not.
        if trainer.strategy.broadcast(is_due and not is_last):
            trainer.save_checkpoint(self.unfinished, weights_only=False)
            self.saved_at = time.monotonic()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.received_sigterm:
            trainer.save_checkpoint(self.finished, weights_only=True)
