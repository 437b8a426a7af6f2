"""Azure Kinect recordings, read without the SDK."""

import re
import struct
from collections.abc import Generator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rgbd_face.errors import UserError
from rgbd_face.sources.calibration import AZURE_DEPTH_MODES, Size, parse_azure
from rgbd_face.sources.captures import Reader, Shot, in_time_order
from rgbd_face.sources.settings import SourceSettings
from rgbd_face.sources.video import VideoReader, frame_rate, open_video, read_tracks
from rgbd_face.structures.faces import Modality

_TITLES: dict[str, Modality] = {"COLOR": "rgb", "DEPTH": "depth", "IR": "ir", "DEPTH_IR": "ir"}
_IMU_SAMPLE = struct.Struct("<8x3f20x")  # A time and the acceleration, then those of the gyroscope.
_SEGMENT_ID = bytes.fromhex("18538067")


def is_cut_short(path: Path) -> bool:
    """Whether a Matroska file lacks the length that a recorder writes into it on closing.

    FFmpeg does not say: a truncated file just ends early.
    """
    with path.open("rb") as file:
        before, found, after = file.read(256).partition(_SEGMENT_ID)
    if not after:
        return False
    width = 9 - after[0].bit_length()  # The position of the first 1 bit is the number's length.
    length = int.from_bytes(after[:width]) - (1 << 7 * width)
    return length == 0 or len(before + found) + width + length > path.stat().st_size


class AzureReader(Reader):
    """Tracks are found by title, since with colour off depth is the first and looks like IR."""

    timed = True

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self.path = path
        self.tracks: dict[int, Modality] = {}
        with open_video(path) as container:
            tags = {name.upper(): value for name, value in container.metadata.items()}
            for stream in container.streams.video:
                modality = _TITLES.get(stream.metadata.get("title", "").upper())
                if modality is None:
                    continue
                if stream.codec_context is None:
                    raise UserError(f"{path} has a damaged {modality} track. Copy it again.")
                self.tracks[stream.index] = modality
                mode = stream.metadata.get(f"K4A_{modality.replace('rgb', 'color').upper()}_MODE")
                size = stream.codec_context.width, stream.codec_context.height
                if modality == "depth" and size in AZURE_DEPTH_MODES:
                    mode = AZURE_DEPTH_MODES[size][0]
                self.origins[modality] = f"track {stream.metadata['title']} of {path}"
                self.modes[modality] = mode or stream.name
            self.embedded = next(
                (s.data for s in container.streams.attachments if s.name == "calibration.json"),
                None,
            )
            fps = frame_rate(container.streams.video[0])
        self.modalities = tuple(self.tracks.values())
        self.tolerance = 0.5 / fps
        delay = tags.get("K4A_DEPTH_DELAY_NS", "0")
        if not re.fullmatch(r"-?[0-9]{1,12}", delay):
            raise UserError(f"{path} has a damaged K4A_DEPTH_DELAY_NS tag. Copy it again.")
        self.depth_delay = int(delay) / 1e9
        self.assume(sensor="Azure Kinect", fps=fps, depth_scale=1000)
        self.assume(registered=False, mirrored=False)
        self.assume(simulated=tags.get("RGBD_FACE_SIMULATED") == "1")

    def shots(self) -> Generator[Shot, None, None]:
        tracks = {i: name for i, name in self.tracks.items() if name in self.settings.modalities}
        shots = (
            shot if shot.modality == "rgb" else shot._replace(time=shot.time - self.depth_delay)
            for shot in read_tracks(self.path, tracks, self)
        )
        yield from in_time_order(shots, lag=abs(self.depth_delay) + 4 * self.tolerance)

    def upward(self) -> tuple[float, float] | None:
        import av

        readings = []
        with open_video(self.path) as container, suppress(av.FFmpegError):
            tracks = [s for s in container.streams.subtitles if s.metadata.get("title") == "IMU"]
            # Other tracks' packets count too, so that an empty IMU track does not cost a pass.
            for packet in islice(container.demux(), 100) if tracks else ():
                if packet.stream_index == tracks[0].index and packet.size >= _IMU_SAMPLE.size:
                    readings.append(_IMU_SAMPLE.unpack_from(bytes(packet)))
        if not readings:
            return None
        # The accelerometer's y points to the picture's left, and its z down.
        _, left, down = np.median(readings, axis=0) / 9.81
        return -left, down

    def calibration(self, color: Size | None, depth: Size | None) -> dict[str, Any]:
        if self.settings.calibration or self.embedded is None:
            return super().calibration(color, depth)
        return parse_azure(self.embedded, color, depth, f"The attachment of {self.path}")


def open_matroska(path: Path, settings: SourceSettings) -> Reader:
    """An Azure Kinect recording, or else an ordinary video."""
    reader: Reader = AzureReader(path, settings)
    if not reader.modalities:
        reader = VideoReader(path, settings)
    if is_cut_short(path):
        reader.warn(
            f"{path} is cut short: it was truncated, or its recorder never closed it. "
            "Its whole frames were read."
        )
    return reader
