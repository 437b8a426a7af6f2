"""Which topics of a bag are one camera's pictures, lenses and pose."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rgbd_face.errors import UserError
from rgbd_face.sources.ros_storage import VIEWER_PICTURES, messages
from rgbd_face.sources.stream_names import stream_named
from rgbd_face.structures.faces import MODALITIES, Modality

# iai_kinect2's colour, depth and infrared topics, from the most useful set to the least.
_KINECT2_SETS = [
    *(
        (f"{q}/image_color{r}", f"{q}/image_depth_rect")
        for r in ("_rect", "")
        for q in ("hd", "qhd")
    ),
    *(
        (f"{q}/image_color{r}", f"sd/image_depth{d}", f"sd/image_ir{d}")
        for q in ("hd", "qhd")
        for r in ("", "_rect")
        for d in ("", "_rect")
    ),
    ("sd/image_color_rect", "sd/image_depth_rect", "sd/image_ir_rect"),
]
_COMPRESSED = re.compile("/compressed(Depth)?$")
# In the name of a topic whose pictures were moved to the other lens's view.
MOVED = re.compile("registered|aligned|_to_")
_TF_MESSAGES = 200


def _kind(topic: str) -> Modality | None:
    names = _COMPRESSED.sub("", topic).split("/")
    return next(filter(None, map(stream_named, names[::-1])), None)


def _camera(topic: str) -> str:
    """The start of a topic, which its camera's other streams share."""
    names = re.sub(r"/sensor_\d+", "", _COMPRESSED.sub("", topic)).split("/")
    own = [n for n, name in enumerate(names) if stream_named(name)]
    return "/".join(
        names[: own[-2 if own[1:] and own[-2] == len(names) - 2 else -1] if own else -1]
    )


def _preference(topic: str, modality: Modality, color: str) -> tuple[bool, bool, bool, str]:
    """Least is best: the colour camera's own picture, and depth on that picture's pixels."""
    should_be_moved = modality == "depth" and not MOVED.search(color)
    name = _COMPRESSED.sub("", topic).rpartition("/")[2]
    return bool(MOVED.search(topic)) != should_be_moved, "mono" in name, "color" not in name, topic


def choose_topics(topics: list[str], chosen: dict[Modality, str], bag: Path) -> dict[Modality, str]:
    """A topic for each stream: the user's, iai_kinect2's best set, or the one camera's best."""
    listing = f"Its picture topics are: {', '.join(topics) or 'none'}."
    for modality, topic in chosen.items():
        if topic not in topics:
            raise UserError(f"{bag} has no topics.{modality}={topic}. {listing}")
    plain = {_COMPRESSED.sub("", topic): topic for topic in sorted(topics, reverse=True)}
    for names in _KINECT2_SETS:
        bases = [topic.removesuffix(names[1]) for topic in plain if topic.endswith(names[1])]
        sets = [
            {
                m: plain[base + n]
                for m, n in zip(MODALITIES, names, strict=False)
                if base + n in plain
            }
            for base in bases
        ]
        sets = [s for s in sets if "rgb" in s and chosen.items() <= s.items()]
        if len(sets) == 1:
            return sets[0]
    found = dict(chosen)
    for modality in MODALITIES:
        alike = [topic for topic in plain.values() if _kind(topic) == modality]
        if modality in found or not alike:
            continue
        cameras = {_camera(topic) for topic in alike}
        cameras = cameras & {_camera(topic) for topic in found.values()} or cameras
        if len(cameras) == 1:
            own = [topic for topic in alike if _camera(topic) in cameras]
            found[modality] = min(own, key=lambda t: _preference(t, modality, found.get("rgb", "")))
        elif modality != "ir":
            raise UserError(
                f"{bag} has several {modality} topics. Set topics.{modality}. {listing}"
            )
    if not found:
        raise UserError(f"{bag} has no colour or depth. Set topics.rgb and topics.depth. {listing}")
    return found


def lens_topic(topic: str) -> tuple[str, bool]:
    """The topic that describes a picture topic's lens, and whether distortion was removed."""
    if topic.endswith(VIEWER_PICTURES):
        return topic.removesuffix(VIEWER_PICTURES) + "/info/camera_info", False
    folder, _, name = _COMPRESSED.sub("", topic).rpartition("/")
    return f"{folder}/camera_info", "rect" in name


def read_lens(bag: Any, topic: str) -> dict[str, Any] | None:
    """A picture topic's lens, as keys of camera.yaml."""
    info_topic, rectified = lens_topic(topic)
    for message in islice(messages(bag, [info_topic]), 1):
        fields = {name.lower(): value for name, value in vars(message.content).items()}
        # A rectified picture's lens is P, which drivers may leave empty when it equals K.
        has_projection = rectified and fields["p"].any()
        matrix = fields["p" if has_projection else "k"].reshape(3, -1).tolist()
        (fx, _, cx, *_), (_, fy, cy, *_) = matrix[:2]
        lens = {"fx": fx, "fy": fy, "cx": cx, "cy": cy}
        lens |= {"width": fields["width"], "height": fields["height"]}
        return lens | {"distortion": () if rectified else fields["d"].tolist()} if fx > 0 else None
    return None


def _matrix(transform: Any) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    turn, shift, matrix = transform.rotation, transform.translation, np.eye(4)
    matrix[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    matrix[:3, 3] = shift.x, shift.y, shift.z
    return matrix


def viewer_pose(bag: Any, color: str, depth: str) -> np.ndarray | None:
    """(4, 4) from depth to colour. RealSense Viewer gives each stream's from a common one."""
    topics = [topic.removesuffix(VIEWER_PICTURES) + "/tf/0" for topic in (color, depth)]
    poses = [_matrix(m.content) for topic in topics for m in islice(messages(bag, [topic]), 1)]
    return poses[0] @ np.linalg.inv(poses[1]) if len(poses) == 2 else None


def tf_pose(bag: Any, color: str, depth: str) -> np.ndarray | None:
    """(4, 4) from depth to colour, given the names of their frames in tf."""
    parents = {}
    for topic in ("/tf", "/tf_static"):
        for message in islice(messages(bag, [topic]), _TF_MESSAGES):
            for link in message.content.transforms:
                parents[link.child_frame_id.strip("/")] = (
                    link.header.frame_id.strip("/"),
                    link.transform,
                )

    def ancestors(frame: str) -> dict[str, np.ndarray]:
        found = {frame: np.eye(4)}
        while frame in parents and parents[frame][0] not in found:
            parent, transform = parents[frame]
            found[parent], frame = _matrix(transform) @ found[frame], parent
        return found

    from_color, from_depth = ancestors(color.strip("/")), ancestors(depth.strip("/"))
    shared = next((frame for frame in from_depth if frame in from_color), None)
    if shared is None or len(from_color) == len(from_depth) == 1 or color == depth:
        return None
    return np.linalg.inv(from_color[shared]) @ from_depth[shared]
