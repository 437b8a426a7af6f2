"""The part of a protocol on which settings may be chosen. It never holds a test probe."""

from dataclasses import replace
from typing import Annotated, Literal

import pandas as pd
import torch
from pydantic import Field
from pydantic.dataclasses import dataclass

from rgbd_face.datasets.protocols import SplitRule
from rgbd_face.datasets.sides import without_copies
from rgbd_face.errors import UserError
from rgbd_face.structures import Split


@dataclass(frozen=True, config={"extra": "forbid"})
class Part:
    """Which probes a run scores. The validation probes are the first of these that there are:

    1. those marked, by `role=validation` or by `value` in `column`; the test part then lacks them;
    2. the protocol applied again, to its training people alone;
    3. the last `share` of each person's gallery images.
    """

    name: Literal["test", "validation"] = "test"
    column: str | None = None
    value: str | int | None = None
    share: Annotated[float, Field(gt=0, lt=1)] = 0.3

    def split(self, rule: SplitRule, labels: pd.DataFrame, fold: int) -> Split:
        whole = rule.split(labels, fold)
        marked = torch.tensor(self._marked(labels).to_numpy())[whole.probe]
        if whole.pairs is not None and (self.name == "validation" or self.column):
            raise UserError("protocol=pairs has no part. Choose settings on another file of pairs.")
        if marked.any() and whole.pairs is None:
            without_copies(labels, whole.probe[~marked], whole.probe[marked], may_drop=False)
            probe = whole.probe[marked == (self.name == "validation")]
            if not len(probe):
                raise UserError("Every probe is marked for validation, so there is no test part.")
            return replace(whole, probe=probe)
        if self.column:
            raise UserError(f"No probe has {self.column}={self.value}. Check part.value.")
        if self.name == "test":
            return whole
        if rule.training_people:
            rows = whole.train
            inner = rule.split(labels.iloc[rows.numpy()].reset_index(drop=True), fold)
            train, gallery, probe = rows[inner.train], rows[inner.gallery], rows[inner.probe]
            return replace(inner, train=train, gallery=gallery, probe=probe)
        return self._hold_out(whole, labels)

    def _marked(self, labels: pd.DataFrame) -> pd.Series:
        if self.column is None:
            roles = labels.get("role", pd.Series("", labels.index))
            return roles.isin([role for role in roles.unique() if role.lower() == "validation"])
        if self.column not in labels:
            raise UserError(f"part.column={self.column} is not a column of the data.")
        return labels[self.column] == str(self.value)

    def _hold_out(self, whole: Split, labels: pd.DataFrame) -> Split:
        subject = labels["subject"].iloc[whole.gallery.numpy()]
        people = subject.groupby(subject)
        is_last = people.cumcount(ascending=False) < (people.transform("size") * self.share) // 1
        held = torch.tensor(is_last.to_numpy())
        if not held.any():
            raise UserError(
                "The gallery has too few images a person to hold some out for validation. Mark "
                "validation probes with role=validation, or with part.column and part.value."
            )
        probe, train = whole.gallery[held], whole.train
        train, gallery = train[~torch.isin(train, probe)], whole.gallery[~held]
        probe = without_copies(labels, probe, torch.cat([train, gallery]), may_drop=True)
        return replace(whole, train=train, gallery=gallery, probe=probe, within_recording=True)
