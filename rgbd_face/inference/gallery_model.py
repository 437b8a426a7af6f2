"""The model that describes a gallery's faces, and the people that it is matched against."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch

from rgbd_face.bundle import Bundle, trained_subjects
from rgbd_face.devices import choose_device
from rgbd_face.enrolment.store import Gallery
from rgbd_face.enrolment.templates import Templates
from rgbd_face.enrolment.watchlist import Watchlist
from rgbd_face.errors import UserError
from rgbd_face.files.cache import fingerprint
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import describe
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.embedder import Embedder, Embedding, as_embedder
from rgbd_face.recognition.matcher import Matcher
from rgbd_face.recognition.recognizer import Recognizer

Device = str | torch.device

UNTRAINED = "This model has to be trained. Run train, and give what it writes as bundle=."


class BundleLost(UserError):
    """A gallery of format 1, which holds no copy of its model, cannot find it."""


def chosen_model(
    bundle: Bundle | Path | None = None,
    embedder: Embedder | Path | None = None,
    model: Recognizer | None = None,
    trusted: Sequence[str] = (),
    device: Device = "auto",
) -> Bundle | None:
    """The one that these keys name, on `device`; None if they name none."""
    given = {"bundle": bundle, "embedder": embedder, "model": model}
    if len(keys := [key for key, value in given.items() if value is not None]) > 1:
        raise UserError(f"{keys[0]}= and {keys[1]}= each choose the model. Give only one.")
    if bundle is not None:
        return Bundle.load(bundle, device, trusted)
    if not keys:
        return None
    return untrained(model.descriptor if model else Embedding(as_embedder(embedder)), device)


def untrained(descriptor: Descriptor, device: Device) -> Bundle:
    recognizer = Recognizer(descriptor, Matcher())
    if recognizer.phases:
        raise UserError(UNTRAINED)
    return Bundle(descriptor.cropper(Cropper()), recognizer, False).to(choose_device(device))


def must_be_fitted(descriptor: Descriptor) -> bool:
    """Whether it learns anything from faces."""
    return descriptor.has_fit or bool(descriptor.phases)


def default_model(device: Device) -> Bundle:
    return untrained(Embedding(as_embedder(None)), device)


def model_of(
    gallery: Gallery,
    given: Bundle | None,
    trusted: Sequence[str],
    device: Device,
    unfitted: bool = False,
) -> Bundle:
    """The gallery's own model; or `given`, once it is known to give the same features.

    Args:
        unfitted: `given` stands for the gallery's own, which was fitted, if it has its settings.
    """
    settings = gallery.settings
    if given and (
        given.descriptor_hash == settings.get("descriptor_hash")
        or (given.format_1_hash and given.format_1_hash == settings.get("format_1_hash"))
    ):
        return given
    if packed := gallery.model():
        own = Bundle.unpack(*packed, gallery.path, trusted).to(choose_device(device))
    else:
        own = _format_1_bundle(gallery, trusted, device)
    if given and unfitted:
        kinds = {fingerprint(describe(bundle.model.descriptor)) for bundle in (own, given)}
        given = None if len(kinds) == 1 else given
    if given and (unfitted or not own.has_features_of(given)):
        raise UserError(
            f"{gallery.path} holds the features of another bundle or model. Give neither, to use "
            "its own; or change it with `rgbd-face gallery upgrade=true`."
        )
    return given or own


def _format_1_bundle(gallery: Gallery, trusted: Sequence[str], device: Device) -> Bundle:
    for folder in filter(Path.is_dir, gallery.bundles):
        bundle = Bundle.load(folder, device, trusted)
        if bundle.format_1_hash == gallery.settings.get("format_1_hash", ""):
            return bundle
    raise BundleLost(
        f"{gallery.path} holds the features of a bundle that is no longer at "
        f"{' or '.join(map(str, gallery.bundles))}. Give that bundle=, or another model with "
        "`rgbd-face gallery upgrade=true`."
    )


def store_model(gallery: Gallery, bundle: Bundle) -> None:
    """Copy in the cropper and descriptor, and none of the bundle's people."""
    bare = Bundle(bundle.cropper, Recognizer(bundle.model.descriptor, Matcher()), bundle.simulated)
    header, weights = bare.pack()
    gallery.set_model(header.model_dump_json(), weights, bundle.descriptor_hash)


def note_bundle(gallery: Gallery, bundle: Bundle) -> None:
    """Record where it is, and whether it was trained on anyone in the gallery."""
    if bundle.folder:
        gallery.note_bundle(bundle.folder)
    trained = {name for folder in gallery.bundles[:1] for name in trained_subjects(folder) or ()}
    trained |= set(bundle.model.subjects)
    if trained & set(gallery.subjects(strangers=False)):
        gallery.set(learnt=True)


def people_in(
    gallery: Gallery, bundle: Bundle, trusted: Sequence[str]
) -> tuple[Templates, Templates] | None:
    """Those who can be named, if any, and those who only show what strangers are like."""
    everyone, enrolled = gallery.templates(), set(gallery.subjects(strangers=False))
    if everyone is None or not enrolled:
        return None
    everyone, present = everyone.to(bundle.model.device), set(everyone.subjects)
    others = everyone.of_people(present - enrolled)
    if bundle.model.descriptor.impostors is None:
        trained = _trained_people(gallery, bundle, trusted)
        # A shared name shows that the bundle's people are of the same place. People seen by another
        # camera would be too easy to tell apart, and would set the threshold too low.
        if trained is not None and present & set(trained.subjects):
            others = Templates.cat([others, trained.of_people(set(trained.subjects) - present)])
    return everyone.of_people(enrolled), others


def _trained_people(gallery: Gallery, bundle: Bundle, trusted: Sequence[str]) -> Templates | None:
    if bundle.people is None and gallery.bundles:
        with suppress(UserError):
            there = Bundle.load(gallery.bundles[0], bundle.model.device, trusted)
            bundle = there if there.has_features_of(bundle) else bundle
    return bundle.people if bundle.simulated == gallery.settings["simulated"] else None


def watchlist_of(
    gallery: Gallery, bundle: Bundle, trusted: Sequence[str], false_alarm: float | None = None
) -> Watchlist | None:
    """None if nobody is enrolled. `false_alarm` is by default the gallery's."""
    if (known := people_in(gallery, bundle, trusted)) is None:
        return None
    settings = gallery.settings
    rate = false_alarm or settings["false_alarm"]
    stored = settings.get("threshold") if rate == settings["false_alarm"] else None
    return Watchlist(bundle.model.descriptor, *known, rate, stored, bool(settings.get("learnt")))
