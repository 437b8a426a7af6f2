"""Recordings whose streams are separate files: frame folders, dumps, exports, single pictures."""

import heapq
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.images import MAP_SUFFIXES, PICTURE_SUFFIXES, is_plain_jpeg, read_map, read_rgb
from rgbd_face.files.listing import find_folder, list_files
from rgbd_face.sources.calibration import find_calibration
from rgbd_face.sources.captures import DEFAULT_FPS, Picture, Reader, Shot
from rgbd_face.sources.dumps import DUMP_SUFFIXES, dumped_frames, is_export, read_dumped_frame
from rgbd_face.sources.numbering import BY_ORDER, by_name, by_order
from rgbd_face.sources.settings import SourceSettings, with_camera_file
from rgbd_face.sources.units import refuse_levels
from rgbd_face.sources.video import VIDEO_SUFFIXES, color_shots, count_frames
from rgbd_face.structures.faces import Modality

Streams = dict[Modality, Path]

_NAMES: dict[Modality, tuple[str, ...]] = {
    "rgb": ("color", "rgb", "colour"),
    "depth": ("depth",),
    "ir": ("ir", "infrared"),
}


def folder_streams(folder: Path) -> Streams:
    """Where a frame folder keeps each stream: a subfolder, or a file like color.avi or depth.raw.

    Empty if the folder is not a frame folder.
    """
    files = list_files(folder, (*VIDEO_SUFFIXES, *DUMP_SUFFIXES))
    streams: Streams = {}
    for modality, names in _NAMES.items():
        named = (path for path in files if path.stem.lower() in names)
        if place := find_folder(folder, *names) or next(named, None):
            streams[modality] = place
    videos = [p for p in files if p.suffix.lower() in VIDEO_SUFFIXES and p not in streams.values()]
    if "rgb" in streams or not videos:
        return streams
    return {"rgb": videos[0], **streams} if "depth" in streams and len(videos) == 1 else {}


def dump_streams(depth: Path) -> Streams:
    """A depth dump, like NAME_Depth.dat, and the streams beside it, like NAME_RGB.avi."""
    name = re.sub(r"[-_. ]?depth$", "", depth.stem.lower())
    files = {p.stem.lower(): p for p in list_files(depth.parent, (*VIDEO_SUFFIXES, *DUMP_SUFFIXES))}
    endings = {"rgb": (*_NAMES["rgb"], "video", ""), "ir": _NAMES["ir"]}
    streams: Streams = {"depth": depth}
    for modality in ("rgb", "ir"):
        stems = (name + gap + word for word in endings[modality] for gap in ("_", "-", " ", ""))
        if beside := [files[stem] for stem in stems if files.get(stem, depth) != depth]:
            streams[modality] = beside[0]
    return streams


def _read_frame(path: Path, modality: Modality) -> Tensor | bytes:
    if path.suffix.lower() in DUMP_SUFFIXES:
        return read_dumped_frame(path, modality)
    if modality != "rgb":
        return read_map(path)
    # A plain JPEG goes to the decoder that videos use, which is the quicker.
    return path.read_bytes() if is_plain_jpeg(path) else read_rgb(path)


def _frame_files(place: Path, modality: Modality) -> list[Path]:
    if not place.is_dir():
        return [place]
    frames = (*(PICTURE_SUFFIXES if modality == "rgb" else MAP_SUFFIXES), *DUMP_SUFFIXES)
    files = list_files(place, frames) or list_files(place, VIDEO_SUFFIXES)
    if files and files[0].suffix.lower() in VIDEO_SUFFIXES and len(files) > 1:
        raise UserError(f"{place} holds {len(files)} videos. Give each recording its own folder.")
    if not files and modality != "ir":
        raise UserError(f"{place} has no frames. They can be {', '.join(frames)} files.")
    return files


class FolderReader(Reader):
    """Pairs streams by the numbers or times in their file names, or else by order."""

    pairing_remedy = f"Name the files of one moment with one number. {BY_ORDER}"

    def __init__(
        self, location: Path, streams: Mapping[Modality, Path], settings: SourceSettings
    ) -> None:
        super().__init__(location, settings)
        folder = location if location.is_dir() else location.parent
        self.settings = with_camera_file(settings, folder, self.warnings)
        self.assume(calibration=find_calibration(folder))
        self.files: dict[Modality, list[Path]] = {}
        self.dumps: dict[Modality, list[Picture]] = {}
        self.video: Path | None = None
        self.counts: dict[Modality, int] = {}
        self.cut_short = False
        for modality, place in streams.items():
            if modality in self.settings.modalities and (files := _frame_files(place, modality)):
                self._add_stream(modality, files)
        self.modalities = tuple(self.counts)

        fps = self.settings.fps or DEFAULT_FPS
        # A dump that lost its end explains its own shortfall, so order still holds.
        if self.settings.pairing == "order" or (self.cut_short and not self.files):
            self.numbering = by_order(self.counts, fps)
        else:
            unnamed = {m: count for m, count in self.counts.items() if m not in self.files}
            self.numbering = by_name(self.files, unnamed, fps, location)
        self.tolerance, self.timed = self.numbering.tolerance, self.numbering.fps is not None
        self.still = max(self.counts.values(), default=0) == 1
        self.fps_assumed = not (self.still or self.timed or self.settings.fps)
        if self.fps_assumed:
            self.warn(
                f"{location} has no time stamps, so {fps:g} frames a second were assumed. "
                "If you know the rate, set fps=."
            )
        self.assume(fps=self.numbering.fps or fps)
        index_files = {path.name.lower() for path in list_files(folder, (".txt",))}
        self.tum_style = self.timed or "depth.txt" in index_files

    def _add_stream(self, modality: Modality, files: list[Path]) -> None:
        first, suffix = files[0], files[0].suffix.lower()
        self.modes[modality] = suffix
        if suffix in VIDEO_SUFFIXES:
            if modality != "rgb":
                raise UserError(
                    f"{first}: {modality} is not read from video, which rarely keeps its values. "
                    f"Save the frames as 16-bit PNG files in a folder named {modality}."
                )
            self.video = first
            self.counts[modality], fps = count_frames(first)
            self.assume(fps=fps)
        elif suffix in DUMP_SUFFIXES and len(files) == 1:
            self.dumps[modality], cut_short = dumped_frames(first, modality)
            self.counts[modality] = len(self.dumps[modality])
            if is_export(first):
                self.assume(depth_scale=1000, mirrored=True)
            if cut_short:
                self.cut_short = True
                self.warn(
                    f"{first} is cut short, or is not of Kinect v2 frames. "
                    f"Its {self.counts[modality]} whole frames were read."
                )
        else:
            self.files[modality], self.counts[modality] = files, len(files)

    def _picture(self, path: Path, modality: Modality) -> Tensor | bytes:
        picture = _read_frame(path, modality)
        if modality == "depth" and isinstance(picture, Tensor):
            refuse_levels(self, picture)  # Each file has its own type, whatever the first had.
        return picture

    def _stream(self, modality: Modality) -> Iterator[Shot]:
        times = self.numbering.times[modality]
        pictures: Iterable[Picture]
        if modality in self.files:
            timed_files = sorted(zip(times, self.files[modality], strict=True))
            times = [time for time, _ in timed_files]
            pictures = (partial(self._picture, path, modality) for _, path in timed_files)
        elif modality in self.dumps:
            pictures = self.dumps[modality]
        else:
            assert self.video is not None
            pictures = (shot.picture for shot in color_shots(self.video, self))
        return (Shot(t, modality, picture) for t, picture in zip(times, pictures, strict=False))

    def shots(self) -> Generator[Shot, None, None]:
        yield from heapq.merge(*map(self._stream, self.modalities), key=lambda shot: shot.time)


class PictureReader(Reader):
    """One colour picture, as a recording of one frame."""

    still = True

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self.path = path
        self.modalities = ("rgb",)
        self.assume(sensor="colour picture")

    def shots(self) -> Generator[Shot, None, None]:
        yield Shot(0.0, "rgb", partial(read_rgb, self.path))
