"""Whatever `source=` can name, from finding it to its last frame."""

import json
import re
import struct
from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rgbd_face.errors import UserError
from rgbd_face.simulation.azure_format import CALIBRATION
from rgbd_face.sources import SourceSettings, find_recordings, survey
from tests.fuzzing.damage import (
    NUMBERS,
    VALUES,
    damaged,
    edited,
    examples,
    files_in,
    folder_of,
    or_refused,
)
from tests.fuzzing.test_maps import saved
from tests.sources import writers as w
from tests.sources.test_ros_bag import LENS, kinect2, viewer_messages, write_bag
from tests.sources.test_video import encode

pytestmark = pytest.mark.filterwarnings("ignore")
TINY = (16, 12)
CAMERA = {
    "depth_scale": 1000,
    "depth_shift": 0.01,
    "registered": False,
    "mirrored": True,
    "fps": 30,
    "color": {"fx": 52.5, "fy": 52.5, "cx": 31.5, "cy": 23.5, "width": 64, "height": 48},
    "depth": {"fx": 52, "fy": 52, "cx": 32, "cy": 24, "distortion": [0.1, -0.2, 0, 0, 0.1]},
    "rotation": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "translation": [-0.05, 0, 0],
}
IAI_LENS = {
    "cameraMatrix": {"data": [366, 0, 255, 0, 366, 211, 0, 0, 1]},
    "distortionCoefficients": {"data": [0.1, -0.2, 0, 0, 0.1]},
}
IAI = {
    "calib_color": IAI_LENS | {"cameraMatrix": {"data": [1060, 0, 959, 0, 1060, 539, 0, 0, 1]}},
    "calib_ir": IAI_LENS,
    "calib_pose": {
        "rotation": {"data": [1, 0, 0, 0, 1, 0, 0, 0, 1]},
        "translation": {"data": [-0.05, 0, 0]},
    },
    "calib_depth": {"depthShift": -13.0},
}


def frame(color=w.SMALL, depth=w.SMALL, n=0):
    return {
        f"color/{n}.png": saved(".png", w.color(n, color)),
        f"depth/{n}.png": saved(".png", w.depth(n, depth)),
    }


def as_yaml(document):
    return yaml.safe_dump(document).encode()


def check(files, **keys):
    """The number of frames. Each must be sound, and a refusal must say where."""
    count = 0
    with folder_of(files) as folder, or_refused(folder, "calibration="):
        for recording in find_recordings(folder):
            source = recording.open(SourceSettings.parse(keys))
            for frames in source.batches(3):
                pictures = [p for p in (frames.rgb, frames.depth, frames.ir) if p is not None]
                assert len({(len(p), *p.shape[2:]) for p in pictures}) == 1
                assert all((p.isfinite() & (p >= 0)).all() for p in pictures)
                assert frames.time.isfinite().all()
                count += len(frames)
            assert all(str(folder) in warning for warning in source.warnings)
    return count


SMALL_FRAMES = frame() | frame(n=1)
IAI_FRAME, AZURE_FRAME = frame((64, 36), (64, 53)), frame((64, 36), (320, 288))
DOCUMENTS = {
    "camera.yaml": (CAMERA, as_yaml, SMALL_FRAMES),
    "calibration.json": (json.loads(CALIBRATION), lambda d: json.dumps(d).encode(), AZURE_FRAME),
    **{
        f"{name}.yaml": (keys, as_yaml, IAI_FRAME | {f"{n}.yaml": as_yaml(IAI[n]) for n in IAI})
        for name, keys in IAI.items()
    },
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_the_calibrations_to_be_spoiled_are_sound(name):
    document, dump, files = DOCUMENTS[name]
    assert check(files | {name: dump(document)})


@pytest.mark.parametrize("name", DOCUMENTS)
@examples(25)
@given(data=st.data())
def test_a_spoiled_calibration(name, data):
    document, dump, files = DOCUMENTS[name]
    check(files | {name: data.draw(edited(document).map(dump) | damaged(dump(document)))})


@examples(50)
@given(st.dictionaries(st.sampled_from(list(SourceSettings.model_fields)), VALUES, max_size=2))
def test_any_value_of_any_key(keys):
    check(SMALL_FRAMES | {"camera.yaml": as_yaml(CAMERA | keys)})


_STEMS = st.one_of(
    st.integers(0, 5).map(str),
    st.from_regex(r"(rgb_|depth|f)?([0-9]{1,20}(\.[0-9]{1,7})?[-_]?){0,2}", fullmatch=True),
    st.text("0123456789.-_ ae²٣", max_size=6),
)
_SIZES = st.sampled_from([TINY, TINY, TINY, (32, 24), (12, 16), (1, 1), (4, 3), (9, 1)])


@st.composite
def frame_folders(draw):
    files, stems = {}, draw(st.lists(_STEMS, min_size=1, max_size=4))
    for stream in draw(st.sets(st.sampled_from(["color", "depth", "ir"]), min_size=1).map(sorted)):
        size = draw(_SIZES)
        for stem in draw(st.just(stems) | st.lists(_STEMS, max_size=4)):
            right = w.color(1, size) if stream == "color" else w.depth(1, size)
            odd = [w.color(2, size), 0 * w.depth(2, size), w.depth(2, draw(_SIZES))]
            values = draw(st.sampled_from([right] * 9 + odd))
            suffix = draw(st.sampled_from([".png", ".png", ".png", ".tiff", ".npy"]))
            files[f"{stream}/x{stem}{suffix}"] = saved(suffix, values)
    return files


@examples(100)
@given(frame_folders(), st.sampled_from([{}, {"pairing": "order"}, CAMERA | {"color": None}]))
def test_a_frame_folder_of_any_names_and_sizes(files, keys):
    check(files, **keys)


_WORDS = st.sampled_from(["", "color", "depth", "ir", "rgb_", "a", "b_", "1", "02_", "images", "D"])
_NAMES = st.lists(_WORDS, min_size=1, max_size=2).map(lambda words: "".join(words) or "x")
_CONTENTS = [
    *((suffix, saved(suffix, w.depth(1))) for suffix in (".png", ".mat", ".npy")),
    *((suffix, saved(suffix, w.color(1))) for suffix in (".png", ".jpeg")),
    *((suffix, b"junk") for suffix in (".png", ".mp4", ".raw", ".txt")),
]


@examples(150)
@given(
    st.lists(
        st.tuples(
            st.lists(_NAMES, min_size=1, max_size=3), st.sampled_from(_CONTENTS), st.integers(1, 3)
        ),
        max_size=5,
    )
)
def test_every_file_of_any_tree_is_in_one_recording_or_counted_as_unread(runs):
    files = {
        f"{'/'.join(parts)}{n if count > 1 else ''}{suffix}": content
        for parts, (suffix, content), count in runs
        for n in range(count)
    }
    with folder_of(files) as folder, or_refused("holds no recordings"):
        found = survey(folder)
        read = [p.relative_to(folder).as_posix() for r in found.recordings for p in r.files]
        assert sorted(read + [name for row in found.unread for name in row["files"]]) == sorted(
            files
        )
        assert len({recording.name for recording in found.recordings}) == len(found.recordings)
    check(files)


@examples(15)
@given(data=st.data())
def test_a_damaged_list_of_times(data):
    times = saved(".mat", np.array([[0, 33]], "u2"))
    check(SMALL_FRAMES | {"TimeSteps.mat": data.draw(damaged(times))})


@examples(40)
@given(data=st.data())
def test_a_frame_folder_with_a_damaged_frame_keeps_the_others(data):
    files = SMALL_FRAMES | {"color/2.jpg": w.jpeg(w.color(2))}
    files["depth/2.npy"] = saved(".npy", w.depth(2))
    name = data.draw(st.sampled_from(["color/1.png", "depth/1.png", "color/2.jpg", "depth/2.npy"]))
    assert check(files | {name: data.draw(damaged(files[name]))}) >= 2


_DUMPED = w.depth(0, (512, 424)).tobytes()
DUMPS = {
    "depth.raw": _DUMPED * 2,
    "a_Depth.dat": struct.pack("<qIII", 2, 512, 424, len(_DUMPED)) + (bytes(8) + _DUMPED) * 2,
    "depth/0.bin": _DUMPED,
    "floats_depth.bin": w.depth(0, (512, 424)).astype("<f4").tobytes(),
    "depth.npy": saved(".npy", np.stack([w.depth(0, (512, 424)).ravel()] * 2)),
}


@pytest.mark.parametrize("name", DUMPS)
@examples(15)
@given(data=st.data())
def test_a_damaged_dump(name, data):
    assert check({name: data.draw(damaged(DUMPS[name], header=28))}) <= 2


@pytest.fixture(scope="module")
def containers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("containers")
    tracks = {"COLOR": ("yuvj420p", TINY), "DEPTH": ("gray16be", TINY), "IR": ("gray16be", TINY)}
    data = {title: w.depth(0, TINY).astype(">u2").tobytes() for title in tracks}
    data["COLOR"] = w.jpeg(w.color(0, TINY))
    packets = [(title, n / 30, data[title]) for n in range(3) for title in tracks]
    w.write_mkv(folder / "azure.mkv", tracks, packets, K4A_DEPTH_DELAY_NS="1000")
    for name in ("plain.mp4", "plain.avi"):
        w.write_video(folder / name, [w.color(n, TINY) for n in range(3)])
    messages = [("/cam/color/camera_info", 0, LENS.resized(*TINY))]
    for n in range(3):
        messages += [("/cam/color/image", n, w.color(n, TINY))]
        messages += [("/cam/aligned_depth/image", n, w.depth(n, TINY))]
    for name in ("one.bag", "two"):
        write_bag(folder / name, messages)
    write_bag(folder / "viewer.bag", viewer_messages(), tail=struct.pack("<f", 0.001))
    write_bag(
        folder / "packed.bag",
        messages,
        prepare=lambda bag: bag.set_compression(bag.CompressionFormat.LZ4),
    )
    encode(folder / "woven.mts", [w.color(n) for n in range(3)], "mpegts", flags="+ildct+ilme")
    return files_in(folder)


@pytest.mark.parametrize(
    "name",
    [
        *("azure.mkv", "plain.mp4", "plain.avi", "woven.mts"),
        *("one.bag", "viewer.bag", "packed.bag", "two/two.db3", "two/metadata.yaml"),
    ],
)
@examples(30)
@given(data=st.data())
def test_a_damaged_container(containers, name, data):
    files = {n: content for n, content in containers.items() if n[:4] == name[:4] == "two/"}
    spoiled = data.draw(damaged(containers[name], header=1000))
    check(files | {name: spoiled}, depth_scale=1000, registered=True)


@examples(10)
@given(
    st.dictionaries(
        st.sampled_from(["fx", "fy", "cx", "cy"]), NUMBERS.filter(lambda n: abs(n) != 10**400)
    ),
    st.sampled_from([w.depth(0), w.depth(0, TINY), w.color(0), np.zeros((48, 64), "f4")]),
)
def test_a_bag_with_any_lens_and_pictures(lens, picture):
    messages = [*kinect2(frames=range(2)), ("/kinect2/qhd/image_depth_rect", 2, picture)]
    messages += [("/kinect2/qhd/image_color_rect", 2, picture)]
    messages[0] = (*messages[0][:2], replace(LENS, **{k: float(v) for k, v in lens.items()}))
    with folder_of({}) as folder:
        files = files_in(write_bag(folder / "a.bag", messages).parent)
    check(files)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("azure.mkv", b"b16g|UNCO", b"zzzz", "has a damaged depth track"),
        ("azure.mkv", b"1000", b"1x00", "has a damaged K4A_DEPTH_DELAY_NS tag"),
        ("one.bag", b"string encoding", b"string encodinx", "cannot be read as a ROS bag"),
        ("two/two.db3", b"string encoding", b"string encodinx", "cannot be read as a ROS bag"),
    ],
)
def test_damage_to_a_streams_description_is_named(containers, name, old, new, message):
    spoiled = containers | {name: re.sub(old, new, containers[name])}
    with folder_of(spoiled) as folder, pytest.raises(UserError, match=message):
        w.read(folder / name.partition("/")[0], registered=True)


@pytest.mark.parametrize(
    ("keys", "depth", "message"),
    [
        ({"translation": [10**400, 0, 0]}, w.SMALL, "must be a list of 3 numbers"),
        ({"fps": 1e-320}, w.SMALL, "fps=1e-320 is not allowed"),
        ({"color": CAMERA["color"] | {"width": 10**400}}, w.SMALL, "color.width=1000"),
        ({"color": CAMERA["color"] | {"fy": 0.8}}, w.SMALL, "color.fy=0.8 is too small"),
        ({}, (9, 1), "depth of 9x1 cannot be registered"),
        ({"calibration": "unit\\a.json"}, w.SMALL, "a.json is not an Azure Kinect calibration"),
    ],
)
def test_an_impossible_camera_is_named(keys, depth, message):
    files = frame(depth=depth) | {"camera.yaml": as_yaml(CAMERA | keys), "unit/a.json": b"{}"}
    with folder_of(files) as folder, pytest.raises(UserError, match=message):
        w.read(folder)
