"""A split as masks over a table of labels, and the checks that every split must pass."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from rgbd_face.errors import UserError
from rgbd_face.structures import Split
from rgbd_face.structures.faces import MODALITIES
from rgbd_face.structures.split import Fusion


class Sides(NamedTuple):
    train: pd.Series
    gallery: pd.Series
    probe: pd.Series
    within_recording: bool | None

    def checked(
        self, labels: pd.DataFrame, protocol: str, fusion: Fusion | None, *, open_set: bool
    ) -> Split:
        subject = labels["subject"]
        enrolled = subject.isin(subject[self.gallery])
        people, probes = subject[self.gallery].nunique(), (self.probe & enrolled).sum()
        if not open_set and len(strangers := labels[self.probe & ~enrolled]) and people:
            row = strangers.iloc[0]
            raise UserError(
                f"{row['origin']}: subject {row['subject']!r} is a probe with no gallery image. "
                "Enrol them, correct the name, or ask for an open set with protocol.strangers=0."
            )
        if people < 2 or not probes:
            raise UserError(
                f"protocol={protocol} gives {people} people in the gallery and {probes} probes of "
                "them. It needs at least 2 and 1: check the role and session columns."
            )
        if files := [name for name in MODALITIES if name in labels]:
            face = labels.groupby(["subject", *files]).ngroup()
            if len(repeats := labels[self.probe & face.isin(face[self.train | self.gallery])]):
                raise UserError(
                    f"{repeats['origin'].iloc[0]}: this probe is also listed as a training or "
                    "gallery image. Remove one of the two rows."
                )
        train, gallery, probe = (torch.from_numpy(np.flatnonzero(mask)) for mask in self[:3])
        return Split(protocol, train, gallery, probe, self.within_recording, fusion)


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
