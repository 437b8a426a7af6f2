"""From `source=` to the recordings that it names, and the files that it leaves unread."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rgbd_face.errors import UserError
from rgbd_face.files.arrays import ARRAY_SUFFIXES
from rgbd_face.files.listing import list_files, list_folders
from rgbd_face.files.out_folder import read_owners
from rgbd_face.sources.calibration import is_calibration
from rgbd_face.sources.dumps import DUMP_SUFFIXES
from rgbd_face.sources.folder import is_clock
from rgbd_face.sources.layout import Layout
from rgbd_face.sources.live import SCHEME
from rgbd_face.sources.recording import KINDS, Recording
from rgbd_face.sources.ros_storage import BAG_SUFFIXES
from rgbd_face.sources.series import Classifier, Listing
from rgbd_face.sources.settings import SourceSettings, is_camera_file
from rgbd_face.sources.stream_names import numbers_in, stream_named, take_words
from rgbd_face.sources.streams import COPY, Streams
from rgbd_face.structures.faces import Modality

_NO_PICTURE, _CONVERTED = "it holds no picture", "its conversion is read instead"
_NOTES: tuple[str, ...] = (
    ".txt",
    ".csv",
    ".json",
    ".yaml",
    ".yml",
    ".xml",
    ".md",
    ".html",
    ".log",
    ".wav",
    "",
)
_NOTES += (".py", ".m", ".sh", ".pdf", ".xlsx", ".db")
_FILES_SHOWN = 20


@dataclass(frozen=True)
class Survey:
    """What `source=` holds.

    unread: the files that belong to no recording, as rows of `reason`, `count` and some `files`.
    warnings: a line for each of those rows that may hold frames, and for streams left unpaired.
    """

    recordings: list[Recording]
    unread: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _is_ros2_bag(folder: Path) -> bool:
    return (folder / "metadata.yaml").is_file() and bool(
        list_files(folder, (*BAG_SUFFIXES, ".zstd"))
    )


def _own_results(folder: Path) -> set[Path]:
    """What this program wrote there, other than simulated recordings."""
    written = read_owners(folder).items()
    return {folder / name for name, (by, _) in written if by != "simulate" or name == "truth"}


def _walk(root: Path, enters: Callable[[Path], bool], with_results: bool = False) -> Listing:
    """Each folder once, even if links make a loop. A ROS 2 bag's folder counts as a file."""
    listing: Listing = {}
    waiting, seen, results = [root], {root.resolve()}, set()
    while waiting:
        files, folders = list_files(folder := waiting.pop()), list_folders(folder)
        results |= set() if with_results else _own_results(folder)
        files, folders = ([p for p in paths if p not in results] for paths in (files, folders))
        bags = list(filter(_is_ros2_bag, folders))
        listing[folder] = files + bags, []
        for child in folders:
            if child not in bags and enters(child) and child.resolve() not in seen:
                seen.add(child.resolve())
                listing[folder][1].append(child)
        waiting += listing[folder][1][::-1]
    return listing


def _named(root: Path, found: list[tuple[Path, Streams | None]]) -> list[Recording]:
    """Each gets the shortest of its possible names that no other has."""
    choices = []
    for path, streams in found:
        full = path.relative_to(root)
        names = [(full if path.is_dir() else full.with_suffix("")).as_posix(), full.as_posix()]
        if streams:
            titled = "/".join(filter(None, [*streams.place, streams.title]))
            is_export = streams.title and streams.whole - {"rgb"}
            brief = titled if is_export else "/".join(streams.place)
            names = [brief or root.resolve().name, titled or root.resolve().name, full.as_posix()]
        choices.append(names)
    for _ in range(3):
        uses = Counter(names[0] for names in choices)
        choices = [names[1:] if names[1:] and uses[names[0]] > 1 else names for names in choices]
    return [
        Recording(names[0], _location(path, streams), streams)
        for names, (path, streams) in zip(choices, found, strict=True)
    ]


def _location(first: Path, streams: Streams | None) -> Path:
    if streams is None:
        return first
    if streams.title and "depth" in streams.whole:
        return streams.files["depth"][0]
    return first.parent if len(first.parts) - len(streams.home.parts) > 2 else streams.home


def _report(root: Path, unread: Mapping[str, list[Path]]) -> tuple[list[dict[str, Any]], list[str]]:
    rows, warnings = [], []
    for reason, files in unread.items():
        names = [path.relative_to(root).as_posix() for path in files[:_FILES_SHOWN]]
        rows.append({"reason": reason, "count": len(files), "files": names})
        if reason not in (_NO_PICTURE, _CONVERTED, COPY):
            more = f" and {len(files) - 1} more like it" if files[1:] else ""
            warnings.append(f"Not read: {files[0]}{more}, since {reason}.")
    return rows, warnings


def _completed(streams: Streams, listing: Listing, clocks: set[Path], filled: set[Path]) -> Streams:
    """With its lists of times, and a doubt if it has a depth/ that is not among the `filled`."""
    folders = {files[0].parent for files in streams.files.values()} | {streams.home}
    for folder in [] if "depth" in streams.files else listing[streams.home][1]:
        if folder.name.lower() == "depth" and folder not in filled:
            streams.doubts["depth"] = (
                f"{folder} has no frames. They can be 16-bit pictures, arrays or raw dumps. "
                "modalities=[rgb] reads colour alone."
            )
    return replace(streams, clocks=tuple(sorted(c for c in clocks if c.parent in folders)))


def _why_unread(path: Path) -> str:
    suffix = path.suffix.lower()
    is_depth = "depth" in map(stream_named, [path.stem, path.parent.name]) and numbers_in(path.stem)
    if is_clock(path) or (suffix in _NOTES and not is_depth):
        return _NO_PICTURE
    return f"{suffix or 'a file with no suffix'} is not a format that is read"


def _survey_listing(root: Path, listing: Listing, patterns: Mapping[Modality, str]) -> Survey:
    order = {path: n for n, path in enumerate(p for files, _ in listing.values() for p in files)}
    clocks = set(filter(is_clock, order))
    frames = {f: ([p for p in ps if p not in clocks], below) for f, (ps, below) in listing.items()}
    series = Classifier(root, frames, patterns).series()
    layout = Layout(root, (one for one in series if one.role))
    unread: dict[str, list[Path]] = defaultdict(list, layout.unread)
    no_role = "it matches no pattern in files=" if patterns else "it is no stream that is read"
    for one in series:
        if one.role is None:
            unread[_NO_PICTURE if one.content == "other" else no_role] += one.files

    found: list[tuple[Path, Streams | None]] = [(path, None) for path in layout.singles]
    known = {path for one in series for path in one.files}
    filled = {
        above for folder in {path.parent for path in known} for above in (folder, *folder.parents)
    }
    for streams in layout.recordings:
        streams = _completed(streams, listing, clocks, filled)
        found.append((next(iter(streams.files.values()))[0], streams))
        known.update(streams.clocks)
    exports = {(path.parent, take_words(path.stem)) for path, streams in found if streams}
    for path in order:
        if path in known or is_camera_file(path) or is_calibration(path):
            continue
        suffix = path.suffix.lower()
        if suffix == ".xef" and (path.parent, take_words(path.stem)) in exports:
            unread[_CONVERTED].append(path)
        elif suffix in (*BAG_SUFFIXES, ".xef") or path.is_dir():
            found.append((path, None))
        else:
            unread[_why_unread(path)].append(path)
    rows, warnings = _report(root, unread)
    found.sort(key=lambda entry: order[entry[0]])
    return Survey(_named(root, found), rows, layout.warnings + warnings)


def _beside(path: Path, patterns: Mapping[Modality, str]) -> Iterable[Recording]:
    """The recordings of its folder that have depth, and of which `path` is a part."""
    with suppress(OSError, UserError):
        listing = _walk(
            path.parent,
            lambda child: child.parent == path.parent and bool(stream_named(child.name)),
        )
        recordings = _survey_listing(path.parent, listing, patterns).recordings
        return [
            r for r in recordings if r.streams and {path} & {*r.files, *(f.parent for f in r.files)}
        ]
    return []


def _survey_part(path: Path, alone: Survey, patterns: Mapping[Modality, str]) -> Survey:
    """`alone` is what a file or a stream's folder gives by itself."""
    for whole in _beside(path, patterns):
        assert whole.streams is not None
        if path.suffix.lower() in DUMP_SUFFIXES and whole.streams.whole:
            return Survey([replace(whole, name=path.stem, location=path)])
        depth = whole.streams.files.get("depth", [path])[0]
        if path not in (depth, depth.parent, *whole.streams.files.get("depth", [])):
            warning = (
                f"{path} is read without the depth beside it, such as {depth.name}. "
                f"source={path.parent} reads both."
            )
            return replace(alone, warnings=[*alone.warnings, warning])
    return alone


def _survey_file(path: Path) -> Survey:
    series = Classifier(path.parent, {path.parent: ([path], [])}, {}).series()
    is_array = path.suffix.lower() in (*DUMP_SUFFIXES, *ARRAY_SUFFIXES)
    for one in series:
        if is_array or one.content == "map":
            role = one.role or "depth"
            whole = frozenset([role] if one.whole else [])
            streams = Streams({role: [path]}, (), "", path.parent, whole)
            return Survey([Recording(path.stem, path, streams)])
    return Survey([Recording(path.stem, path)])


def survey(source: str | Path | None, settings: SourceSettings | None = None) -> Survey:
    """The recordings at or below `source` in counting order, and the files that none of them has.

    Each recording is named by its path below `source`, less the suffix. None is opened yet.
    """
    if not source:
        raise UserError(f"Give source=PATH. {KINDS}")
    if str(source).startswith(SCHEME):
        return Survey([Recording(str(source).replace("://", "-"), str(source))])
    root, patterns = Path(source).expanduser(), settings.files if settings else {}
    if not root.exists():
        raise UserError(f"source={source} does not exist. {KINDS}")
    if _is_ros2_bag(root):
        return Survey([Recording(root.resolve().name, root)])
    if not root.is_dir():
        found = _survey_file(root)
        has_own_depth = root.suffix.lower() in (*BAG_SUFFIXES, ".mkv", ".xef")
        return found if has_own_depth else _survey_part(root, found, patterns)
    for with_results in (False, True):
        found = _survey_listing(root, _walk(root, lambda _: True, with_results), patterns)
        if found.recordings:
            return _survey_part(root, found, patterns) if stream_named(root.name) else found
    raise UserError(" ".join([f"source={source} holds no recordings.", *found.warnings[:1], KINDS]))


def find_recordings(
    source: str | Path | None, settings: SourceSettings | None = None
) -> list[Recording]:
    """The recordings of `survey`."""
    return survey(source, settings).recordings
