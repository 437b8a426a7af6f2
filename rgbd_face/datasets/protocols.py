"""Ways to split labelled faces into what is learnt from, what is enrolled and what is tested."""

import logging
from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from natsort import natsorted
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass

from rgbd_face.datasets.sides import (
    Sides,
    filled,
    has_values,
    is_from_folders,
    same_recording,
    shares_recording,
)
from rgbd_face.errors import UserError
from rgbd_face.structures import Split
from rgbd_face.structures.split import Fusion

log = logging.getLogger(__name__)

Share = Annotated[float, Field(ge=0, lt=1)]
_ROLES = ("train", "gallery", "probe", "validation")


@dataclass(frozen=True, kw_only=True, config={"extra": "forbid"})
class SplitRule(ABC):
    """A protocol. Subclasses choose the sides; these settings apply to all of them.

    name: what results call it; by default the rule's own name.
    training_people: share of the people set aside to learn from, and never tested.
    strangers: share of the tested people who are not enrolled. None is a closed set, where a
        probe of someone with no gallery image is a mistake.
    fusion: score each person's recording as one probe, by its best, mean or worst pair of frames.
    gallery_sensor, probe_sensor: take that side from one value of the `sensor` column.
    """

    default_name: ClassVar[str]

    name: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    training_people: Share = 0
    strangers: Share | None = None
    fusion: Fusion | None = None
    gallery_sensor: str | None = None
    probe_sensor: str | None = None

    @property
    def title(self) -> str:
        return self.name or self.default_name

    @abstractmethod
    def sides(self, labels: pd.DataFrame, may_enrol: pd.Series, rng: np.random.Generator) -> Sides:
        """Each row's role. `may_enrol` says which rows the gallery can be taken from."""

    def resolved(self, labels: pd.DataFrame) -> "SplitRule":
        """The rule that is in fact applied to these labels."""
        return self

    def needed(self, table: pd.DataFrame, *, learns: bool) -> pd.DataFrame:
        """The rows whose pictures must be read, for a model that `learns` or one that does not."""
        return table

    def split(self, labels: pd.DataFrame, fold: int) -> Split:
        """`fold` seeds every random choice."""
        rule, rng = self.resolved(labels), np.random.default_rng(fold)
        name, subject = rule.title, labels["subject"]
        people = rng.permutation(sorted(subject.unique()))
        trainees, tested = np.split(people, [round(self.training_people * len(people))])
        is_trainee = subject.isin(trainees)
        is_stranger = subject.isin(tested[: round((self.strangers or 0) * len(tested))])
        if self.fusion:
            filled(labels, "recording" if "recording" in labels else "session", name)

        sides = rule.sides(labels, _from_sensor(labels, self.gallery_sensor, name), rng)
        sides = sides._replace(
            train=is_trainee if len(trainees) else sides.train & ~is_stranger,
            gallery=sides.gallery & ~is_trainee & ~is_stranger,
            probe=sides.probe & ~is_trainee & _from_sensor(labels, self.probe_sensor, name),
        )
        return sides.checked(labels, name, self.fusion, open_set=self.strangers is not None)


@dataclass(frozen=True, kw_only=True, config={"extra": "forbid"})
class Given(SplitRule):
    """Follows the `role` column. The train rows and the gallery stand in for each other."""

    default_name = "given"

    def sides(self, labels: pd.DataFrame, may_enrol: pd.Series, rng: np.random.Generator) -> Sides:
        role = filled(labels, "role", "given").str.lower()
        if len(unknown := labels[~role.isin(_ROLES)]):
            row = unknown.iloc[0]
            raise UserError(f"{row['origin']}: role is {row['role']!r}. Use {', '.join(_ROLES)}.")
        train, gallery, probe, validation = (role == name for name in _ROLES)
        gallery = (gallery if gallery.any() else train) & may_enrol
        train = train if train.any() else gallery
        probe |= validation
        return Sides(train, gallery, probe, same_recording(labels, train | gallery, probe))


@dataclass(frozen=True, kw_only=True, config={"extra": "forbid"})
class CrossSession(SplitRule):
    """Enrols one session of each person and tests the others. No recording is on both sides.

    A person with no probe is enrolled only from recordings that hold nobody else's.

    gallery_session: the session to enrol. By default each person's first, in counting order.
    """

    default_name = "cross_session"

    gallery_session: str | int | None = None

    def sides(self, labels: pd.DataFrame, may_enrol: pd.Series, rng: np.random.Generator) -> Sides:
        session = filled(labels, "session", self.title)
        if self.gallery_session is None:
            order = session.map({name: n for n, name in enumerate(natsorted(session.unique()))})
            enrolled = order == order.groupby(labels["subject"]).transform("min")
        else:
            enrolled = session == str(self.gallery_session)
        probe = ~enrolled
        # Someone who only passes through another's probe recording must not cost those probes.
        is_tested = labels["subject"].isin(labels["subject"][probe])
        enrolled &= is_tested | ~shares_recording(labels, probe, enrolled)
        shared = shares_recording(labels, enrolled, probe)
        probe &= ~shared
        if shared.any():
            row = labels[shared].iloc[0]
            reason = f"{row['origin']}: recording {row['recording']!r} is in the gallery too"
            if not probe.any():
                raise UserError(f"{reason}, as every probe's is. Give each recording its own name.")
            log.warning(f"{reason}. Left out {shared.sum()} such probes.")
        return Sides(enrolled & may_enrol, enrolled & may_enrol, probe, within_recording=False)


@dataclass(frozen=True, kw_only=True, config={"extra": "forbid"})
class FrameSplit(SplitRule):
    """The papers' splits: random frames of each person, whatever recording they are from.

    Neighbouring frames of one video fall on both sides, so this flatters every method.

    images: how many of each person's frames to enrol. None enrols `gallery_share` of them.
    """

    default_name = "frame_split"

    gallery_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    images: PositiveInt | None = None

    def sides(self, labels: pd.DataFrame, may_enrol: pd.Series, rng: np.random.Generator) -> Sides:
        draws = pd.Series(rng.random(len(labels))).where(may_enrol).groupby(labels["subject"])
        quota = self.images or (draws.transform("count") * self.gallery_share).round().clip(lower=1)
        gallery = draws.rank(method="first") <= quota
        return Sides(gallery, gallery, ~gallery, within_recording=True, is_drawn=True)


@dataclass(frozen=True, kw_only=True, config={"extra": "forbid"})
class PhotoSplit(FrameSplit):
    """Random photographs of each person against their others, which may be of the same day."""

    default_name = "photo_split"

    def sides(self, labels: pd.DataFrame, may_enrol: pd.Series, rng: np.random.Generator) -> Sides:
        sides = super().sides(labels, may_enrol, rng)
        return sides._replace(within_recording=same_recording(labels, sides.gallery, sides.probe))


@dataclass(frozen=True, kw_only=True, config={"extra": "forbid"})
class Auto(SplitRule):
    """`Given` where there are roles, else `CrossSession`, or `PhotoSplit` for a folder of
    photographs. It never splits a recording itself.
    """

    def resolved(self, labels: pd.DataFrame) -> SplitRule:
        for column, rule in (("role", Given), ("session", CrossSession)):
            if has_values(labels, column):
                return rule(**vars(self))
        # A manifest's rows may be the frames of one video.
        if is_from_folders(labels) and "recording" not in labels:
            return PhotoSplit(**vars(self))
        raise UserError(
            "The data has no 'role' or 'session' column to split by. Add one, or ask for "
            "protocol=frame_split, which puts frames of one recording on both sides."
        )

    def sides(self, labels: pd.DataFrame, may_enrol: pd.Series, rng: np.random.Generator) -> Sides:
        return self.resolved(labels).sides(labels, may_enrol, rng)


def _from_sensor(labels: pd.DataFrame, sensor: str | None, protocol: str) -> pd.Series:
    if sensor is None:
        return pd.Series(True, index=labels.index)
    sensors = filled(labels, "sensor", protocol)
    if not (sensors == sensor).any():
        raise UserError(
            f"protocol={protocol} needs faces from the sensor {sensor!r}, and the data has only "
            f"{', '.join(sorted(set(sensors)))}. For KaspAROV, set data.sensor=both."
        )
    return sensors == sensor
