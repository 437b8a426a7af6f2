import struct
import sys

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from rgbd_face.errors import UserError
from rgbd_face.sources.calibration import read_iai
from rgbd_face.structures import Intrinsics
from tests.sources import writers as w

TF = "tf2_msgs/msg/TFMessage"
LENS = Intrinsics(52.5, 52.5, 31.5, 23.5, *w.SMALL, (0.05, -0.07, 0, 0, 0.02))


def write_bag(path, messages, frames=(), tail=b"", prepare=lambda writer: None, **options):
    """`messages` are (topic, frame, content): an array, a lens, (format, bytes) or tf links.

    `frames` maps topics to their frames in tf, and `tail` is added to each picture's message.
    """
    ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if TF not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
    connections = {}

    def header(frame, name):
        stamp = store.types["builtin_interfaces/msg/Time"](1_500_000_000, frame * 33_333_333)
        return store.types["std_msgs/msg/Header"](*[0] * ros1, stamp, name)

    def geometry(kind, *fields):
        return store.types[f"geometry_msgs/msg/{kind}"](*fields)

    def transform(rotation, shift):
        turn = geometry("Quaternion", *Rotation.from_matrix(rotation).as_quat())
        return geometry("Transform", geometry("Vector3", *shift), turn)

    prepare(writer := rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, **options))
    with writer:
        for position, (topic, frame, content) in enumerate(messages):
            if topic.endswith("/tf/0"):
                message = transform(*content)
            elif isinstance(content, list):
                links = [
                    geometry("TransformStamped", header(0, parent), child, transform(*pose))
                    for parent, child, *pose in content
                ]
                message = store.types[TF](links)
            else:
                kind, fields = message_fields(store, content)
                message = store.types[f"sensor_msgs/msg/{kind}"](
                    header(frame, dict(frames).get(topic, "")), *fields
                )
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            data = bytes(serialize(message, kind)) + tail * isinstance(content, np.ndarray)
            writer.write(connections[topic], 10**18 + position, data)
    return path


def message_fields(store, content):
    if isinstance(content, tuple):
        return "CompressedImage", (content[0], np.frombuffer(content[1], "u1"))
    if isinstance(content, Intrinsics):
        k = np.array([[content.fx, 0, content.cx], [0, content.fy, content.cy], [0, 0, 1]])
        matrices = k.ravel(), np.eye(3).ravel(), np.pad(k, ((0, 0), (0, 1))).ravel()
        region = store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        size = content.height, content.width
        return "CameraInfo", (
            *size,
            "plumb_bob",
            np.array(content.distortion),
            *matrices,
            0,
            0,
            region,
        )
    encoding = {"uint8": "bgr8", "uint16": "16UC1", "float32": "32FC1"}[content.dtype.name]
    encoding = "mono8" if (encoding, content.ndim) == ("bgr8", 2) else encoding
    data = np.frombuffer((content[..., ::-1] if content.ndim == 3 else content).tobytes(), "u1")
    return "Image", (*content.shape[:2], encoding, 0, content[0].nbytes, data)


def kinect2(base="/kinect2/qhd", frames=range(4)):
    """Depth is written two frames late, and frame 2's is lost."""
    yield f"{base}/camera_info", 0, LENS
    for n in range(len(frames) + 2):
        if n in frames:
            yield f"{base}/image_color_rect", n, w.color(n)
        if n - 2 in frames and n - 2 != 2:
            yield f"{base}/image_depth_rect", n - 2, w.depth(n - 2)


@pytest.mark.parametrize("name", ["walk.bag", "walk"])
def test_registered_topics_pair_by_their_stamps(tmp_path, name):
    write_bag(tmp_path / name, [*kinect2(), ("/kinect2/sd/image_depth", 0, w.depth(9, (512, 424)))])
    frames, warnings = w.read(tmp_path)
    assert w.numbers(frames) == w.pairs(0, 1, 3)
    assert frames.rgb[1, :, 0, 0].tolist() == [10, 100, 200]
    assert (frames.intrinsics.fx, frames.intrinsics.distortion) == (52.5, ())
    assert warnings.endswith("unpaired pictures skipped: rgb 1.")


@pytest.mark.parametrize(
    ("ending", "label", "header", "suffix"),
    [
        ("compressed", "16UC1; tiff compressed", b"", ".tif"),
        ("compressedDepth", "16UC1; compressedDepth png", bytes(12), ".png"),
    ],
)
def test_compressed_topics(tmp_path, ending, label, header, suffix):
    color = "bgr8; jpeg compressed bgr8", w.jpeg(w.color(3))
    depth = label, header + cv2.imencode(suffix, w.depth(3))[1].tobytes()
    messages = [
        ("/kinect2/hd/image_color_rect/compressed", 0, color),
        (f"/kinect2/hd/image_depth_rect/{ending}", 0, depth),
    ]
    assert w.numbers(w.read(write_bag(tmp_path / "a.bag", messages))[0]) == w.pairs(3)


def test_sd_depth_is_registered_with_the_units_calibration(tmp_path, shared):
    unit = shared / "data" / "kinect-v2-calibration" / "196605135147"
    keys = read_iai(unit)
    color, depth = Intrinsics(**keys["color"]).resized(960, 540), Intrinsics(**keys["depth"])
    metres = w.board_scene(depth, np.reshape(keys["rotation"], (3, 3)), keys["translation"])
    messages = [
        ("/kinect2/qhd/camera_info", 0, color),
        ("/kinect2/sd/camera_info", 0, depth),
        ("/kinect2/qhd/image_color", 0, w.color(0, (960, 540))),
        (
            "/kinect2/sd/image_depth",
            0,
            ((metres - keys["depth_shift"]) * 1000).round().astype("u2"),
        ),
        ("/kinect2/sd/image_ir", 0, w.depth(5, (512, 424))),
    ]
    path = write_bag(tmp_path / "a.bag", messages)
    frames, warnings = w.read(path, calibration=unit)
    found = abs(frames.depth[0, 0].numpy() - 1) < 0.002
    assert (found != (w.board_scene(color) == 1)).sum() < 0.02 * found.sum()
    assert (frames.ir.max(), warnings) == (1005, "")
    assert "nominal calibration stands in for translation," in w.read(path)[1]


def test_other_drivers_float_depth_is_metres(tmp_path):
    messages = [
        ("/camera/rgb/image_color", 0, w.color(2)),
        ("/camera/depth/image", 0, w.depth(2).astype(np.float32) / 1000),
    ]
    assert w.numbers(w.read(write_bag(tmp_path / "a.bag", messages))[0]) == w.pairs(2)


COLOR, DEPTH = (Intrinsics(f, f, 159.5, 119.5, 320, 240, (0,) * 5) for f in (300, 200))
TURN, SHIFT = Rotation.from_rotvec([0.1, 0.02, 0.01]).as_matrix(), np.array([-0.04, 0.01, 0])
BOARD = (w.board_scene(DEPTH, TURN, SHIFT) * 1000).round().astype("u2")


def assert_board_is_registered(frames):
    found = abs(frames.depth[0, 0].numpy() - 1) < 0.01
    assert (found != (w.board_scene(COLOR) == 1)).sum() < 0.04 * found.sum()


def two_lenses(color, depth, info="camera_info", picture="image_raw"):
    yield from ((f"{color}/{info}", 0, COLOR), (f"{depth}/{info}", 0, DEPTH))
    yield from ((f"{color}/{picture}", 0, w.color(1, (320, 240))), (f"{depth}/{picture}", 0, BOARD))


def viewer_messages():
    color, depth = "/device_0/sensor_1/Color_0", "/device_0/sensor_0/Depth_0"
    yield from ((f"{depth}/tf/0", 0, (np.eye(3), (0, 0, 0))), (f"{color}/tf/0", 0, (TURN, SHIFT)))
    yield from two_lenses(color, depth, "info/camera_info", "image/data")


@pytest.mark.parametrize("name", ["a.bag", "a"])
def test_the_azure_drivers_pose_comes_from_tf(tmp_path, name):
    links = [
        ("base", "depth_link", TURN, (1, 2, 3)),
        ("depth_link", "rgb_link", TURN.T, -TURN.T @ SHIFT),
    ]
    messages = [("/tf_static", 0, links), *two_lenses("/k4a/rgb", "/k4a/depth")]
    messages += [("/k4a/ir/image_raw", 0, np.full((240, 320), 7, "u1"))]
    messages += [("/k4a/rgb_to_depth/image_raw", 0, w.color(9, (320, 240)))]
    names = {"/k4a/rgb/image_raw": "rgb_link", "/k4a/depth/image_raw": "/depth_link"}
    frames, warnings = w.read(write_bag(tmp_path / name, messages, names))
    assert_board_is_registered(frames)
    assert (frames.rgb[0, 0, 0, 0], frames.ir.max(), warnings) == (10, 7, "")


@pytest.mark.parametrize(
    ("color", "depth", "others"),
    [
        ("/rgb", "/depth_to_rgb", ["/depth", "/rgb_to_depth"]),
        ("/rgb_to_depth", "/depth", []),
        ("/depth_cam/color", "/depth_cam/aligned_depth_to_color", ["/depth_cam/depth"]),
    ],
)
def test_pictures_that_the_driver_registered_are_preferred(tmp_path, color, depth, others):
    messages = [(f"{color}/image_raw", 0, w.color(1)), (f"{depth}/image_raw", 0, w.depth(1))]
    messages += [(f"{color}/camera_info", 0, LENS)]
    messages += [(f"{o}/image_raw", 0, (w.color if "rgb" in o else w.depth)(5)) for o in others]
    frames, warnings = w.read(write_bag(tmp_path / "a.bag", messages))
    assert (w.numbers(frames), warnings) == (w.pairs(1), "")


def test_two_lenses_of_one_size_are_not_registered_even_without_a_pose(tmp_path):
    source = w.open_source(
        write_bag(tmp_path / "a.bag", two_lenses("/camera/color", "/camera/depth"))
    )
    assert (source.camera.color.fx, source.camera.depth.fx) == (300, 200)
    assert "stands in for translation" in source.warnings[0]


@pytest.mark.parametrize(("tail", "scale"), [(b"", 1000), (struct.pack("<f", 0.00025), 4000)])
def test_realsense_viewers_pose_and_undeclared_units(tmp_path, tail, scale):
    path = write_bag(tmp_path / "a.bag", viewer_messages(), tail=tail)
    assert w.open_source(path).settings.depth_scale == scale
    assert_board_is_registered(w.read(path, depth_scale=1000)[0])


def test_a_real_realsense_bag_whose_sensors_have_their_own_clocks(shared):
    source = w.open_source(shared / "data/realsense")
    assert sum(map(len, source.batches())) == 1
    assert (round(source.camera.color.fx), round(source.camera.depth.fx)) == (613, 390)
    assert source.camera.translation[0] == pytest.approx(0.0143, abs=1e-4)


def test_streams_that_never_coincide_pair_by_order_when_asked(tmp_path):
    messages = [("/color/image", n, w.color(n)) for n in (0, 1)]
    messages += [("/aligned_depth/image", n + 5, w.depth(n)) for n in (0, 1)]
    with pytest.raises(UserError, match="pairing=order"):
        w.read(write_bag(tmp_path / "a.bag", messages))
    assert w.numbers(w.read(tmp_path, pairing="order")[0]) == w.pairs(0, 1)


@pytest.mark.parametrize("form", ["BZ2", "LZ4", "STORAGE", "MESSAGE", "FILE"])
def test_compressed_bags_are_read_within_a_limit(tmp_path, monkeypatch, form):
    def compress(writer):
        if form in ("BZ2", "LZ4"):
            writer.set_compression(writer.CompressionFormat[form])
        else:
            writer.set_compression(rosbag2.CompressionMode[form], rosbag2.CompressionFormat.ZSTD)

    path = tmp_path / ("a.bag" if form in ("BZ2", "LZ4") else "a")
    storage = rosbag2.StoragePlugin["MCAP" if form == "STORAGE" else "SQLITE3"]
    messages = [("/color/image", n, w.color(n, (640, 480))) for n in range(2)]
    write_bag(path, messages, prepare=compress, storage_plugin=storage)
    assert len(w.read(tmp_path, turn=0)[0]) == 2
    monkeypatch.setattr("rgbd_face.sources.ros_storage.MAX_CHUNK_BYTES", 100_000)
    with pytest.raises(UserError, match=r"over the limit of.*uncompressed"):
        w.read(tmp_path)


def test_two_cameras_need_a_choice(tmp_path):
    path = write_bag(tmp_path / "a.bag", [*kinect2("/left/hd"), *kinect2("/right/hd", [0, 1])])
    with pytest.raises(UserError, match=r"several rgb topics\. Set topics\.rgb"):
        w.read(path)
    assert w.numbers(w.read(path, topics={"rgb": "/right/hd/image_color_rect"})[0]) == w.pairs(0, 1)


def test_a_truncated_bag_names_its_repair(tmp_path):
    path = write_bag(tmp_path / "a.bag", kinect2())
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(UserError, match="rosbag reindex"):
        w.read(path)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.bag").touch()
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    with pytest.raises(UserError, match=r'extra \[ros\]. Run: pip install "rosbags'):
        w.read(tmp_path)
