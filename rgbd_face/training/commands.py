"""The `train` and `evaluate` commands."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeInt, PositiveInt, SkipValidation

from rgbd_face.bundle import BundleLike
from rgbd_face.datasets.face_set import FaceSet
from rgbd_face.datasets.protocols import SplitRule
from rgbd_face.datasets.validation import Part
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import checked
from rgbd_face.recognition.embedder import EmbedderLike
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.training.experiment import Experiment
from rgbd_face.training.pretrained import ready_model
from rgbd_face.training.schedule import Schedule

Seed = Annotated[int, Field(ge=0, lt=2**32)]


@checked
def train(
    *,
    data: SkipValidation[FaceSet],
    model: Recognizer,
    out: Path,
    protocol: SplitRule | None = None,
    beside: SplitRule | None = None,
    part: Part | None = None,
    fold: NonNegativeInt | None = None,
    cropper: Cropper | None = None,
    augmenter: Augmenter | None = None,
    schedule: Schedule | None = None,
    pretraining: SkipValidation[FaceSet | None] = None,
    trainer: Mapping[str, Any] | None = None,
    breakdown: Sequence[str] = (),
    shuffle_labels: bool = False,
    seed: Seed = 0,
    device: str | torch.device = "auto",
    processes: PositiveInt = 1,
    overwrite: bool = False,
    method: str | None = None,
    published: dict[str, Any] | None = None,
    objective: str = "rank1",
    config: str | None = None,
    logger: Any = None,
) -> dict[str, Any]:
    """Fit a copy of `model`, score the probes, write the results to `out` and return the metrics.

    Args:
        protocol: the split that gives the headline figures and the bundle.
        beside: a second split, fitted afresh and reported next to the first.
        part: the test probes, or the validation probes on which settings may be chosen.
        fold: seeds the split; by default `seed`, which seeds everything else.
        pretraining: faces for the pretrain phase; by default simulated ones.
        trainer: arguments for each phase's Lightning Trainer.
        breakdown: label columns to report each value of separately.
        shuffle_labels: deal the gallery's names out at random, which should score at chance.
        processes: how many GPUs, or CPU processes, share each phase's batches.
        overwrite: replace another run in `out`. The same run there is resumed.
        method: the name of this run's row in tables.
        published: a paper's `percent` for some `metric`, with its `source`, to show beside ours.
        objective: a figure that the caller needs. It is refused at once if the run cannot give it.
        config: text to keep as config.yaml.
        logger: a Lightning logger, which gets each phase's curves.
    """
    return Experiment(**locals()).run()


@checked
def evaluate(
    *,
    data: SkipValidation[FaceSet],
    out: Path,
    bundle: BundleLike | None = None,
    model: Recognizer | None = None,
    embedder: EmbedderLike | None = None,
    trusted: Sequence[str] = (),
    protocol: SplitRule | None = None,
    part: Part | None = None,
    fold: NonNegativeInt | None = None,
    cropper: Cropper | None = None,
    augmenter: Augmenter | None = None,
    schedule: Schedule | None = None,
    breakdown: Sequence[str] = (),
    seed: Seed = 0,
    device: str | torch.device = "auto",
    overwrite: bool = False,
    method: str | None = None,
    objective: str = "rank1",
    config: str | None = None,
    logger: Any = None,
) -> dict[str, Any]:
    """Enrol the gallery of `data` and score its probes, with nothing trained. Returns the metrics.

    It writes what `train` does, less the bundle. The other arguments are as there.

    Args:
        bundle: its descriptor is scored by the matcher that `predict` uses.
        model: one that needs no training.
        embedder: a pretrained network, or its ONNX file. With none of the three, it is SFace.
        trusted: the modules whose classes the bundle may build.
    """
    settings = dict(locals())
    chosen = {
        key: settings.pop(key) for key in ("bundle", "model", "embedder", "cropper", "trusted")
    }
    ready = ready_model(**chosen, device=device)
    return Experiment(**settings, model=ready.model, cropper=ready.cropper, frozen=ready).run()
