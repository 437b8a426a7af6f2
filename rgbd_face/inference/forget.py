"""The `forget` command: erasing a person, and saying what is beyond its reach."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rgbd_face.bundle import Bundle, trained_subjects
from rgbd_face.bundle.erasure import without_people
from rgbd_face.bundle.safe_loading import Untrusted
from rgbd_face.enrolment.store import Gallery, open_gallery
from rgbd_face.errors import UserError
from rgbd_face.files.cache import cache_folder, erase_cached_faces
from rgbd_face.files.tables import tidy_name
from rgbd_face.inference.erasure import erase_from_results
from rgbd_face.inference.gallery_model import model_of, must_be_fitted, store_model, watchlist_of
from rgbd_face.inference.identification import Identifier
from rgbd_face.parts import checked

log = logging.getLogger(__name__)


@checked
def forget(*, gallery: Path, subject: str, trusted: Sequence[str] = ()) -> dict[str, Any]:
    """Erase `subject` from a gallery, its bundles, the results made with it, and the cache.

    Returns `faces` and `cached_files`, which count what was erased, and in words what else was
    `erased` and what was `not_erased`.

    Args:
        trusted: modules whose classes the gallery and its bundles may build.
    """
    subject = tidy_name(subject)
    # The gallery's own change becomes final last, so that a run cut short can be repeated.
    with open_gallery(gallery, "change") as file:
        file.require(subject)
        everyone = file.templates()
        assert everyone is not None
        faces = everyone.labels[everyone.labels["subject"] == subject]
        # Bundles and the cache know them by the names that they had before any rename.
        former = {json.loads(record)["subject"] for record in faces["provenance"]}
        names = {subject} | (former - set(everyone.subjects))
        identifier = _identifier(file, trusted)
        erased, left = erase_from_results(file.path, subject, identifier)
        for folder in file.bundles:
            _erase_from_bundle(folder, names, trusted, erased, left)
        cached_files = sum(map(erase_cached_faces, names))
        file.remove(faces["id"])

    if identifier and must_be_fitted(identifier.bundle.model.descriptor):
        left.append("the weights of the gallery's model, if it learnt from them")
    left[:0] = (
        f"{o}, from which they were enrolled, and its pictures" for o in faces["origin"].unique()
    )
    left.append("their recordings, the crops and names of prepare, and any copy or backup")
    erased[:0] = f"{len(faces)} faces in {gallery}", f"{cached_files} entries in {cache_folder()}"
    for heading, lines in {"Erased:": erased, "Not erased:": left}.items():
        log.info("\n  ".join([heading, *lines]))
    return {"faces": len(faces), "cached_files": cached_files, "erased": erased, "not_erased": left}


def _identifier(file: Gallery, trusted: Sequence[str]) -> Identifier | None:
    """None if the model is lost or damaged, which must not keep anybody from being erased."""
    try:
        bundle, settings = model_of(file, None, trusted, "cpu"), file.settings
        watchlist = watchlist_of(file, bundle, trusted)
    except Untrusted:
        raise
    except UserError:
        return None
    if not settings.get("descriptor_hash"):
        store_model(file, bundle)
    return Identifier(bundle, watchlist, settings["false_alarm"], bool(settings["simulated"]))


def _erase_from_bundle(
    folder: Path, names: set[str], trusted: Sequence[str], erased: list[str], left: list[str]
) -> None:
    if (subjects := trained_subjects(folder)) is None:
        left.append(f"the bundle that was at {folder}, if it holds them")
    elif names & set(subjects):
        try:
            bundle, learnt = without_people(Bundle.load(folder, "cpu", trusted), names)
            bundle.save(folder)
        except Untrusted:
            raise
        except (UserError, OSError) as error:
            left.append(f"the bundle {folder} ({error}): delete it")
            return
        erased.append(f"their name and templates in the bundle {folder}")
        if learnt or must_be_fitted(bundle.model.descriptor):
            left.append(f"the weights in {folder}, which was trained on them: train without them")
        left.append(f"the checkpoints, scores and report beside {folder}")
