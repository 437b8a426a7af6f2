"""The `forget` command: erasing a person, and saying what is beyond its reach."""

import logging
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rgbd_face.bundle import trained_subjects
from rgbd_face.errors import UserError
from rgbd_face.files.cache import cache_folder, erase_cached_faces
from rgbd_face.files.tables import tidy_name
from rgbd_face.gallery.store import open_gallery
from rgbd_face.parts import checked

log = logging.getLogger(__name__)


@checked
def forget(*, gallery: Path, subject: str) -> dict[str, Any]:
    """Erase `subject` from the gallery file, and the cached crops and features of real data.

    Returns `faces` and `cached_files`, which count what was erased, and `not_erased`, in words.
    """
    subject = tidy_name(subject)
    with open_gallery(gallery.expanduser(), "change") as file:
        faces, origins = file.remove(subject)
        if not faces:
            known = file.subjects(strangers=False) + file.subjects(strangers=True)
            hint = "".join(f" Did you mean {n!r}?" for n in get_close_matches(subject, known, 1))
            raise UserError(f"{gallery} has no subject {subject!r}, so nothing was erased.{hint}")
        # Before the change is final, so that a run cut short here can be repeated.
        cached_files = erase_cached_faces()
        # The threshold came partly from this person. `predict` sets it again from those left.
        file.set(threshold=None)
        bundle = Path(file.settings["bundle_path"])

    left = [f"{origin}, from which they were enrolled, and its pictures" for origin in origins]
    trained = trained_subjects(bundle)
    if trained is None:
        left.append(f"the bundle that was at {bundle}, if it was trained on them")
    elif subject in trained:
        left.append(
            f"the bundle {bundle}, which was trained on them, and the checkpoints, scores and "
            "report beside it: train again without them"
        )
    left.append("their recordings, earlier results of prepare and predict, and any copy or backup")
    log.info(f"Erased {faces} faces from {gallery}, and {cached_files} files in {cache_folder()}.")
    log.info("\n  ".join(["Not erased:", *left]))
    return {"faces": faces, "cached_files": cached_files, "not_erased": left}
