"""Which faces are learnt from, enrolled and tested."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

# Which pair of frames speaks for two videos. The thesis's "min" of distances is "best".
Fusion = Literal["best", "mean", "worst"]


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers, each (n,) int64, into one `Faces`.

    train: what a descriptor learns from; often the same rows as the gallery.
    gallery: what the classifier is fitted on.
    probe: what is scored.
    within_recording: whether one recording is on both sides, which flatters the result;
        None where the labels do not say.
    fusion: where given, a person's frames in one recording are a single probe.
    """

    protocol: str
    train: Tensor
    gallery: Tensor
    probe: Tensor
    within_recording: bool | None
    fusion: Fusion | None = None
