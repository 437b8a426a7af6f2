"""Recordings whose streams are separate files: frame folders, dumps, exports, single pictures."""

import heapq
from collections.abc import Generator, Iterable, Iterator, Mapping
from functools import cache, partial
from math import prod
from pathlib import Path

import numpy as np
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.arrays import ARRAY_SUFFIXES, stored_arrays
from rgbd_face.files.images import is_plain_jpeg, read_map, read_rgb
from rgbd_face.files.limits import check_size
from rgbd_face.files.listing import list_files
from rgbd_face.sources import numbering
from rgbd_face.sources.calibration import KINECT_V2_DEPTH, Size, find_calibration
from rgbd_face.sources.captures import DEFAULT_FPS, Picture, Reader, Shot
from rgbd_face.sources.dumps import (
    DUMP_SUFFIXES,
    dumped_frames,
    is_export,
    read_dumped_frame,
    stacked_frames,
)
from rgbd_face.sources.settings import SourceSettings, with_camera_file
from rgbd_face.sources.stream_names import stream_named
from rgbd_face.sources.streams import Streams
from rgbd_face.sources.units import refuse_levels
from rgbd_face.sources.video import VIDEO_SUFFIXES, count_frames, video_shots
from rgbd_face.structures.faces import MODALITIES, Modality


def is_clock(path: Path) -> bool:
    """Xef2Mat's list of the frames' times: TimeSteps.mat, or TimeStamp_depth.mat in its fork."""
    name = path.name.lower()
    return name.startswith(("timestep", "timestamp")) and name.endswith(".mat")


def _read_clock(path: Path) -> list[float]:
    """Seconds, from milliseconds that are kept in 16 bits and so wrap round."""
    try:
        (array,) = stored_arrays(path)
        check_size(prod(array.shape), 1, path)
        ticks = np.asarray_chkfinite(array.read(), float).ravel()
    except Exception as error:
        raise UserError(f"{path} is no list of times ({error}). Set pairing=order.") from None
    return (np.unwrap(ticks, period=1 << 16) / 1000).tolist()


def _read_frame(path: Path, modality: Modality) -> Tensor | bytes:
    if path.suffix.lower() in DUMP_SUFFIXES:
        return read_dumped_frame(path, modality)
    if modality != "rgb":
        return read_map(path)
    # A plain JPEG goes to the decoder that videos use, which is the quicker.
    return path.read_bytes() if is_plain_jpeg(path) else read_rgb(path)


class FolderReader(Reader):
    """Pairs streams by the numbers or times in their file names, or else by order."""

    pairing_remedy = f"Name the files of one moment with one number. {numbering.BY_ORDER}"

    def __init__(self, location: Path, streams: Streams, settings: SourceSettings) -> None:
        super().__init__(location, settings)
        self.settings = with_camera_file(settings, streams.home, self.warnings)
        self.assume(calibration=find_calibration(streams.home))
        self.files: dict[Modality, list[Path]] = {}
        self.dumps: dict[Modality, list[Picture]] = {}
        self.videos: dict[Modality, Path] = {}
        self.counts: dict[Modality, int] = {}
        self.cut_short = self.exported = False
        for modality in (m for m in MODALITIES if m in self.settings.modalities):
            if modality in streams.doubts:
                raise UserError(streams.doubts[modality])
            if modality in streams.files:
                self._add_stream(modality, streams.files[modality], modality in streams.whole)
        self.modalities = tuple(self.counts)
        most = max(self.counts.values(), default=0)
        self.length = None if self.videos else most

        fps = self.settings.fps or DEFAULT_FPS
        self.numbering = self._number(streams, fps)
        self.tolerance, self.timed = self.numbering.tolerance, self.numbering.fps is not None
        self.still = most == 1
        self.fps_assumed = not (self.still or self.timed or self.settings.fps)
        if self.fps_assumed:
            self.warn(
                f"{location} has no time stamps, so {fps:g} frames a second were assumed. "
                "If you know the rate, set fps=."
            )
        self.assume(fps=self.numbering.fps or fps)
        index_files = {path.name.lower() for path in list_files(streams.home, (".txt",))}
        self.tum_style = self.timed or "depth.txt" in index_files

    def _add_stream(self, modality: Modality, files: list[Path], whole: bool) -> None:
        first, suffix = files[0], files[0].suffix.lower()
        self.modes[modality] = suffix
        self.origins[modality] = f"{first} to {files[-1].name}" if files[1:] else str(first)
        if not whole:
            self.files[modality], self.counts[modality] = files, len(files)
        elif suffix in VIDEO_SUFFIXES:
            self.videos[modality] = first
            self.counts[modality], fps = count_frames(first)
            self.assume(fps=fps)
        elif suffix in ARRAY_SUFFIXES:
            self.dumps[modality] = stacked_frames(first)
        else:
            self.dumps[modality], cut_short = dumped_frames(first, modality)
            if is_export(first):
                self.exported = True
                self.assume(depth_scale=1000, mirrored=True, fps=DEFAULT_FPS)
            if cut_short:
                self.cut_short = True
                self.warn(
                    f"{first} is cut short, or is not of Kinect v2 frames. "
                    f"Its {len(self.dumps[modality])} whole frames were read."
                )
        if modality in self.dumps:
            self.counts[modality] = len(self.dumps[modality])

    def _number(self, streams: Streams, fps: float) -> numbering.Numbering:
        counts = self.counts
        # A dump that lost its end explains its own shortfall, so order still holds.
        if self.settings.pairing == "order" or (self.cut_short and not self.files):
            return numbering.by_order(counts, fps)
        clocks = {stream_named(path.stem): _read_clock(path) for path in streams.clocks}
        times = {m: clocks.get(m) or clocks.get(None, []) for m in counts}
        if clocks and all(len(times[modality]) == count for modality, count in counts.items()):
            return numbering.by_clock(times, fps)
        if self.exported and "rgb" in self.videos and len(set(counts.values())) > 1:
            spread = numbering.by_spreading(counts, fps, streams.home)
            self.warn(
                f"{self.location} has {counts['rgb']} colour frames and {counts['depth']} of "
                "depth, and no times to say where they part. The shorter was spread evenly, so a "
                f"pair can be up to {abs(counts['rgb'] - counts['depth']) / fps:.2f} s apart."
            )
            return spread
        unnamed = {m: count for m, count in counts.items() if m not in self.files}
        return numbering.by_name(self.files, unnamed, fps, streams.home)

    def is_transposed(self, modality: Modality, sizes: Mapping[Modality, Size]) -> bool:
        """MATLAB fills columns first, so a camera's buffer that is saved as it is ends up so."""
        (width, height), color = sizes[modality], sizes.get("rgb")
        if modality == "rgb" or self.modes[modality] not in ARRAY_SUFFIXES or width >= height:
            return False
        if color:
            return color[0] > color[1]
        return self.modes[modality] == ".mat" and (height, width) == KINECT_V2_DEPTH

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
            pictures = (shot.picture for shot in video_shots(self.videos[modality], modality, self))
        return (Shot(t, modality, picture) for t, picture in zip(times, pictures, strict=False))

    def shots(self) -> Generator[Shot, None, None]:
        yield from heapq.merge(*map(self._stream, self.modalities), key=lambda shot: shot.time)


class PictureReader(Reader):
    """One colour picture, as a recording of one frame."""

    still = True
    length = 1

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self._picture = cache(partial(read_rgb, path))  # Opening it decodes it too.
        self.modalities = ("rgb",)
        self.modes, self.origins = {"rgb": path.suffix.lower()}, {"rgb": str(path)}
        self.assume(sensor="colour picture")

    def shots(self) -> Generator[Shot, None, None]:
        yield Shot(0.0, "rgb", self._picture)
