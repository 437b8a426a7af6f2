"""Putting names to tracks: what the keys `gallery`, `bundle` and `embedder` come to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from torch import Tensor

from rgbd_face.bundle import Bundle
from rgbd_face.enrolment.calibration import FALSE_ALARM
from rgbd_face.enrolment.held_out import FEWEST_PEOPLE
from rgbd_face.enrolment.store import open_gallery
from rgbd_face.enrolment.watchlist import Watchlist
from rgbd_face.inference.describing import Describer
from rgbd_face.inference.gallery_model import Device, chosen_model, model_of, watchlist_of
from rgbd_face.recognition.embedder import Embedder

FalseAlarm = Annotated[float, Field(gt=0, lt=0.5)]

TOO_FEW = (
    f"Nobody is named, since this model's threshold needs {FEWEST_PEOPLE} people to be set on. "
    "Enrol more, or add other people seen by the same camera with `enroll strangers=true`."
)
_NOBODY = "Nobody is named, since nobody is enrolled. Run enroll, and give gallery=."


@dataclass(frozen=True)
class Identifier:
    """A model, and the people that it can name.

    watchlist: None where nobody is enrolled.
    simulated: whether they are simulated people.
    """

    bundle: Bundle
    watchlist: Watchlist | None
    false_alarm: float
    simulated: bool

    @property
    def subjects(self) -> list[str]:
        return self.watchlist.subjects if self.watchlist else []

    @property
    def threshold(self) -> float | None:
        return self.watchlist.threshold if self.watchlist else None

    @cached_property
    def describer(self) -> Describer:
        descriptor = self.bundle.model.descriptor
        impostors = descriptor.impostors
        if impostors is None and self.watchlist:
            impostors = self.watchlist.plain_impostors()
        return Describer(self.bundle.cropper, descriptor, impostors)

    @property
    def obstacle(self) -> str:
        """Why nobody can be named; empty if they can."""
        return "" if self.threshold is not None else TOO_FEW if self.watchlist else _NOBODY

    def obstacle_for(self, simulated: bool, location: object) -> str:
        """The same, for a recording that is `simulated` or real."""
        if self.simulated and not simulated and not self.obstacle:
            return (
                f"{location} is real, and the threshold was set on simulated people, so nobody is "
                "named. Enrol real people into a new gallery."
            )
        return self.obstacle

    def name_tracks(
        self,
        features: Tensor,
        quality: Tensor,
        tracks: Tensor,
        together: np.ndarray | None = None,
        closed_set: bool = False,
    ) -> pd.DataFrame:
        """As `Watchlist.name_tracks`. Somebody must be enrolled."""
        assert self.watchlist is not None
        return self.watchlist.name_tracks(features, quality, tracks, together, closed_set)


def load_identifier(
    gallery: Path | None = None,
    bundle: Bundle | Path | None = None,
    embedder: Embedder | Path | None = None,
    trusted: Sequence[str] = (),
    false_alarm: float | None = None,
    device: Device = "auto",
) -> Identifier | None:
    """Of the gallery's people, or else of the bundle's; None if the three keys are all None."""
    model = chosen_model(bundle, embedder, None, trusted, device)
    if gallery:
        with open_gallery(Path(gallery), "read") as file:
            model, settings = model_of(file, model, trusted, device), file.settings
            rate = false_alarm or settings["false_alarm"]
            watchlist = watchlist_of(file, model, trusted, rate)
        return Identifier(model, watchlist, rate, bool(settings["simulated"]))
    if model is None:
        return None
    rate, people = false_alarm or FALSE_ALARM, model.people
    watchlist = None if people is None else Watchlist(model.model.descriptor, people, None, rate)
    return Identifier(model, watchlist, rate, model.simulated)
