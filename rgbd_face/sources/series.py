"""Runs of files that are named alike, and which stream each run holds."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cached_property
from glob import escape
from pathlib import Path
from typing import Literal

from rgbd_face.errors import UserError
from rgbd_face.files.arrays import ARRAY_SUFFIXES, picture_shape, stack_shape, stored_arrays
from rgbd_face.files.images import PHOTO_SUFFIXES, PICTURE_SUFFIXES, picture_mode
from rgbd_face.sources.dumps import DUMP_SUFFIXES, dump_kind
from rgbd_face.sources.numbering import frame_numbers
from rgbd_face.sources.stream_names import (
    NUMBER,
    is_stream_name,
    numbers_in,
    stream_named,
    take_name,
    take_words,
)
from rgbd_face.sources.video import VIDEO_SUFFIXES
from rgbd_face.structures.faces import Modality

# "unknown" cannot be read, and "other" can but is no picture.
Content = Literal["color", "grey", "map", "video", "unknown", "other"]
# Each folder's files and subfolders.
Listing = dict[Path, tuple[list[Path], list[Path]]]
# A name with its numbers made alike, its suffix, and the role that a pattern gives it.
_RunName = tuple[str, str, Modality | None]
FRAME_SUFFIXES = (*PICTURE_SUFFIXES, *ARRAY_SUFFIXES, *DUMP_SUFFIXES, *VIDEO_SUFFIXES)
# An array with a shorter side is a table, such as landmarks or a lens.
_LEAST_SIDE = 32


@dataclass(eq=False)
class Series:
    """Files of one folder whose names differ only in numbers, or one file of many frames.

    role: the stream that it holds, by content and names. None if it holds none.
    naming: 3 if a pattern gives that role, 2 if a name is the stream's alone, 1 if a name has the
        stream's word, and 0 if only the content tells.
    home: the folder that holds it and its fellow streams.
    place: its folder below the source, without stream words.
    label: the words of its own name that tell takes apart.
    whole: it is one file that holds every frame.
    apart: its folder is for this stream alone.
    """

    files: list[Path]
    content: Content
    role: Modality | None
    naming: int
    home: Path
    place: tuple[str, ...]
    label: tuple[str, ...]
    whole: bool
    apart: bool

    @cached_property
    def numbers(self) -> set[tuple[float, ...]]:
        """What tells its files apart: one counter if there is one, or else all their numbers."""
        counter = frame_numbers(self.files)
        if counter is None:
            return {numbers_in(path.stem) for path in self.files}
        return {(float(number),) for number in counter}

    @property
    def is_map(self) -> bool:
        """Whether it has a sensor's own values, or cannot be read and may have."""
        return self.role != "rgb" and self.content in ("map", "unknown")

    @property
    def is_levels(self) -> bool:
        """Depth as an 8-bit picture or a video, which is usually only for viewing."""
        return self.role == "depth" and self.content in ("color", "grey", "video")

    def pattern(self, with_folder: bool = True) -> str:
        """For `files=`. It fits the same stream of other takes too."""
        first = self.files[0]
        stem = escape(first.stem)
        name = (NUMBER.sub("*", stem) if self.files[1:] else stem) + first.suffix
        if not with_folder:
            return name
        folders = first.parent.relative_to(self.home).parts or [first.parent.resolve().name]
        return "/".join([escape(folders[0]), *"*" * len(folders[1:]), name])


def _array_content(path: Path) -> tuple[Content, bool]:
    shapes = [array.shape for array in stored_arrays(path)]
    if path.suffix.lower() == ".npy" and (stack := stack_shape(shapes[0])):
        return ("map" if min(stack[1:]) >= _LEAST_SIDE else "other"), stack[0] > 1
    ranks = {len(s) for s in map(picture_shape, shapes) if s and min(s[:2]) >= _LEAST_SIDE}
    return "map" if 2 in ranks else "color" if ranks else "other", False


def _content(files: Sequence[Path]) -> tuple[Content, bool]:
    """What the first readable file holds, by its header, and whether it has many frames."""
    suffix = files[0].suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return "video", True
    if suffix in PHOTO_SUFFIXES:
        return "color", False
    for path in files[:3]:
        try:
            if suffix in ARRAY_SUFFIXES:
                return _array_content(path)
            if suffix in DUMP_SUFFIXES:
                kind, is_one_frame = dump_kind(path)
                return kind, not (is_one_frame and files[1:])
            return picture_mode(path), False
        except Exception:  # Reading the file, later, says what is wrong with it.
            continue
    return "unknown", False


def _role(content: Content, said: Modality | None, suffix: str, apart: bool) -> Modality | None:
    if content == "other":
        return said if apart else None
    if content == "unknown":
        usual: Modality = "rgb" if suffix in PICTURE_SUFFIXES else "depth"
        return said or (None if suffix in DUMP_SUFFIXES else usual)
    if content == "map":
        return "ir" if said == "ir" else "depth"
    return said or "rgb"


def _label(stem: str, with_numbers: bool) -> tuple[str, ...]:
    return tuple(word for word in take_words(stem) if with_numbers or not word.isdecimal())


def _unspelt(path: Path, pattern: str) -> list[str]:
    """A path's parts, less what the pattern spells out. Empty unless its end matches."""
    parts, pieces = list(path.absolute().parts), pattern.replace("\\", "/").strip("/").split("/")
    if len(pieces) > len(parts) or not all(map(fnmatch, parts[::-1], pieces[::-1])):
        return []
    for position, piece in enumerate(pieces, -len(pieces)):
        for spelt in re.split(r"\*|\?|\[.*?\]", piece):
            parts[position] = parts[position].replace(spelt, "", 1)
    return parts


class Classifier:
    """Sorts the files below `root` into series.

    Args:
        patterns: the user's own, for the streams that have one.
    """

    def __init__(
        self,
        root: Path,
        listing: Listing,
        patterns: Mapping[Modality, str],
    ) -> None:
        self.root, self.listing, self.patterns = root, listing, patterns
        self._stream_folders = {
            folder: [child.name for child in children if stream_named(child.name)]
            for folder, (_, children) in listing.items()
        }
        self._said_in = {
            f: set(map(stream_named, names)) for f, names in self._stream_folders.items()
        }
        self._runs = {folder: self._runs_in(files) for folder, (files, _) in listing.items()}
        self._below: dict[Path, set[Content]] = {}
        for folder, (_, children) in reversed(listing.items()):
            own = {content for _, content, _ in self._runs[folder].values()}
            self._below[folder] = own.union(*(self._below[child] for child in children))

    def _runs_in(self, files: list[Path]) -> dict[_RunName, tuple[list[Path], Content, bool]]:
        runs: dict[_RunName, list[Path]] = defaultdict(list)
        for path in files:
            if path.suffix.lower() in FRAME_SUFFIXES and not path.is_dir():
                roles = (role for role, pattern in self.patterns.items() if _unspelt(path, pattern))
                runs[NUMBER.sub("0", path.stem), path.suffix.lower(), next(roles, None)] += [path]
        return {name: (run, *_content(run)) for name, run in runs.items()}

    def series(self) -> list[Series]:
        found = [one for folder in self.listing for one in self._in_folder(folder)]
        for role, pattern in self.patterns.items():
            if not any(one.role == role for one in found):
                raise UserError(
                    f"files.{role}={pattern} matches no file in {self.root}. Give the end of a "
                    "path, with * for what varies, as in 'left_*.png' or 'cam1/*.png'."
                )
        return found

    def _is_stream_folder(self, folder: Path) -> bool:
        """Like depth/, or like take1_depth/ and images/ where another stream lies beside them."""
        said, beside = stream_named(folder.name), self._said_in.get(folder.parent, set())
        if folder == self.root or not (said or not take_name(folder.name)):
            return False
        if beside - {said}:
            return True
        # With no fellow stream in sight, a folder called depth can be a whole collection.
        holds_all = "map" in self._below[folder] and self._below[folder] & {"color", "video"}
        return bool(
            said and not take_name(folder.name) and (self._runs[folder.parent] or not holds_all)
        )

    def _has_one_take(self, home: Path) -> bool:
        """With one folder for each stream, as color_hd/ and depth_mm/, other words name no take."""
        names = self._stream_folders[home]
        return len(self._said_in[home]) == len(names) and len(set(map(take_words, names))) > 1

    def _in_folder(self, folder: Path) -> Iterator[Series]:
        runs = self._runs[folder]
        kinds = {content for _, content, _ in runs.values()}
        mixed = len({stream_named(template) for template, _, _ in runs} - {None}) > 1

        # The nearest folder that is one stream's speaks for the files below it.
        parts = folder.relative_to(self.root).parts
        chain = (self.root.joinpath(*parts[:n]) for n in range(len(parts), 0, -1))
        speaker = next(filter(self._is_stream_folder, chain), None)
        if speaker and not stream_named(speaker.name) and (mixed or {"color", "map"} <= kinds):
            speaker = None
        home = speaker.parent if speaker else folder
        above = len(home.relative_to(self.root).parts)
        own = parts[above + (speaker is not None and self._has_one_take(home)) :]
        place = (*parts[:above], *filter(None, map(take_name, own)))

        for (_, _, chosen), (files, content, whole) in runs.items():
            for run in [[path] for path in files] if whole else [files]:
                names = [speaker.name if speaker else "", run[0].stem][:: -1 if mixed else 1]
                if content == "map" and not kinds & {"color", "video"}:
                    names.append(folder.resolve().name)
                name = next(filter(stream_named, names), "")
                role = _role(content, stream_named(name), run[0].suffix.lower(), bool(speaker))
                naming = (stream_named(name) == role) * (1 + is_stream_name(name))
                if role in self.patterns:
                    role = None
                label = _label(run[0].stem, whole) if whole or not speaker else ()
                one = Series(run, content, role, naming, home, place, label, whole, bool(speaker))
                yield self._as_chosen(one, chosen) if chosen else one

    def _as_chosen(self, series: Series, role: Modality) -> Series:
        """What the user's pattern spells out names the stream, and the rest names the take."""
        first = series.files[0]
        parts = first.relative_to(self.root).parts
        *folders, name = _unspelt(first, self.patterns[role])[-len(parts) :]
        above = next((n for n, folder in enumerate(folders) if folder != parts[n]), None)
        series = replace(series, role=role, naming=3)
        if above is not None:
            home, place = self.root.joinpath(*parts[:above]), tuple(filter(None, folders))
            series = replace(series, home=home, place=place, apart=True)
        label = _label(name.removesuffix(first.suffix), series.whole)
        return replace(series, label=label if series.whole or not series.apart else ())
