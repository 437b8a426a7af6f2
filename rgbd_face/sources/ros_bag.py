"""ROS 1 and ROS 2 bags, as iai_kinect2 and other depth camera drivers publish them."""

from collections import Counter
from collections.abc import Generator, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.images import from_numbers, read_map, read_rgb
from rgbd_face.files.limits import check_size
from rgbd_face.sources.calibration import find_calibration
from rgbd_face.sources.captures import DEFAULT_FPS, MAX_SKEW, Reader, Shot, in_time_order
from rgbd_face.sources.numbering import BY_ORDER
from rgbd_face.sources.ros_storage import VIEWER_PICTURES, Message, messages, open_bag
from rgbd_face.sources.ros_topics import (
    MOVED,
    choose_topics,
    lens_topic,
    read_lens,
    tf_pose,
    viewer_pose,
)
from rgbd_face.sources.settings import Lens, SourceSettings, with_camera_file
from rgbd_face.structures.faces import Modality

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
# Each encoding's sample type, its channels, and those to keep.
_ENCODINGS = {
    "rgb8": ("u1", 3, [0, 1, 2]),
    "bgr8": ("u1", 3, [2, 1, 0]),
    "rgba8": ("u1", 4, [0, 1, 2]),
    "bgra8": ("u1", 4, [2, 1, 0]),
    "8UC3": ("u1", 3, [2, 1, 0]),
    "8UC4": ("u1", 4, [2, 1, 0]),
    "mono8": ("u1", 1, [0]),
    "8UC1": ("u1", 1, [0]),
    "mono16": ("u2", 1, [0]),
    "16UC1": ("u2", 1, [0]),
    "32FC1": ("f4", 1, [0]),
}
_DEPTH_TRANSPORT_HEADER = 12
# Seconds by which a topic can be written later than another.
_LAG = 1.0


def _compressed_picture(message: Any, modality: Modality) -> Tensor | bytes:
    data = bytes(message.data)
    if modality == "rgb":
        return read_rgb(data) if "png" in message.format else data
    if "compressedDepth" not in message.format:
        return read_map(data)
    if "16UC1" not in message.format:
        raise UserError(f"'{message.format}' is not read. Record the uncompressed topic.")
    return read_map(data[_DEPTH_TRANSPORT_HEADER:])


def _picture(message: Any, modality: Modality) -> Tensor | bytes:
    if hasattr(message, "format"):
        return _compressed_picture(message, modality)
    if message.encoding not in _ENCODINGS:
        raise UserError(f"{modality} is {message.encoding}, not one of {', '.join(_ENCODINGS)}.")
    kind, channels, keep = _ENCODINGS[message.encoding]
    if not {"rgb": kind == "u1", "depth": kind != "u1", "ir": channels == 1}[modality]:
        raise UserError(
            f"its {modality} topic holds another kind of picture. Set topics.{modality}."
        )
    width, height = message.width, message.height
    check_size(width, height, "its picture")
    try:
        rows = message.data.view(">" + kind if message.is_bigendian else kind).reshape(height, -1)
        values = rows[:, : width * channels].reshape(height, width, channels).take(keep, axis=2)
    except ValueError:
        raise UserError(
            f"its {len(message.data):,} bytes are no {width}x{height} picture."
        ) from None
    if modality == "rgb":
        return torch.from_numpy(values).permute(2, 0, 1).expand(3, -1, -1)
    return from_numbers(values[..., 0])


def _differ(color: Lens, depth: Lens) -> bool:
    """Whether two lenses see different views, whatever their pictures' sizes."""
    views = [np.divide([lens.fx or 0, lens.cx or 0], lens.width or 1) for lens in (color, depth)]
    return not np.allclose(views[0], views[1], atol=0.005)


class BagReader(Reader):
    """Pairs by the drivers' time stamps. Lenses and the pose between them come from the bag."""

    timed = True
    pairing_remedy = f"Set topics.rgb and topics.depth to topics of one camera. {BY_ORDER}"

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self.path = path
        folder = path if path.is_dir() else path.parent
        self.settings = with_camera_file(settings, folder, self.warnings)
        self.assume(calibration=find_calibration(folder), mirrored=False)
        with open_bag(path) as bag:
            pictures = [
                t for t, i in bag.topics.items() if i.msgtype in _IMAGE_TYPES and i.msgcount
            ]
            topics = choose_topics(pictures, self.settings.topics, path)
            self.topics = {t: m for m, t in topics.items() if m in self.settings.modalities}
            openings = {m: list(islice(messages(bag, [t]), 10)) for t, m in self.topics.items()}
            for modality, opening in openings.items():
                self._describe(bag, modality, opening[0])
            if {"rgb", "depth"} <= openings.keys():
                self._relate(bag, openings["rgb"][0], openings["depth"][0])
            self._set_clock(list(openings.values()))
        self.modalities = tuple(self.topics.values())
        self.modes = {modality: topic for topic, modality in self.topics.items()}
        self.origins = {modality: f"{topic} of {path}" for topic, modality in self.topics.items()}

    def _describe(self, bag: Any, modality: Modality, first: Message) -> None:
        """Take a stream's lens and units from the bag."""
        if modality != "ir":
            self.assume(**{"color" if modality == "rgb" else "depth": read_lens(bag, first.topic)})
        if modality != "depth":
            return
        units = first.depth_units
        if first.topic.endswith(VIEWER_PICTURES):
            option = first.topic.rsplit("/", 3)[0] + "/option/Depth Units/value"
            units = units or next((m.content.data for m in messages(bag, [option])), 0)
            self.assume(sensor="RealSense", depth_scale=round(1 / units, 2) if units > 0 else None)
        # ROS fixes the units: floats are metres, and integers millimetres.
        self.assume(depth_scale=1 if getattr(first.content, "encoding", "") == "32FC1" else 1000)
        if lens_topic(first.topic)[1]:
            self.assume(depth_shift=0)  # iai_kinect2 has added it already.

    def _relate(self, bag: Any, color: Message, depth: Message) -> None:
        """Whether depth is registered, and if it is not, where its lens is."""
        lenses, settings = (lens_topic(color.topic), lens_topic(depth.topic)), self.settings
        if lenses[0] == lenses[1] or bool(MOVED.search(color.topic)) != bool(
            MOVED.search(depth.topic)
        ):
            self.assume(registered=True)
            return
        if lenses[0][0] == lenses[1][0]:  # One viewpoint, but only one picture is undistorted.
            pose: np.ndarray | None = np.eye(4)
        elif settings.calibration:
            pose = None
        elif depth.topic.endswith(VIEWER_PICTURES):
            pose = viewer_pose(bag, color.topic, depth.topic)
        else:
            pose = tf_pose(bag, color.content.header.frame_id, depth.content.header.frame_id)
        if pose is not None:
            self.assume(
                registered=False, rotation=pose[:3, :3].tolist(), translation=pose[:3, 3].tolist()
            )
        elif settings.color and settings.depth and _differ(settings.color, settings.depth):
            self.assume(registered=False)

    def _set_clock(self, openings: list[list[Message]]) -> None:
        steps = [median(np.diff([m.stamp for m in ms]).tolist()) for ms in openings if ms[1:]]
        self.period = min((step for step in steps if step > 0), default=1 / DEFAULT_FPS)
        self.tolerance = min(self.period / 2, MAX_SKEW)
        self.assume(fps=1 / self.period)
        # RealSense Viewer writes a picture as it comes, and each sensor can have its own clock.
        lag = MAX_SKEW if self.settings.sensor == "RealSense" else _LAG
        offsets = [opening[0].stamp - opening[0].written for opening in openings]
        self.clocks_agree = max(offsets, default=0) - min(offsets, default=0) < lag
        if not self.clocks_agree and self.settings.pairing != "order":
            self.warn(
                f"{self.path}: its streams are stamped by different clocks, so they were paired "
                "by when they were written."
            )

    def _unsorted_shots(self, bag: Any) -> Iterator[Shot]:
        counts: Counter[str] = Counter()
        for message in messages(bag, self.topics):
            time = message.stamp if self.clocks_agree else message.written
            if self.settings.pairing == "order":
                time = counts[message.topic] * self.period
                counts[message.topic] += 1
            modality = self.topics[message.topic]
            yield Shot(time, modality, partial(_picture, message.content, modality))

    def shots(self) -> Generator[Shot, None, None]:
        with open_bag(self.path) as bag:
            yield from in_time_order(self._unsorted_shots(bag), _LAG)
