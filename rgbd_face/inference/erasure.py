"""Erasing a person from the results that were made with a gallery."""

import json
import logging
from pathlib import Path

import pandas as pd

from rgbd_face.errors import UserError
from rgbd_face.files.atomic import write_json, write_text
from rgbd_face.files.cache import cache_folder, fingerprint
from rgbd_face.files.out_folder import is_result, place
from rgbd_face.files.tables import read_table
from rgbd_face.inference.catalogue import Catalogue, erase_tracks
from rgbd_face.inference.identification import Identifier
from rgbd_face.inference.names_file import NAMES, write_for_editing
from rgbd_face.inference.part_video import VIDEOS, PartVideo, video_of
from rgbd_face.inference.prepared import PAGE
from rgbd_face.inference.progress import (
    PROGRESS,
    SUMMARY,
    Part,
    kept_parts,
    read_summary,
    writing_up,
)
from rgbd_face.inference.results import NOBODY, decide, last_decisions, write_results
from rgbd_face.reporting.contact_sheet import without_suggestion

log = logging.getLogger(__name__)

_ERASED = "erased.json"


def _notes() -> Path:
    return cache_folder() / "results"


def note_results(command: str, out: Path, gallery: Path | None) -> None:
    """Let `erase_from_results` find `out`. The note is in the cache, and holds only two paths."""
    note = {"command": command, "out": place(out), "gallery": place(gallery)}
    try:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_json(_notes() / f"{fingerprint(note)}.json", note)
    except OSError as error:
        log.warning(f"warning: forget will not find {out}, since the cache is closed ({error}).")


def erase_from_results(
    gallery: Path, subject: str, identifier: Identifier | None
) -> tuple[list[str], list[str]]:
    """Erase `subject` wherever `predict` and `prepare` have used this gallery.

    Returns what was erased and what was not, in words.

    Args:
        identifier: of the gallery while it still holds them. It finds tracks that were described
            before they were enrolled, or named before they were renamed.
    """
    erased, left, gone = [], [], []
    for path in sorted(_notes().glob("*.json")):
        note = json.loads(path.read_bytes())
        out, command, used = Path(note["out"]), note["command"], note["gallery"]
        is_ours = used == place(gallery)
        if not is_ours and used and Path(used).exists():
            continue
        if not ((out / PROGRESS).is_dir() and is_result(out / PROGRESS, command)):
            gone += [str(out)] * is_ours
            continue
        try:
            with writing_up(out):
                if command == "predict":
                    erased += _erase_from_predict(out, subject, identifier, is_ours)
                    left += _stray_videos(out) * is_ours
                elif is_ours:
                    erased += _erase_from_prepare(out, subject)
        except (OSError, UserError) as error:
            left.append(f"the results in {out} ({error}): delete that folder")
    if gone:
        more = f" and {len(gone) - 1} other places" * (len(gone) > 1)
        left.append(f"the results that were in {gone[0]}{more}, if they were moved")
    return erased, left


def _erase_from_predict(
    out: Path, subject: str, identifier: Identifier | None, is_ours: bool
) -> list[str]:
    """Results that are not surely `ours` came from a bundle, or a gallery that has moved. There a
    track is the person's only if its face says so."""
    parts, summary = kept_parts(out), read_summary(out)
    is_comparable = identifier and all(p.model == identifier.bundle.descriptor_hash for p in parts)
    if not (is_ours or is_comparable):
        return []
    catalogue = Catalogue.of(parts)
    then = last_decisions(out, catalogue)
    now = decide(catalogue, identifier if is_comparable else None, closed_set=False)
    theirs = now["subject"] == subject
    if not (is_ours or theirs.any()):
        return []
    theirs |= (then[["subject", "candidate"]] == subject).any(axis=1)
    theirs |= (now["candidate"] == subject) & (then["subject"] == "")

    others = [name for name in identifier.subjects if name != subject] if identifier else []
    shown = set(catalogue.tracks["recording"][theirs & (then["subject"] != "")])
    for part in _erase(catalogue, theirs, others):
        if (video := PartVideo(out, part)).shows_everyone or part.name in shown:
            video.remove()
    for part in (part for part in parts if (part.folder / _ERASED).exists()):
        write_json(part.folder / _ERASED, _roster(others))
    if summary and (theirs.any() or len(parts) != len(summary["recordings"])):
        then.loc[theirs, list(NOBODY)] = list(NOBODY.values())
        summary["recordings"] = [{"recording": part.name, **part.figures} for part in parts]
        write_results(out, catalogue, then, summary)
        write_json(out / SUMMARY, summary)
    return [f"what shows or names them in {out}: {theirs.sum()} tracks"] * bool(theirs.any())


def _stray_videos(out: Path) -> list[str]:
    known = {out / video_of(row["recording"]) for row in read_summary(out).get("recordings", [])}
    if is_result(out / VIDEOS, "predict") and set((out / VIDEOS).rglob("*.mp4")) - known:
        return [f"the videos in {out / VIDEOS} of recordings that have left its source"]
    return []


def _erase(catalogue: Catalogue, chosen: pd.Series, people: list[str]) -> list[Part]:
    """Erase the chosen tracks, and note who is enrolled as it is done. Returns their parts."""
    parts = []
    for number, tracks in catalogue.tracks[chosen].groupby("part"):
        parts.append(part := catalogue.parts[number])
        write_json(part.folder / _ERASED, _roster(people))
        erase_tracks(part, tracks["track"].tolist())
    return parts


def _roster(people: list[str]) -> str:
    return fingerprint(sorted(people))


def erase_the_forgotten(
    out: Path, catalogue: Catalogue, decisions: pd.DataFrame, people: list[str]
) -> None:
    """For a folder that `forget` could not reach: erase the tracks of those who have left the
    gallery since the last run, and blank their `decisions`."""
    was_theirs = ~last_decisions(out, catalogue)["subject"].isin(["", *people])
    theirs = was_theirs & (decisions["subject"] == "")
    _erase(catalogue, theirs, people)
    decisions.loc[theirs, list(NOBODY)] = list(NOBODY.values())


def is_whole_for(part: Part, identifier: Identifier | None) -> bool:
    """False if tracks were erased that may be of somebody who has been enrolled since."""
    path = part.folder / _ERASED
    people = identifier.subjects if identifier else []
    return not path.exists() or bool(json.loads(path.read_bytes()) == _roster(people))


def _erase_from_prepare(out: Path, subject: str) -> list[str]:
    page = (out / PAGE).read_text(encoding="utf-8")
    if (cleaned := without_suggestion(page, subject)) == page:
        return []
    write_text(out / PAGE, cleaned)
    names = read_table(out / NAMES, "subject").drop(columns="origin")
    if "suggestion" in names:
        write_for_editing(out / NAMES, names.replace({"suggestion": {subject: ""}}))
    return [f"the suggestions of their name in {out}"]
