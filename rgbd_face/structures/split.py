"""Which faces are learnt from, enrolled and tested."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers, each (n,) int64, into one `Faces`.

    train: what a descriptor learns from; often the same rows as the gallery.
    gallery: what the classifier is fitted on.
    probe: what is scored.
    within_recording: whether one recording is on both sides, which flatters the result;
        None where the labels do not say.
    """

    protocol: str
    train: Tensor
    gallery: Tensor
    probe: Tensor
    within_recording: bool | None
