"""A split as masks over a table of labels, and the checks that every split must pass."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rgbd_face.datasets.overlap import COMPARED, originals
from rgbd_face.errors import UserError
from rgbd_face.structures import Split
from rgbd_face.structures.split import Fusion

log = logging.getLogger(__name__)


class Sides(NamedTuple):
    """is_drawn: the rule chose the sides, so it may leave out a probe that is a copy."""

    train: pd.Series
    gallery: pd.Series
    probe: pd.Series
    within_recording: bool | None
    is_drawn: bool = False

    def checked(
        self, labels: pd.DataFrame, protocol: str, fusion: Fusion | None, *, open_set: bool
    ) -> Split:
        subject = labels["subject"]
        enrolled = subject.isin(subject[self.gallery])
        people, probes = subject[self.gallery].nunique(), (self.probe & enrolled).sum()
        if not open_set and (strangers := self.probe & ~enrolled).any() and people:
            row = labels.iloc[strangers.argmax()]
            raise UserError(
                f"{row['origin']}: subject {row['subject']!r} is a probe with no gallery image. "
                "Enrol them, correct the name, or ask for an open set with protocol.strangers=0."
            )
        if people < 2 or not probes:
            raise UserError(
                f"protocol={protocol} gives {people} people in the gallery and {probes} probes of "
                "them. It needs at least 2 and 1: check the role and session columns."
            )
        train, gallery, probe = (torch.from_numpy(np.flatnonzero(mask)) for mask in self[:3])
        known = torch.from_numpy(np.flatnonzero(self.train | self.gallery))
        may_drop = self.is_drawn or is_from_folders(labels)  # A manifest is there to be mended.
        probe = without_copies(labels, probe, known, may_drop=may_drop)
        return Split(protocol, train, gallery, probe, self.within_recording, fusion)


def without_copies(labels: pd.DataFrame, probe: Tensor, known: Tensor, *, may_drop: bool) -> Tensor:
    """The `probe` rows whose picture no `known` row has. Others are left out, or else refused."""
    pictures = labels.filter(COMPARED)
    original = originals(pictures.iloc[probe.numpy()], pictures.iloc[known.numpy()])
    if len(copies := np.flatnonzero(original >= 0)):
        origin = labels["origin"].iloc
        reason = (
            f"{origin[int(probe[copies[0]])]}: this probe is also listed as a training or gallery "
            f"image ({origin[int(known[original[copies[0]]])]} has the same pixels). {len(copies)} "
            f"of {len(probe)} probes are such copies"
        )
        if not may_drop or len(copies) == len(probe):
            raise UserError(f"{reason}. Remove one of each two.")
        log.warning(f"{reason}, and are left out.")
    return probe[torch.from_numpy(original < 0)]


def filled(labels: pd.DataFrame, column: str, protocol: str) -> pd.Series:
    """A column that the protocol needs in every row."""
    empty = labels[labels[column] == ""] if column in labels else labels
    if len(empty):
        lack = f"the {column} is empty" if column in labels else f"there is no '{column}' column"
        raise UserError(f"{empty['origin'].iloc[0]}: {lack}, and protocol={protocol} needs it.")
    return labels[column]


def shares_recording(labels: pd.DataFrame, known: pd.Series, probe: pd.Series) -> pd.Series:
    """Which probes come from a recording that some `known` row comes from."""
    if "recording" not in labels:
        return probe & False
    recording = labels["recording"]
    return probe & (recording != "") & recording.isin(recording[known])


def has_values(labels: pd.DataFrame, column: str) -> bool:
    return column in labels and bool((labels[column] != "").any())


def same_recording(labels: pd.DataFrame, known: pd.Series, probe: pd.Series) -> bool | None:
    """Whether any recording is on both sides. None where the labels do not say."""
    if not has_values(labels, "recording"):
        return None
    return bool(shares_recording(labels, known, probe).any())


def is_from_folders(labels: pd.DataFrame) -> bool:
    """Whether the rows are files that were listed, and not the lines of somebody's table."""
    return "rgb" in labels and labels["origin"].equals(labels["rgb"])
