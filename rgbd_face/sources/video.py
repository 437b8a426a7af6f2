"""Video files, through PyAV."""

import math
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.images import check_header, from_numbers, with_end_marker
from rgbd_face.files.limits import MAX_PIXELS, TOO_LARGE, check_size
from rgbd_face.sources.captures import DEFAULT_FPS, Picture, Reader, Shot
from rgbd_face.sources.display import Deinterlacer, Display
from rgbd_face.sources.settings import SourceSettings
from rgbd_face.sources.stream_names import stream_named
from rgbd_face.structures.faces import Modality

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

VIDEO_SUFFIXES: tuple[str, ...] = (".mkv", ".mp4", ".avi", ".mov", ".webm", ".m4v", ".mpg", ".wmv")
VIDEO_SUFFIXES += (".mts", ".m2ts", ".ts", ".mpeg", ".vob", ".flv", ".3gp", ".h264")
# Early Azure recorders labelled 16-bit maps as YUY2.
_BYTE_ORDERS = {"gray16be": ">", "gray16le": "<", "yuyv422": "<"}
# Unrestricted, FFmpeg takes a text file for a playlist, and opens whatever that names.
_CONTAINERS = {"format_whitelist": "matroska,mov,avi,asf,flv,mpeg,mpegts,mpegvideo,m4v,h264,hevc"}
# A step back in time of more seconds than this is not just frames out of order.
_RESTART = 0.25
# A frame can state another size than its track does.
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
_per_thread = threading.local()


@contextmanager
def open_video(path: Path) -> Iterator["InputContainer"]:
    import av

    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer, not the recording. Run `git lfs pull`.")
    try:
        container = av.open(str(path.absolute()), options=DECODER_OPTIONS | _CONTAINERS)
    except av.FFmpegError as error:
        raise UserError(
            f"{path} is not a video, or is cut short before its first frame ({error.strerror}). "
            "Copy it again."
        ) from None
    with container:
        if not (container.streams.video and container.streams.video[0].codec_context):
            raise UserError(
                f"{path} has no video track that can be decoded. Is it cut short? Copy it again."
            )
        for stream in container.streams.video:
            if stream.codec_context:
                # FFmpeg has by now cleared a size that is over its limit.
                if not stream.codec_context.width:
                    raise UserError(f"{path} has frames that are damaged, or {TOO_LARGE}.")
                check_size(stream.codec_context.width, stream.codec_context.height, path)
                stream.codec_context.options = dict(DECODER_OPTIONS)
        yield container


def frame_rate(stream: "VideoStream") -> float:
    return float(stream.average_rate or stream.guessed_rate or DEFAULT_FPS)


def _color(frame: "VideoFrame") -> Tensor:
    from av.video.reformatter import VideoReformatter

    if not hasattr(_per_thread, "reformatter"):  # Setting one up takes as long as using it.
        _per_thread.reformatter = VideoReformatter()
    rgb = _per_thread.reformatter.reformat(frame, format="rgb24")
    return torch.from_numpy(rgb.to_ndarray()).permute(2, 0, 1)


def _decode_jpeg(jpeg: bytes) -> Tensor:
    """On the host for any device: a GPU's decoder gives other pixels, and so other faces."""
    import av

    check_header(jpeg)
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = dict(DECODER_OPTIONS)
    try:
        (frame,) = decoder.decode(av.Packet(with_end_marker(jpeg, jpeg)))
    except (av.FFmpegError, ValueError):
        raise UserError("its JPEG cannot be decoded.") from None
    return _color(frame)


def read_picture(picture: Picture) -> Tensor:
    stored = picture()
    return _decode_jpeg(stored) if isinstance(stored, bytes) else stored


def _map(frame: "VideoFrame", modality: Modality) -> Tensor:
    name = frame.format.name
    if name in _BYTE_ORDERS:
        values = np.frombuffer(cast(bytes, frame.planes[0]), f"{_BYTE_ORDERS[name]}u2")
        return from_numbers(values.reshape(frame.height, -1)[:, : frame.width])
    if modality == "ir":
        return from_numbers(frame.to_ndarray(format="gray"))
    raise UserError(
        f"its depth is {name} video, and not 16-bit values. Export it as 16-bit PNG files, or "
        "read colour alone with modalities=[rgb]."
    )


def _damaged(reason: str) -> Tensor:
    raise UserError(reason)


def _pictures(
    packet: "Packet", modality: Modality, deinterlace: Deinterlacer
) -> Iterator[tuple[int | None, Picture]]:
    import av

    assert packet.stream is not None
    if modality == "rgb" and packet.stream.codec_context.name == "mjpeg":
        if packet.size:  # Left encoded, to be decoded by several threads.
            yield packet.pts, partial(bytes, packet)
        return
    try:
        for frame in [*packet.decode(), *[None] * (packet.size == 0)]:
            if modality == "rgb":
                yield from ((pts, partial(_color, whole)) for pts, whole in deinterlace(frame))
            elif frame:
                yield frame.pts, partial(_map, frame, modality)
    except av.FFmpegError as error:
        yield packet.pts, partial(_damaged, f"its video data is invalid ({error.strerror})")


def read_tracks(path: Path, tracks: Mapping[int, Modality], reader: Reader) -> Iterator[Shot]:
    """The pictures of the given streams, in the order stored. Damage is reported to `reader`."""
    import av

    with open_video(path) as container:
        streams = [stream for stream in container.streams.video if stream.index in tracks]
        latest, deinterlace = dict.fromkeys(tracks, 0.0), Deinterlacer()
        periods = {stream.index: 1 / frame_rate(stream) for stream in streams}
        try:
            for packet in container.demux(tuple(streams)):
                index = packet.stream_index
                if packet.is_corrupt:
                    reader.warn(f"{path} is cut short or damaged. Its whole frames were read.")
                    continue
                for pts, picture in _pictures(packet, tracks[index], deinterlace):
                    stamped = None if pts is None else float(pts * (packet.time_base or 0))
                    latest[index] = latest[index] + periods[index] if stamped is None else stamped
                    yield Shot(latest[index], tracks[index], picture)
        except av.FFmpegError as error:
            reader.warn(f"{path} is cut short by damage ({error.strerror}), and was read to there.")


def video_shots(path: Path, modality: Modality, reader: Reader) -> Iterator[Shot]:
    """The first video track of a file. Colour is as a player shows it, and of one size."""
    with open_video(path) as container:
        stream, display = container.streams.video[0], Display.of(container)
        index, period = stream.index, 1 / frame_rate(stream)
    if modality == "rgb":
        reader.stretch[None] = display.stretch(display.stored)

    def show(picture: Picture, number: int) -> Tensor:
        rgb = read_picture(picture)
        if (stored := (rgb.shape[2], rgb.shape[1])) != display.stored:
            reader.stretch[number] = display.stretch(stored)
        return display.show(rgb)

    latest, offset = -math.inf, 0.0
    for number, (time, _, picture) in enumerate(read_tracks(path, {index: modality}, reader)):
        if time + offset < latest - _RESTART:  # Clips that were joined each have their own clock.
            offset = latest + period - time
        latest = time + offset
        shown = partial(show, picture, number) if modality == "rgb" else picture
        yield Shot(latest, modality, shown)


def count_frames(path: Path) -> tuple[int, float]:
    """How many frames the first video track holds, without decoding them, and its rate."""
    import av

    with open_video(path) as container:
        stream, count = container.streams.video[0], 0
        with suppress(av.FFmpegError):  # Reading stops at the same damage, and reports it.
            for packet in container.demux(stream):
                count += packet.size > 0
        return count, frame_rate(stream)


class VideoReader(Reader):
    """An ordinary video: colour, or 16-bit depth or infrared."""

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self.path = path
        with open_video(path) as container:
            stream = container.streams.video[0]
            modality: Modality = "rgb"
            if stream.codec_context.format and stream.codec_context.format.name.startswith(
                "gray16"
            ):
                modality = "ir" if stream_named(path.stem) == "ir" else "depth"
            self.modalities = (modality,)
            self.modes, self.origins = {modality: stream.name}, {modality: str(path)}
            sensor = "colour video" if modality == "rgb" else None
            self.assume(sensor=sensor, fps=frame_rate(stream))

    def shots(self) -> Generator[Shot, None, None]:
        yield from video_shots(self.path, self.modalities[0], self)
