"""Erasing a person from the results that were made with a gallery."""

import json
from pathlib import Path

from rgbd_face.errors import UserError
from rgbd_face.files.atomic import write_json, write_text
from rgbd_face.files.cache import cache_folder, fingerprint
from rgbd_face.files.out_folder import is_result, place
from rgbd_face.files.tables import read_table
from rgbd_face.inference.catalogue import Catalogue, erase_tracks
from rgbd_face.inference.identification import Identifier
from rgbd_face.inference.job import (
    PROGRESS,
    SUMMARY,
    VIDEOS,
    Part,
    kept_parts,
    read_summary,
    writing_up,
)
from rgbd_face.inference.names_file import NAMES, write_for_editing
from rgbd_face.inference.prepared import PAGE
from rgbd_face.inference.results import NOBODY, decide, last_decisions, video_of, write_results
from rgbd_face.reporting.contact_sheet import without_suggestion

_ERASED = "erased.json"


def _notes() -> Path:
    return cache_folder() / "results"


def note_results(command: str, out: Path, gallery: Path) -> None:
    """Let `erase_from_results` find `out`. The note is in the cache, and holds only two paths."""
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    note = {"command": command, "out": place(out), "gallery": place(gallery)}
    write_json(_notes() / f"{fingerprint(note)}.json", note)


def erase_from_results(
    gallery: Path, subject: str, identifier: Identifier | None
) -> tuple[list[str], list[str]]:
    """Erase `subject` wherever `predict` and `prepare` have used this gallery.

    Returns what was erased and what was not, in words.

    Args:
        identifier: of the gallery while it still holds them. It finds tracks that were described
            before they were enrolled, or named before they were renamed.
    """
    erased, left = [], []
    for path in sorted(_notes().glob("*.json")):
        note = json.loads(path.read_bytes())
        out, command = Path(note["out"]), note["command"]
        # A gallery that is no longer where it was may be this one, moved.
        if note["gallery"] != place(gallery) and Path(note["gallery"]).exists():
            continue
        if not ((out / PROGRESS).is_dir() and is_result(out / PROGRESS, command)):
            left.append(f"the results that were in {out}, if they were moved")
            continue
        erase = _erase_from_predict if command == "predict" else _erase_from_prepare
        try:
            with writing_up(out):
                erased += erase(out, subject, identifier)
        except (OSError, UserError) as error:
            left.append(f"the results in {out} ({error}): delete that folder")
    return erased, left


def _erase_from_predict(out: Path, subject: str, identifier: Identifier | None) -> list[str]:
    parts, summary = kept_parts(out), read_summary(out)
    catalogue = Catalogue.of(parts)
    decisions = last_decisions(out, catalogue)
    theirs = (decisions[["subject", "candidate"]] == subject).any(axis=1)
    others = [name for name in identifier.subjects if name != subject] if identifier else []
    if identifier and all(part.model == identifier.bundle.descriptor_hash for part in parts):
        now = decide(catalogue, identifier, closed_set=False)
        theirs |= (now[["subject", "candidate"]] == subject).any(axis=1)

    for number, tracks in catalogue.tracks[theirs].groupby("part"):
        part = parts[number]
        write_json(part.folder / _ERASED, [])
        erase_tracks(part, tracks["track"].tolist())
        if is_result(out / VIDEOS, "predict"):  # The next run draws it again, without them.
            (out / video_of(part.name)).unlink(missing_ok=True)
    for part in (part for part in parts if (part.folder / _ERASED).exists()):
        write_json(part.folder / _ERASED, fingerprint(sorted(others)))
    if not theirs.any():
        return []
    if summary:  # A run that was cut short wrote no tables.
        decisions.loc[theirs, list(NOBODY)] = list(NOBODY.values())
        summary["recordings"] = [{"recording": part.name, **part.figures} for part in parts]
        write_results(out, catalogue, decisions, summary)
        write_json(out / SUMMARY, summary)
    return [f"{theirs.sum()} tracks' names, features, pictures and videos in {out}"]


def is_whole_for(part: Part, identifier: Identifier | None) -> bool:
    """False if tracks were erased that may be of somebody who has been enrolled since."""
    path = part.folder / _ERASED
    people = sorted(identifier.subjects) if identifier else []
    return not path.exists() or bool(json.loads(path.read_bytes()) == fingerprint(people))


def _erase_from_prepare(out: Path, subject: str, identifier: Identifier | None) -> list[str]:
    page = (out / PAGE).read_text(encoding="utf-8")
    if (cleaned := without_suggestion(page, subject)) == page:
        return []
    write_text(out / PAGE, cleaned)
    names = read_table(out / NAMES, "subject").drop(columns="origin")
    if "suggestion" in names:
        write_for_editing(out / NAMES, names.replace({"suggestion": {subject: ""}}))
    return [f"the suggestions of their name in {out}"]
