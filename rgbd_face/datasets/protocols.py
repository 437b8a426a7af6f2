"""Ways to split labelled faces into what is enrolled and what is tested."""

import logging
from abc import ABC, abstractmethod
from typing import Annotated

import numpy as np
import pandas as pd
import torch
from natsort import natsorted
from pydantic import Field

from rgbd_face.errors import UserError
from rgbd_face.parts import checked
from rgbd_face.structures import Split
from rgbd_face.structures.faces import MODALITIES

log = logging.getLogger(__name__)

_ROLES = ("train", "gallery", "probe")


class SplitRule(ABC):
    """A protocol: labels and a seed in, row numbers out."""

    @abstractmethod
    def split(self, labels: pd.DataFrame, seed: int) -> Split: ...


class Given(SplitRule):
    """Follows the `role` column. The train rows and the gallery stand in for each other."""

    def split(self, labels: pd.DataFrame, seed: int) -> Split:
        role = _filled(labels, "role", "given").str.lower()
        if len(unknown := labels[~role.isin(_ROLES)]):
            row = unknown.iloc[0]
            raise UserError(f"{row['origin']}: role is {row['role']!r}. Use {', '.join(_ROLES)}.")
        train, gallery, probe = (role == name for name in _ROLES)
        gallery = gallery if gallery.any() else train
        train = train if train.any() else gallery
        shared = None
        if "recording" in labels and (labels["recording"] != "").any():
            shared = bool(_shares_recording(labels, train | gallery, probe).any())
        return _checked_split("given", labels, train, gallery, probe, shared)


class CrossSession(SplitRule):
    """Enrols one session of each person and tests the others. No recording is on both sides.

    Args:
        gallery_session: the session to enrol. By default each person's first, in counting order.
    """

    @checked
    def __init__(self, gallery_session: str | int | None = None) -> None:
        self.gallery_session = gallery_session

    def split(self, labels: pd.DataFrame, seed: int) -> Split:
        session = _filled(labels, "session", "cross_session")
        if self.gallery_session is None:
            first = session.groupby(labels["subject"]).agg(lambda names: natsorted(set(names))[0])
            gallery = session == labels["subject"].map(first)
        else:
            gallery = session == str(self.gallery_session)
        shared = _shares_recording(labels, gallery, ~gallery)
        probe = ~gallery & ~shared
        if shared.any():
            row = labels[shared].iloc[0]
            reason = f"{row['origin']}: recording {row['recording']!r} is in the gallery too"
            if not probe.any():
                raise UserError(f"{reason}, as every probe's is. Give each recording its own name.")
            log.warning(f"{reason}. Left out {shared.sum()} such probes.")
        return _checked_split("cross_session", labels, gallery, gallery, probe, False)


class FrameSplit(SplitRule):
    """The papers' split: a random share of each person's frames, whatever recording they are from.

    Neighbouring frames of one video fall on both sides, so this flatters every method.
    """

    @checked
    def __init__(self, gallery_share: Annotated[float, Field(gt=0, lt=1)] = 0.5) -> None:
        self.gallery_share = gallery_share

    def split(self, labels: pd.DataFrame, seed: int) -> Split:
        draws = pd.Series(np.random.default_rng(seed).random(len(labels)))
        by_subject = draws.groupby(labels["subject"])
        quota = (by_subject.transform("size") * self.gallery_share).round().clip(lower=1)
        gallery = by_subject.rank(method="first") <= quota
        return _checked_split("frame_split", labels, gallery, gallery, ~gallery, True)


class Auto(SplitRule):
    """`Given` where there are roles, else `CrossSession`. It never splits a recording itself."""

    def split(self, labels: pd.DataFrame, seed: int) -> Split:
        for column, rule in (("role", Given()), ("session", CrossSession())):
            if column in labels and (labels[column] != "").any():
                return rule.split(labels, seed)
        raise UserError(
            "The data has no 'role' or 'session' column to split by. Add one, or ask for "
            "protocol=frame_split, which puts frames of one recording on both sides."
        )


def _filled(labels: pd.DataFrame, column: str, protocol: str) -> pd.Series:
    empty = labels[labels[column] == ""] if column in labels else labels
    if len(empty):
        lack = f"the {column} is empty" if column in labels else f"there is no '{column}' column"
        raise UserError(f"{empty['origin'].iloc[0]}: {lack}, and protocol={protocol} needs it.")
    return labels[column]


def _shares_recording(labels: pd.DataFrame, known: pd.Series, probe: pd.Series) -> pd.Series:
    """Which probes come from a recording that some `known` row comes from."""
    if "recording" not in labels:
        return probe & False
    recording = labels["recording"]
    return probe & (recording != "") & recording.isin(recording[known])


def _checked_split(
    protocol: str,
    labels: pd.DataFrame,
    train: pd.Series,
    gallery: pd.Series,
    probe: pd.Series,
    within_recording: bool | None,
) -> Split:
    subject = labels["subject"]
    enrolled = subject[gallery].nunique()
    if enrolled < 2 or not probe.any():
        raise UserError(
            f"protocol={protocol} gives {enrolled} people in the gallery and {probe.sum()} probes. "
            "It needs at least 2 and 1: check the role and session columns."
        )
    if len(strangers := labels[probe & ~subject.isin(subject[gallery])]):
        row = strangers.iloc[0]
        raise UserError(
            f"{row['origin']}: subject {row['subject']!r} is a probe with no gallery image. "
            "Enrol them, or correct the name."
        )
    if files := [name for name in MODALITIES if name in labels]:
        face = labels.groupby(["subject", *files]).ngroup()
        if len(repeats := labels[probe & face.isin(face[train | gallery])]):
            raise UserError(
                f"{repeats['origin'].iloc[0]}: this probe is also listed as a training or gallery "
                "image. Remove one of the two rows."
            )
    train_rows, gallery_rows, probe_rows = (
        torch.from_numpy(np.flatnonzero(mask)) for mask in (train, gallery, probe)
    )
    return Split(protocol, train_rows, gallery_rows, probe_rows, within_recording)
