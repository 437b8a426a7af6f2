"""Something that can be opened, and the reader that opens it."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rgbd_face.errors import UserError
from rgbd_face.files.images import PICTURE_SUFFIXES
from rgbd_face.files.listing import list_files
from rgbd_face.sources.calibration import calibration_files, is_calibration
from rgbd_face.sources.captures import Reader
from rgbd_face.sources.folder import FolderReader, PictureReader
from rgbd_face.sources.live import LiveReader
from rgbd_face.sources.matroska import open_matroska
from rgbd_face.sources.ros_bag import BagReader
from rgbd_face.sources.ros_storage import BAG_SUFFIXES
from rgbd_face.sources.settings import SourceSettings, is_camera_file, with_camera_file
from rgbd_face.sources.source import Source
from rgbd_face.sources.streams import Streams
from rgbd_face.sources.video import VIDEO_SUFFIXES, VideoReader

KINDS = (
    "A source is an Azure Kinect .mkv, a folder of colour and depth frames, a ROS bag, "
    "a depth dump, a video, a picture, a folder of these, or azure://0."
)


def _camera_files(folder: Path) -> list[Path]:
    found = list_files(folder, (".json", ".yaml", ".yml"))
    found = [path for path in found if is_camera_file(path) or is_calibration(path)]
    with suppress(UserError, OSError):  # Opening says what is wrong.
        if named := with_camera_file(SourceSettings(), folder, []).calibration:
            found += calibration_files(named)
    return found


@dataclass(frozen=True)
class Recording:
    """Something that can be opened. `name` is unique among those of one `source=`.

    location: its file, folder or address. Several recordings can share a folder.
    streams: its files, if it has several.
    """

    name: str
    location: Path | str
    streams: Streams | None = field(default=None, compare=False, repr=False)

    @property
    def live(self) -> bool:
        return isinstance(self.location, str)

    @property
    def is_photo(self) -> bool:
        """Whether it is one picture file, with no depth beside it."""
        place = self.location
        is_picture = isinstance(place, Path) and place.suffix.lower() in PICTURE_SUFFIXES
        return is_picture and not self.streams

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that its frames come from, and those beside them that describe its camera."""
        place = self.location
        if self.streams:
            frames = (path for files in self.streams.files.values() for path in files)
            return (*frames, *self.streams.clocks, *_camera_files(self.streams.home))
        if isinstance(place, str):
            return ()
        if place.is_dir():
            return (*list_files(place), *_camera_files(place))
        return (
            place,
            *(_camera_files(place.parent) if place.suffix.lower() in BAG_SUFFIXES else []),
        )

    def open(self, settings: SourceSettings | None = None) -> Source:
        return Source(self.name, self._reader(settings or SourceSettings()))

    def _reader(self, settings: SourceSettings) -> Reader:
        location = self.location
        if isinstance(location, str):
            return LiveReader(location, settings)
        if self.streams:
            return FolderReader(location, self.streams, settings)
        suffix = location.suffix.lower()
        if suffix in BAG_SUFFIXES or location.is_dir():
            return BagReader(location, settings)
        if suffix in PICTURE_SUFFIXES:
            return PictureReader(location, settings)
        if suffix in VIDEO_SUFFIXES:
            return (open_matroska if suffix == ".mkv" else VideoReader)(location, settings)
        if suffix == ".xef":
            raise UserError(
                f"{location} is in Kinect Studio's closed .xef format. Convert it with "
                "KinectXEFTools or Xef2Mat, and give the folder that they write."
            )
        raise UserError(f"{location} is not a kind of file that holds frames. {KINDS}")
