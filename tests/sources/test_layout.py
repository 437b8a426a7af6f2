"""Streams are found by what the files are, wherever their owner put them."""

import re

import numpy as np
import pytest
import scipy.io

from rgbd_face.errors import UserError
from rgbd_face.sources import SourceSettings, survey
from tests.sources import writers as w

KEYS = SourceSettings(**w.SMALL_KEYS, fps=30)


def write(root, color=(), depth=(), frames=range(3)):
    """Each name is a pattern for the frame's number, or a video's name."""
    for name in color:
        if name.endswith((".avi", ".mp4")):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            w.write_video(root / name, [w.color(n) for n in frames])
        else:
            for n in frames:
                w.save(root / name.format(n), w.color(n))
    for name in depth:
        for n in frames:
            (path := root / name.format(n)).parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".mat":
                scipy.io.savemat(path, {"d": w.depth(n)})
            else:
                (np.save if path.suffix == ".npy" else w.save)(path, w.depth(n))
    return root


def paired(recording):
    return w.numbers(next(recording.open(KEYS).batches()))


def names(found):
    return [recording.name for recording in found.recordings]


@pytest.mark.parametrize(
    ("color", "depth"),
    [
        ("color_{:03}.jpg", "depth_{:03}.png"),
        ("{:04}.jpg", "{:04}.mat"),
        ("{}.jpg", "{}.png"),
        ("rgb_image1_{:02}.png", "depth1_{:02}.mat"),
        ("frame-{:06}.color.png", "frame-{:06}.depth.png"),
        ("r-{}.ppm", "d-{}.pgm"),
        ("{}.png", "{}_d.png"),
        ("kinect_rgb_{}.png", "MDepth-{}.png"),
        ("IMG{}.JPG", "depth/{}.png"),
        ("images/{}.jpg", "depths/{}.npy"),
        ("RGB_frames/{}.jpg", "aligned_depth_to_color/{}.png"),
        ("color_1080p/{}.jpg", "depth_mm/{}.png"),
        ("cam/{}.jpg", "tof/{}.png"),
        ("photos/{}.jpg", "depth/{}.png"),
        ("clip.avi", "{}.png"),
        ("video/clip.avi", "Depth/{}.png"),
    ],
)
@pytest.mark.parametrize("folder", ["take", "depth study/ir"])
def test_one_take_in_any_layout(tmp_path, color, depth, folder):
    found = survey(write(tmp_path / folder, [color], [depth]))
    assert (len(found.recordings), found.unread, found.warnings) == (1, [], [])
    assert paired(found.recordings[0]) == w.pairs(0, 1, 2)
    (above,) = survey(tmp_path).recordings
    assert above.files == found.recordings[0].files
    assert paired(above) == w.pairs(0, 1, 2)


@pytest.mark.parametrize(
    ("color", "depth", "name"),
    [
        ("color/@COLOR/{}.jpg", "depth/@DEPTH/{}.png", "@"),
        ("rgb/ann/@/{}.jpg", "depth/ann/@/{}.png", "ann/@"),
        ("rgb_hd/@/{}.jpg", "depth16/@/{}.png", "@"),
        ("@_color/{}.jpg", "@_depth/{}.png", "@"),
        ("@/color/{}.jpg", "@/depth/{}.png", "@"),
        ("@_rgb_{}.jpg", "@_depth_{}.png", "@"),
        ("@_{}.jpg", "@_{}.mat", "@"),
        ("nturgb+d_rgb/@_rgb.avi", "nturgb+d_depth/@/MDepth-{}.png", "nturgb+d/@"),
        ("@.mp4", "@/{}.png", "@"),
    ],
)
@pytest.mark.parametrize("takes", [("take1", "take2"), ("left_", "right_")])
def test_several_takes_stay_apart(tmp_path, color, depth, name, takes):
    for take, frames in zip(takes, (range(3), range(1, 5)), strict=True):
        write(tmp_path, [color.replace("@", take)], [depth.replace("@", take)], frames)
    found = survey(tmp_path)
    assert [n.strip("_") for n in names(found)] == [name.replace("@", t.strip("_")) for t in takes]
    assert list(map(paired, found.recordings)) == [w.pairs(0, 1, 2), w.pairs(1, 2, 3, 4)]
    assert found.unread == []


@pytest.mark.parametrize("ending", ["", "_depth", "_d"])
def test_portraits_with_depth_are_a_still_each(tmp_path, ending):
    for n, name in enumerate(("ann", "bob")):
        write(tmp_path, [f"{name}.jpg"], [f"{name}{ending}.png"], [n])
    found = survey(tmp_path)
    assert names(found) == ["ann", "bob"]
    assert list(map(paired, found.recordings)) == [w.pairs(0), w.pairs(1)]


def test_photos_stay_photos_whatever_their_names_and_neighbours(tmp_path):
    write(tmp_path, ["IMG_{}.jpg", "color_{}.png", "trip/images/{}.jpg", "a.mp4"], frames=range(6))
    write(tmp_path, ["depth of field.jpg", "Ir Jansen.png"], ["IMG_9.png"], [0])
    np.save(tmp_path / "landmarks.npy", np.ones((68, 2)))
    found = survey(tmp_path)
    assert len(found.recordings) == 21
    assert {len(recording.files) for recording in found.recordings} == {1}
    assert sorted(row["files"] for row in found.unread) == [["IMG_9.png"], ["landmarks.npy"]]
    (warning,) = found.warnings
    assert "IMG_9.png" in warning


@pytest.mark.parametrize(
    "extra",
    ["depth_vis_{}.jpg", "depth_color/{}.png", "mask_{}.png", "labels/{}.png", "depth_{}.jpg"],
)
def test_previews_and_masks_are_counted_and_not_taken_for_streams(tmp_path, extra):
    streams = ("color/{}.jpg", "depth/{}.png") if "/" in extra else ("rgb_{}.jpg", "depth_{}.png")
    found = survey(write(tmp_path, [streams[0], extra], streams[1:]))
    assert list(map(paired, found.recordings)) == [w.pairs(0, 1, 2)]
    assert [row["count"] for row in found.unread] == [3]


def test_depth_that_was_saved_twice_is_read_once(tmp_path):
    found = survey(write(tmp_path, ["color/{}.jpg"], ["depth/{}.png", "depth/{}.npy"]))
    assert list(map(paired, found.recordings)) == [w.pairs(0, 1, 2)]
    assert found.unread[0]["files"][0] == "depth/0.npy"


@pytest.mark.parametrize(
    ("color", "depth"),
    [
        (["left_{}.jpg", "right_{}.jpg"], ["depth_{}.png"]),
        (["left/{}.jpg", "right/{}.jpg"], ["depth/{}.png"]),
        (["color/{}.jpg"], ["depth_raw/{}.png", "depth_aligned/{}.png"]),
        (["color/a/{}.jpg"], ["depth_raw/a/{}.png", "depth_aligned/a/{}.png"]),
        (["cam1/shot_{}.jpg", "cam2/shot_{}.jpg"], ["depth/{}.png"]),
        (["color_{}.jpg"], ["near_{}.png", "far_{}.png"]),
    ],
)
def test_an_ambiguous_stream_is_named_and_the_advice_works(tmp_path, color, depth):
    write(tmp_path, color, depth)
    with pytest.raises(UserError, match="could be the") as refusal:
        w.read(tmp_path)
    key, pattern = re.search(r"files\.(\w+)='(.*?)'", str(refusal.value)).groups()
    found = survey(tmp_path, SourceSettings(files={key: pattern}))
    assert list(map(paired, found.recordings)) == [w.pairs(0, 1, 2)]
    assert [row["count"] for row in found.unread] == [3]


def test_streams_that_nothing_links_are_reported_and_patterns_link_them(tmp_path):
    write(tmp_path, ["ann_color_{}.jpg", "bob_color_{}.jpg"], ["cam7_depth_{}.png"])
    assert "files.rgb=" in survey(tmp_path).warnings[0]
    files = {"rgb": "ann_color_*", "depth": "cam7_depth_*"}
    assert w.numbers(w.read(tmp_path, files=files)[0]) == w.pairs(0, 1, 2)
    with pytest.raises(UserError, match=r"files.depth=\*.tif matches no file"):
        w.read(tmp_path, files={"depth": "*.tif"})


def test_a_take_that_lacks_a_stream_borrows_no_others(tmp_path):
    found = survey(
        write(tmp_path, ["color/a/{}.jpg", "color/b/{}.jpg"], ["depth/b/{}.png", "depth/c/{}.png"])
    )
    streams = {r.name: r.open(KEYS).modalities for r in found.recordings}
    assert streams == {"a": ("rgb",), "b": ("rgb", "depth"), "c": ("depth",)}
    assert len(found.warnings) == 2


@pytest.mark.parametrize(
    ("color", "depth", "part"),
    [
        ("color/{}.jpg", "depth/{}.png", "color"),
        ("rgb{}.jpg", "depth{}.png", "rgb1.jpg"),
        ("walk.avi", "depth/{}.png", "walk.avi"),
    ],
)
def test_colour_given_alone_points_to_the_depth_beside_it(tmp_path, color, depth, part):
    (warning,) = survey(write(tmp_path, [color], [depth]) / part).warnings
    advised = re.search("source=(.*) reads both", warning)[1]
    assert w.numbers(w.read(advised)[0]) == w.pairs(0, 1, 2)


@pytest.mark.parametrize("depth", ["depth_{}.png", "depth_{}.jpg", "depth.avi"])
def test_8_bit_depth_beside_colour_is_refused_and_colour_can_be_read_alone(tmp_path, depth):
    write(tmp_path, ["color_{}.jpg", depth])
    with pytest.raises(UserError, match=r"modalities=\[rgb\]"):
        w.read(tmp_path)
    assert len(w.read(tmp_path, modalities=["rgb"])[0]) == 3


def test_depth_that_cannot_be_read_is_not_passed_over(tmp_path):
    write(tmp_path, ["{}.jpg"])
    for n in range(3):
        (tmp_path / f"{n}.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    with pytest.raises(UserError, match="-v7"):
        w.read(tmp_path)


@pytest.mark.parametrize("name", ["ir/{}.png", "{}_ir.png", "IRFrame{}.mat"])
def test_infrared_alone_is_read_even_where_it_would_be_spared(tmp_path, name):
    frames, _ = w.read(write(tmp_path, depth=[name]), spare_ir=True)
    assert (frames.depth, frames.ir[:, 0, 0, 0].tolist()) == (None, [1000, 1001, 1002])


@pytest.mark.parametrize("name", ["depth_{}.csv", "{}.exr"])
def test_depth_in_a_format_that_is_not_read_is_reported(tmp_path, name):
    for n in range(3):
        (write(tmp_path, ["color_{}.jpg"]) / name.format(n)).touch()
    (warning,) = survey(tmp_path).warnings
    assert "and 2 more like it, since ." in warning
