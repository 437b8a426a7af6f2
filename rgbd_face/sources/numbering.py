"""Which files of separate streams belong together, judged by their names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
from natsort import natsorted

from rgbd_face.errors import UserError
from rgbd_face.sources.captures import MAX_SKEW
from rgbd_face.sources.stream_names import NUMBER, take_words
from rgbd_face.structures.faces import Modality

# Whole numbers that step by this much are ticks of a clock, and not a count of frames.
_CLOCK_STEP = 20
# With more lost than this, a frame could be paired with one far from it.
_FEW_DROPS, _DROPPED_SHARE = 5, 0.05
BY_ORDER = "If the streams start together and dropped nothing, set pairing=order."


@dataclass(frozen=True)
class Numbering:
    """Each stream's times in seconds, and how close two must be to pair.

    `fps` is the measured rate where the names are times, and None where they are counts.
    """

    times: dict[Modality, list[float]]
    tolerance: float
    fps: float | None = None


def frame_numbers(files: Sequence[Path]) -> list[str] | None:
    """The first number in the names that tells every file from the others."""
    rows = [NUMBER.findall(path.stem) for path in files]
    if len(files) == 1:
        return rows[0][-1:] or None
    columns = (list(column) for column in zip(*rows, strict=False))
    return next((c for c in columns if len({float(n) for n in c}) == len(files)), None)


def _ranks(streams: Mapping[Modality, Sequence[Path]]) -> dict[Modality, list[float]]:
    """For names without a counter: files pair when they differ only in words like `depth`."""
    names = {m: [take_words(path.stem) for path in files] for m, files in streams.items()}
    for modality, files in streams.items():
        repeated, count = Counter(names[modality]).most_common(1)[0]
        if count > 1:
            twins = [p for p, name in zip(files, names[modality], strict=True) if name == repeated]
            raise UserError(
                f"{twins[0]} and {twins[1].name} are the same frame. Remove one, or choose with "
                f"a pattern such as files.{modality}='{twins[0].parent.name}/*{twins[0].suffix}'."
            )
    if len({name for ns in names.values() for name in ns}) == sum(map(len, names.values())):
        # Each stream has words of its own, so only the numbers can tell.
        names = {m: [tuple(filter(str.isdecimal, n)) or n for n in ns] for m, ns in names.items()}
    rank = {name: i for i, name in enumerate(natsorted({n for ns in names.values() for n in ns}))}
    return {modality: [rank[name] for name in ns] for modality, ns in names.items()}


def _step(keys: Mapping[Modality, list[float]]) -> float:
    """The usual step of the densest stream; 0 if none has two files."""
    steps = ([b - a for a, b in pairwise(sorted(values))] for values in keys.values())
    return min((median(step) for step in steps if step), default=0)


def _ticks_per_second(numbers: list[float], step: float, is_decimal: bool) -> float | None:
    """The unit of numbers that are times; None for numbers that count frames."""
    for unit in (1e3, 1e6, 1e9):
        if 1e9 <= max(numbers) / unit < 4e9 and not 0 < step < _CLOCK_STEP:
            return unit  # Since 1970.
    if step < _CLOCK_STEP:
        return 1 if is_decimal else None
    if step < 1000 and step % 5 == 0 and len({number % step for number in numbers}) == 1:
        return None  # Every 30th frame, say.
    # Milliseconds, microseconds, Windows ticks or nanoseconds: whichever gives a camera's rate.
    return next((unit for unit in (1e3, 1e6, 1e7) if step / unit < 0.25), 1e9)


def _refuse_shifted(keys: Mapping[Modality, list[float]], folder: Path) -> None:
    """Streams that both start and end the same distance apart may just count differently."""
    color, depth = sorted(keys.get("rgb", [])), sorted(keys.get("depth", []))
    if color and depth and depth[0] - color[0] == depth[-1] - color[-1] != 0:
        raise UserError(
            f"{folder}: colour is numbered from {color[0]:.0f} and depth from {depth[0]:.0f}, so "
            f"it is unclear how the frames pair. Rename or remove files. {BY_ORDER}"
        )


def _number_like(numbers: list[float], count: int, folder: Path) -> list[float]:
    """Numbers for the `count` frames of a video or dump, beside files with these sorted ones."""
    if len(numbers) == count:
        return numbers
    low, high = numbers[0], numbers[-1]
    firsts = [n for n in (0, 1) if n <= low and high < n + count]
    if high - low + 1 == count:
        return [low + n for n in range(count)]
    if len(firsts) == 1 and len(numbers) >= 0.9 * count - 1:
        return [firsts[0] + n for n in range(count)]
    raise _unequal(folder, len(numbers), count)


def _unequal(folder: Path, *counts: int) -> UserError:
    return UserError(
        f"{folder}: one stream has {min(counts)} frames and another {max(counts)}, and nothing "
        f"says which were dropped, so it is unclear how they pair. {BY_ORDER}"
    )


def by_order(counts: Mapping[Modality, int], fps: float) -> Numbering:
    return Numbering({m: [n / fps for n in range(count)] for m, count in counts.items()}, 0.5 / fps)


def by_spreading(counts: Mapping[Modality, int], fps: float, folder: Path) -> Numbering:
    """For streams that start and end together, of which only colour keeps a steady rate."""
    most, steady = max(counts.values()), counts["rgb"]
    if most - min(counts.values()) > max(_FEW_DROPS, most * _DROPPED_SHARE):
        raise _unequal(folder, *counts.values())
    times = {}
    for modality, count in counts.items():
        slots = np.linspace(0, most - 1, count).round()
        times[modality] = (slots * steady / most / fps).tolist()
    return Numbering(times, 0.5 * steady / most / fps)


def by_clock(times: Mapping[Modality, list[float]], fps: float) -> Numbering:
    """For streams whose pictures have times in seconds."""
    period = _step(times) or 1 / fps
    return Numbering(dict(times), min(period / 2, MAX_SKEW), 1 / period)


def by_name(
    files: Mapping[Modality, Sequence[Path]],
    unnamed: Mapping[Modality, int],
    fps: float,
    folder: Path,
) -> Numbering:
    """Times for streams of `files`, and for `unnamed` videos or dumps of so many frames."""
    if len(set(unnamed.values())) > 1:
        raise _unequal(folder, *unnamed.values())
    if not files:
        return by_order(unnamed, fps)
    texts = {m: numbers for m, paths in files.items() if (numbers := frame_numbers(paths))}
    numbered = len(texts) == len(files)
    if sum(map(len, files.values())) == len(files) and not (unnamed or numbered):
        return by_order(dict.fromkeys(files, 1), fps)
    keys = {m: [float(n) for n in ns] for m, ns in texts.items()} if numbered else _ranks(files)
    step = _step(keys)
    is_decimal = numbered and any("." in number for ns in texts.values() for number in ns)

    if unit := _ticks_per_second([n for ns in keys.values() for n in ns], step, is_decimal):
        times = {m: [value / unit for value in values] for m, values in keys.items()}
        for modality, count in unnamed.items():
            stamps = sorted(next(iter(times.values())))
            if count != len(stamps):
                raise _unequal(folder, count, len(stamps))
            times[modality] = stamps
        return by_clock(times, fps)

    _refuse_shifted(keys, folder)
    for modality, count in unnamed.items():
        keys[modality] = _number_like(sorted({n for m in files for n in keys[m]}), count, folder)
    return Numbering({m: [n / fps for n in values] for m, values in keys.items()}, 0.5 / fps)
