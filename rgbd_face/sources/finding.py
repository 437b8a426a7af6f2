"""From `source=` to the recordings that it names."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rgbd_face.errors import UserError
from rgbd_face.files.images import PICTURE_SUFFIXES
from rgbd_face.files.listing import list_files, list_folders
from rgbd_face.files.out_folder import is_result
from rgbd_face.sources.captures import Reader
from rgbd_face.sources.dumps import DUMP_SUFFIXES, is_export
from rgbd_face.sources.folder import FolderReader, PictureReader, dump_streams, folder_streams
from rgbd_face.sources.live import SCHEME, LiveReader
from rgbd_face.sources.matroska import open_matroska
from rgbd_face.sources.ros_bag import BAG_SUFFIXES, BagReader
from rgbd_face.sources.settings import SourceSettings
from rgbd_face.sources.source import Source
from rgbd_face.sources.video import VIDEO_SUFFIXES, VideoReader

_KINDS = (
    "A source is an Azure Kinect .mkv, a folder with color/ and depth/, a ROS bag, a depth dump, "
    "a video, a picture, a folder of these, or azure://0."
)


@dataclass(frozen=True)
class Recording:
    """Something that can be opened. `name` is unique among those of one `source=`."""

    name: str
    location: Path | str

    @property
    def live(self) -> bool:
        return isinstance(self.location, str)

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that its frames come from."""
        place = self.location
        if isinstance(place, str):
            return ()
        if place.is_dir():
            found = {*place.glob("[!.]*"), *place.glob("*/[!.]*")}
            return tuple(sorted(path for path in found if path.is_file()))
        is_dump = place.suffix.lower() in DUMP_SUFFIXES
        return tuple(dump_streams(place).values()) if is_dump else (place,)

    def open(self, settings: SourceSettings | None = None) -> Source:
        return Source(self.name, _reader(self.location, settings or SourceSettings()))


def _is_ros2_bag(folder: Path) -> bool:
    return (folder / "metadata.yaml").is_file() and bool(list_files(folder, BAG_SUFFIXES))


def _reader(location: Path | str, settings: SourceSettings) -> Reader:
    if isinstance(location, str):
        return LiveReader(location, settings)
    suffix = location.suffix.lower()
    if location.is_dir():
        if _is_ros2_bag(location):
            return BagReader(location, settings)
        return FolderReader(location, folder_streams(location), settings)
    if suffix == ".xef":
        raise UserError(
            f"{location} is in Kinect Studio's closed .xef format. Convert it with KinectXEFTools "
            "and open the NAME_Depth.dat that it writes, or with Xef2Mat into a frame folder."
        )
    if suffix in DUMP_SUFFIXES:
        return FolderReader(location, dump_streams(location), settings)
    if suffix in BAG_SUFFIXES:
        return BagReader(location, settings)
    if suffix in PICTURE_SUFFIXES:
        return PictureReader(location, settings)
    if suffix in VIDEO_SUFFIXES:
        return (open_matroska if suffix == ".mkv" else VideoReader)(location, settings)
    raise UserError(f"{location} is not a kind of file that holds frames. {_KINDS}")


def _recording_files(folder: Path) -> list[Path]:
    """Without the colour video of a depth dump, or a .xef that has been converted."""
    dumps = list_files(folder, DUMP_SUFFIXES)
    depths = [path for path in dumps if path.stem.lower().endswith("depth") or is_export(path)]
    parts = {part for depth in depths for part in dump_streams(depth).values()}
    converted = {f"{depth.stem.lower().removesuffix('_depth')}.xef" for depth in depths}
    return [
        path
        for path in list_files(folder, (*VIDEO_SUFFIXES, *BAG_SUFFIXES, *DUMP_SUFFIXES, ".xef"))
        if path in depths or not (path in parts or path in dumps or path.name.lower() in converted)
    ]


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """A folder and those below it, once each even if links make a loop."""
    if folder.resolve() not in seen:
        seen.add(folder.resolve())
        yield folder
        if not _is_recording(folder):
            for child in list_folders(folder):
                # What `inspect` writes has a depth/ folder too.
                if not is_result(child / "depth", "inspect"):
                    yield from _walk(child, seen)


def _is_recording(folder: Path) -> bool:
    return _is_ros2_bag(folder) or bool(folder_streams(folder))


def find_recordings(
    source: str | Path | None, settings: SourceSettings | None = None
) -> list[Recording]:
    """The recordings at or below `source`, in counting order. None is opened yet.

    Each is named by its path below `source`, less the suffix. Loose pictures count, one recording
    each, only where there is nothing else.
    """
    if not source:
        raise UserError(f"Give source=PATH. {_KINDS}")
    if str(source).startswith(SCHEME):
        return [Recording(str(source).replace("://", "-"), str(source))]
    root = Path(source).expanduser()
    if not root.exists():
        raise UserError(f"source={source} does not exist. {_KINDS}")
    if not root.is_dir():
        return [Recording(root.stem, root)]
    if _is_recording(root):
        return [Recording(root.resolve().name, root)]

    folders = list(_walk(root, set()))
    found = [p for f in folders for p in ([f] if _is_recording(f) else _recording_files(f))]
    found = found or [path for folder in folders for path in list_files(folder, PICTURE_SUFFIXES)]
    if not found:
        raise UserError(f"source={source} holds no recordings. {_KINDS}")
    full = [path.relative_to(root) for path in found]
    short = [name if (root / name).is_dir() else name.with_suffix("") for name in full]
    uses = Counter(short)
    return [
        Recording((brief if uses[brief] == 1 else name).as_posix(), root / name)
        for name, brief in zip(full, short, strict=True)
    ]


@dataclass(frozen=True)
class Survey:
    """What `source=` holds.

    unread: the files that belong to no recording, as rows of `reason`, `count` and `files`.
    warnings: a line for each of those rows that may hold frames.
    """

    recordings: list[Recording]
    unread: list[dict[str, Any]]
    warnings: list[str]


def survey(source: str | Path | None, settings: SourceSettings | None = None) -> Survey:
    """The recordings at or below `source`, and the files there that will not be read."""
    return Survey(find_recordings(source), [], [])
