"""Putting a name to a track, or none."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import torch
from pydantic import Field

from rgbd_face.bundle import Bundle
from rgbd_face.errors import UserError
from rgbd_face.files.cache import fingerprint
from rgbd_face.gallery.calibration import FALSE_ALARM, FEWEST_PEOPLE, calibrate
from rgbd_face.gallery.matching import Matcher
from rgbd_face.gallery.store import Gallery, open_gallery
from rgbd_face.gallery.templates import BEST_FACES, Templates
from rgbd_face.inference.best_shots import Wanted
from rgbd_face.inference.windows import Window, crop_windows
from rgbd_face.sources import Source

FalseAlarm = Annotated[float, Field(gt=0, lt=0.5)]

TOO_FEW = (
    f"Nobody is named, since a threshold needs {FEWEST_PEOPLE} people to be set on. Enrol more, or "
    "add other people seen by the same camera with `enroll strangers=true`."
)


def views_for(bundle: Bundle, source: Source, count: int = BEST_FACES) -> Wanted:
    """The views to keep of each track in `source`, if the bundle can describe them at all."""
    inputs = bundle.model.descriptor.inputs
    if lacking := [name for name in inputs if name not in source.modalities]:
        raise UserError(
            f"{source.reader.location} has no {lacking[0]}, and the bundle's model needs it. Use "
            f"a model that reads {' and '.join(source.modalities)} alone, or no bundle."
        )
    return Wanted.to_describe(count, bundle.cropper, inputs)


def people_in(gallery: Gallery, bundle: Bundle) -> tuple[Templates, Templates] | None:
    """Those who can be named, and those who only show what strangers are like."""
    if (everyone := gallery.templates()) is None:
        return None
    everyone = everyone.to(bundle.model.device)
    others = everyone.of_people(set(gallery.subjects(strangers=True)))
    trained, present = bundle.people, set(everyone.subjects)
    # A shared name shows that the bundle's people are of the same place. People seen by another
    # camera would be too easy to tell apart, and would set the threshold too low.
    alike = bundle.simulated == gallery.settings["simulated"]
    if trained is not None and alike and present & set(trained.subjects):
        others = Templates.cat([others, trained.of_people(set(trained.subjects) - present)])
    return everyone.of_people(set(gallery.subjects(strangers=False))), others


@dataclass(frozen=True)
class Identifier:
    """matcher, threshold: None where nobody can be named, and `obstacle` says why.

    simulated: whether the threshold was set on simulated people.
    identity: a hash of all that names depend on.
    """

    bundle: Bundle
    false_alarm: float
    identity: str
    simulated: bool = False
    matcher: Matcher | None = None
    threshold: float | None = None
    obstacle: str = ""

    @classmethod
    def load(cls, bundle: Bundle, path: Path | None, false_alarm: float | None) -> Self:
        """Of the gallery at `path`, or else of the people that the bundle was trained on."""
        settings: dict[str, Any] = {"simulated": bundle.simulated, "false_alarm": FALSE_ALARM}
        known = None if bundle.people is None else (bundle.people, bundle.people[:0])
        if path:
            with open_gallery(path.expanduser(), "read") as gallery:
                gallery.require_bundle(bundle.identity)
                settings, known = gallery.settings, people_in(gallery, bundle)
        rate, simulated = false_alarm or settings["false_alarm"], bool(settings["simulated"])
        if known is None or not len(known[0]):
            obstacle = "Nobody is named, since nobody is enrolled. Run enroll, and give gallery=."
            return cls(bundle, rate, bundle.identity, obstacle=obstacle)
        whiten = bundle.model.descriptor.needs_whitening
        threshold = settings.get("threshold") if rate == settings["false_alarm"] else None
        threshold = calibrate(*known, rate, whiten) if threshold is None else threshold
        contents = [(group.tensors(), group.labels["subject"].tolist()) for group in known]
        identity = fingerprint(bundle.identity, contents, rate)
        if threshold is None:
            return cls(bundle, rate, identity, obstacle=TOO_FEW)
        return cls(bundle, rate, identity, simulated, Matcher(*known, whiten), threshold)

    def obstacle_for(self, source: Source) -> str:
        """Why nobody in this recording can be named; empty if they can."""
        if self.simulated and not source.simulated:
            return (
                f"{source.reader.location} is real, and the threshold was set on simulated people, "
                "so nobody is named. Enrol real people into a new gallery."
            )
        return self.obstacle

    def identify(self, windows: list[Window]) -> tuple[str, float]:
        """A track's name, empty for a stranger, and its similarity to the likest person."""
        assert self.matcher is not None
        assert self.threshold is not None
        features = self.bundle.model.features(crop_windows(windows, self.bundle.cropper))
        quality = features.new_tensor([window.quality for window in windows])
        one_track = torch.zeros_like(quality, dtype=torch.int64)
        similarity, likest = self.matcher.scores(features, one_track, quality)[0].max(0)
        known = bool(similarity > self.threshold)
        return self.matcher.subjects[int(likest)] if known else "", float(similarity)
