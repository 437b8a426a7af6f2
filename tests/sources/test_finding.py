import av
import numpy as np
import pytest

from rgbd_face.errors import UserError
from rgbd_face.inspection import inspect
from rgbd_face.sources import find_recordings
from tests.sources import writers as w


def test_a_folder_of_recordings_is_searched_in_counting_order(tmp_path):
    for name in ("day 2/take10", "day 2/take9"):
        w.write_folder(tmp_path / name, [0], [0])
    for name in ("a.mkv", "a.mp4", "b.MKV", "._b.MKV", "notes.txt", "preview.png", "old.xef"):
        (tmp_path / name).touch()
    (tmp_path / "day 2" / "loop").symlink_to(tmp_path)
    names = [recording.name for recording in find_recordings(tmp_path)]
    assert sorted(names[:2]) == ["a.mkv", "a.mp4"]
    assert names[2:] == ["b", "old", "preview", "day 2/take9", "day 2/take10"]


def test_a_stray_depth_folder_hides_no_recordings(tmp_path):
    for name in ("a.mkv", "b.mkv"):
        (tmp_path / name).touch()
    w.write_folder(tmp_path, [], [0])
    assert [recording.name for recording in find_recordings(tmp_path)] == ["a", "b"]


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_a_plain_video_has_colour_and_no_depth(tmp_path, name):
    frames, warnings = w.read(w.write_video(tmp_path / name, [w.color(n) for n in range(7)]))
    assert (frames.rgb[:, 0, 0, 0] / 10).round().tolist() == list(range(7))
    np.testing.assert_allclose(frames.time * 25, range(7), atol=1e-6)
    assert (frames.depth, frames.intrinsics, warnings) == (None, None, "")


def test_a_phone_video_is_turned_upright(tmp_path):
    picture = w.color(0)
    picture[:16, :16] = 255
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=64, height=48)
        stream.set_display_rotation(-90)  # Clockwise, as a phone held upright records.
        container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")) + stream.encode())
    red = w.read(tmp_path / "a.mp4")[0].rgb[0, 0]
    assert red.shape == (64, 48)
    assert red[4, -4] > 200


def test_loose_pictures_are_a_recording_each(tmp_path):
    w.save(tmp_path / "a.png", w.color(1))
    w.save(tmp_path / "b.JPG", w.color(2, (20, 30)))
    shapes = [next(found.open().batches()).rgb.shape for found in find_recordings(tmp_path)]
    assert shapes == [(1, 3, 48, 64), (1, 3, 30, 20)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("walk.xef", "KinectXEFTools.*Xef2Mat"),
        ("walk.txt", "not a kind of file"),
        ("walk.raw", "a raw Kinect v2 frame has 434,176"),
        ("walk.png", "cannot be read"),
        ("walk.bag", "cannot be read as a ROS bag"),
    ],
)
def test_a_file_that_cannot_be_read_is_explained(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"EVENTS1")
    with pytest.raises(UserError, match=message):
        w.read(tmp_path / name)


def test_nothing_to_read_is_explained(tmp_path):
    for source, message in ((None, "Give source"), (tmp_path, "no rec"), (tmp_path / "a", "exist")):
        with pytest.raises(UserError, match=message):
            find_recordings(source)


def test_what_inspect_left_half_written_is_no_recording(tmp_path):
    w.write_folder(tmp_path / "walk")
    inspect(tmp_path / "walk", tmp_path / "seen", device="cpu")
    (tmp_path / "seen/summary.json").unlink()
    assert [recording.name for recording in find_recordings(tmp_path)] == ["walk"]
