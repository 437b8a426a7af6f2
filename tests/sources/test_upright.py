"""A camera on its side or upside down."""

import json
import struct

import numpy as np
import pytest
import torch
from PIL import Image

from rgbd_face.inspection import inspect
from rgbd_face.ops.registration import register
from rgbd_face.sources.upright import turn_pictures
from rgbd_face.structures import Camera, Intrinsics
from tests.sources import writers as w


@pytest.fixture
def scene(shared, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    folder = shared / "data/people-frames/person-standing"
    return [np.array(Image.open(folder / name / "0.png")) for name in ("color", "depth")]


def film(folder, scene, turn, empty=0):
    for n in range(empty + 1):
        w.save(folder / f"color/{n}.png", np.rot90(scene[0] * (n == empty), turn // 90))
        w.save(folder / f"depth/{n}.png", np.rot90(scene[1], turn // 90))
    (folder / "camera.yaml").write_text("{registered: true, depth_scale: 5000}")
    return folder


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_the_faces_say_which_way_is_up_and_the_key_overrides_them(tmp_path, scene, turn):
    frames, warnings = w.read(film(tmp_path, scene, turn, empty=2))
    assert np.array_equal(frames.rgb[2].permute(1, 2, 0), scene[0])
    assert np.allclose(frames.depth[2, 0] * 5000, scene[1])
    assert (f"turn={turn}." in warnings) == (turn > 0)
    stored = w.read(tmp_path, turn=0)[0].rgb[2].permute(1, 2, 0)
    assert np.array_equal(stored, np.rot90(scene[0], turn // 90))


def test_inspect_writes_depth_in_the_files_own_pixels(tmp_path, scene):
    assert inspect(film(tmp_path / "a", scene, 90), tmp_path / "out", device="cpu")["turn"] == 90
    written = np.array(Image.open(tmp_path / "out/depth/000000.png"))
    np.testing.assert_allclose(written, np.rot90(scene[1]) / 5, atol=0.6)


def test_nothing_is_downloaded_to_find_out(tmp_path, scene, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(tmp_path))
    monkeypatch.setenv("RGBD_FACE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("rgbd_face.files.weights.Weights.path", lambda _: pytest.fail("fetched"))
    assert w.open_source(film(tmp_path / "a", scene, 90)).turn == 0


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_an_azure_kinects_imu_says_which_way_is_up(tmp_path, shared, turn):
    """The real file's one reading is rolled by way of its own calibration."""
    data = (shared / "data/azure-kinect/recording.mkv").read_bytes()
    unit = json.loads((shared / "data/azure-kinect/calibration.json").read_text().rstrip("\0"))
    to_imu = np.reshape(
        unit["CalibrationInformation"]["InertialSensors"][1]["Rt"]["Rotation"], (3, 3)
    )
    reading = struct.pack("<3f", -2.888193130493164, -0.19380511343479156, -9.43713665008545)
    # Pictures that need a clockwise quarter turn have the sky on their left.
    up = {0: (0, -1, 0), 90: (-1, 0, 0), 180: (0, 1, 0), 270: (1, 0, 0)}[turn]
    assert reading in data
    (tmp_path / "a.mkv").write_bytes(data.replace(reading, struct.pack("<3f", *to_imu @ up * 9.81)))
    assert w.open_source(tmp_path / "a.mkv").turn == turn


@pytest.mark.parametrize("turn", [90, 180, 270])
def test_a_turned_camera_sees_the_turned_picture(turn):
    lens = Intrinsics(50, 55, 30, 26, 64, 48, (0.1, -0.05, 0.01, -0.02))
    camera = Camera(lens, lens, translation=(0.2, 0.1, 0))
    depth = torch.zeros(1, 1, 48, 64)
    depth[..., 5:20, 8:30] = 1
    expected = turn_pictures(register(depth, camera)[0], turn)
    found = register(turn_pictures(depth, turn), camera.turned(turn))[0]
    assert (found != expected).sum() < 5
