"""From the series of one take to the files of each of its streams."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from rgbd_face.sources.series import Series
from rgbd_face.sources.stream_names import NUMBER, numbers_in, take_name, take_words
from rgbd_face.structures.faces import MODALITIES, Modality

_CLOCK = re.compile(r"\d\d[-_:.h]\d\d[-_:.m]\d\d\D+\d|\d{6,}\D+\d|\d\d[-:]\d\d[-:]\d\d")
COPY = "it is a second copy of a video that is read"
# The series that may be one recording.
Take = list[Series]
# For each reason, the files left out.
Unread = dict[str, list[Path]]


@dataclass(frozen=True)
class Streams:
    """One recording's files.

    place: the parts of its name.
    title: what to add to that if other recordings have the same place.
    home: the folder that its camera.yaml would be in.
    whole: the streams whose one file holds every frame.
    doubts: for each stream that several series could be, the message that says so.
    clocks: files that list the frames' times.
    """

    files: dict[Modality, list[Path]]
    place: tuple[str, ...]
    title: str
    home: Path
    whole: frozenset[Modality] = frozenset()
    doubts: dict[Modality, str] = field(default_factory=dict)
    clocks: tuple[Path, ...] = ()


def with_role(take: Take, role: Modality) -> Take:
    return [series for series in take if series.role == role]


def shared(a: Series, b: Series) -> float:
    """The share of the shorter series whose numbers, or times, the other has too."""
    first, second = (sorted(filter(None, series.numbers)) for series in (a, b))
    if not (first and second):
        return 0
    if min(first[0][0], second[0][0]) > 1e5 and first[1:] and second[1:]:
        return float(first[0] < second[-1] and second[0] < first[-1])
    return len(a.numbers & b.numbers) / min(len(first), len(second))


def _title(streams: Take) -> str:
    """What tells a recording from others in its place."""
    if named := [one for one in streams if one.whole and one.label and one.is_map]:
        return named[0].files[0].stem
    first = streams[0]
    stem = first.files[0].stem
    return take_name(stem if first.whole else NUMBER.sub("", stem)) if first.label else ""


def rank(series: Series) -> tuple[bool, int, bool, bool]:
    is_right_kind = not series.is_levels and (series.role, series.content) != ("rgb", "grey")
    is_png = series.files[0].suffix.lower() == ".png"
    return is_right_kind, series.naming, series.apart, is_png


def _split(streams: Streams) -> list[Streams]:
    """Names like take2_07 count takes and then frames, unless they tell the time."""
    takes: dict[tuple[float, ...], dict[Modality, list[Path]]] = defaultdict(dict)
    for role, files in streams.files.items():
        rows = [numbers_in(path.stem) for path in files]
        has_counter = any(len(set(column)) == len(rows) for column in zip(*rows, strict=False))
        if has_counter or _CLOCK.search(files[0].stem) or len(rows[0]) < 2:
            return [streams]
        for path, row in zip(files, rows, strict=True):
            takes[row[:-1]].setdefault(role, []).append(path)
    if all(len(files) == 1 for files in takes.values()) and len(streams.files) > 1:
        return [streams]
    names = (next(iter(files.values()))[0].stem for files in takes.values())
    names = (take_name(name[: [*NUMBER.finditer(name)][-1].start()]) for name in names)
    return [
        replace(streams, files=files, title=name)
        for name, files in zip(names, takes.values(), strict=True)
    ]


def _choose(rivals: Take, doubts: dict[Modality, str], unread: Unread) -> Take:
    """The series of one stream, best first. The others are left unread."""
    kept = [best := max(rivals, key=rank)]
    assert best.role is not None
    for one in rivals:
        if one is best:
            continue
        beside = one.files[0].parent == best.files[0].parent
        is_equal = rank(one)[:3] == rank(best)[:3]
        stems = [{path.stem for path in series.files} for series in (one, best)]
        is_copy = beside and (one.is_map and stems[0] == stems[1])
        goes_on = one.label == best.label and not shared(one, best) and not is_copy
        if (
            beside
            and not (one.whole or best.whole)
            and one.is_levels == best.is_levels
            and (goes_on or (one.apart and is_equal and stems[0] != stems[1]))
        ):
            kept.append(one)
            continue
        taken, left = (series.pattern(with_folder=not beside) for series in (best, one))
        if is_equal and not is_copy:
            doubts[best.role] = (
                f"{best.home}: either {taken} or {left} could be the {best.role} stream. "
                f"Choose one, as in files.{best.role}='{taken}'."
            )
        reason = f"{taken} is read as {best.role} instead; files.{best.role}='{left}' chooses it"
        unread[COPY if one.files[0].stem.endswith("_Video") else reason] += one.files
    return kept


def as_streams(take: Take, unread: Unread) -> tuple[list[Streams], Take]:
    """A take's recordings, and the best series of each stream. Rivals are added to `unread`."""
    doubts: dict[Modality, str] = {}
    roles = [role for role in MODALITIES if with_role(take, role)]
    chosen = {role: _choose(with_role(take, role), doubts, unread) for role in roles}
    best = [kept[0] for kept in chosen.values()]
    alike = takewhile(
        lambda names: len(set(map(take_words, names))) == 1,
        zip(*(one.place for one in best), strict=False),
    )
    streams = Streams(
        {role: [path for one in kept for path in one.files] for role, kept in chosen.items()},
        tuple(names[0] for names in alike),
        _title(best),
        Path(os.path.commonpath([one.home for one in best])),
        frozenset(role for role, kept in chosen.items() if kept[0].whole),
        doubts,
    )
    return [streams] if any(one.apart for one in best) else _split(streams), best
