"""camera.yaml, calibration files, nominal values and mirroring."""

import shutil

import numpy as np
import pytest
import yaml

from rgbd_face.errors import UserError
from rgbd_face.sources.calibration import read_iai
from rgbd_face.structures import Intrinsics
from tests.sources import writers as w


@pytest.fixture
def unit(shared):
    return shared / "data" / "kinect-v2-calibration" / "196605135147"


def film_board(folder, unit, mirrored):
    """What this real unit would record of the board, at half size. Gives the true depth."""
    keys = read_iai(unit)
    rotation = np.reshape(keys["rotation"], (3, 3))
    depth = w.board_scene(Intrinsics(**keys["depth"]), rotation, keys["translation"])
    truth = w.board_scene(Intrinsics(**keys["color"]).resized(960, 540))
    if mirrored:
        depth, truth = depth[:, ::-1], truth[:, ::-1]
    w.save(folder / "color" / "0.png", (truth * 60).astype(np.uint8))
    w.save(folder / "depth" / "0.png", ((depth - keys["depth_shift"]) * 1000).round().astype("u2"))
    return truth


def board_overlap(frames, truth):
    found, true = abs(frames.depth[0, 0].numpy() - 1) < 0.03, truth == 1
    return (found & true).sum() / (found | true).sum()


@pytest.mark.parametrize("mirrored", [True, False])
@pytest.mark.parametrize("stated", [True, False])
def test_an_iai_calibration_aligns_pictures_mirrored_or_not(tmp_path, unit, mirrored, stated):
    truth = film_board(tmp_path, unit, mirrored)
    shutil.copytree(unit, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o700)
    frames, warnings = w.read(tmp_path, mirrored=mirrored if stated else None)
    assert board_overlap(frames, truth) > 0.98
    assert float(frames.depth[0, 0, 270, 480]) == pytest.approx(1, abs=0.002)
    assert (f"taken as mirrored={str(mirrored).lower()}" in warnings) != stated
    assert "nominal" not in warnings


@pytest.mark.parametrize("mirrored", [True, False])
def test_a_nominal_calibration_is_refined_on_the_board_and_is_reported(tmp_path, unit, mirrored):
    truth = film_board(tmp_path, unit, mirrored)
    frames, warnings = w.read(tmp_path)
    assert board_overlap(frames, truth) > 0.97
    assert "nominal calibration" in warnings
    assert f"mirrored={str(mirrored).lower()}" in warnings


def test_camera_yaml_can_hold_the_whole_calibration(tmp_path, unit):
    truth = film_board(tmp_path, unit, mirrored=True)
    keys = read_iai(unit) | {"mirrored": True, "depth_scale": 1000}
    (tmp_path / "camera.yaml").write_text(yaml.safe_dump(keys))
    frames, warnings = w.read(tmp_path)
    assert board_overlap(frames, truth) > 0.98
    assert not warnings
    assert board_overlap(w.read(tmp_path, mirrored=False)[0], truth) < 0.7


def test_given_keys_override_camera_yaml_one_by_one(tmp_path):
    frames, _ = w.read(w.write_folder(tmp_path), depth_scale=500, color={"fx": 60})
    assert (frames.intrinsics.fx, frames.intrinsics.fy, frames.depth.min()) == (60, 52.5, 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_camera_yaml_as_windows_saves_it(tmp_path, encoding):
    text = "# Caméra\r\nDepth_Scale: '5e2'\r\nregistered: TRUE\r\nsimulated: yes\r\nowner: lab\r\n"
    (w.write_folder(tmp_path, keys=None) / "Camera.YML").write_bytes(text.encode(encoding))
    source = w.open_source(tmp_path)
    assert (source.settings.depth_scale, source.simulated) == (500, True)
    assert "'owner' is not known" in source.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("depthscale: 1000", "Did you mean 'depth_scale'"),
        ("depth_scale: 0.001", "units per metre"),
        ("depth_scale: 1,000", "depth_scale=1,000 is not allowed"),
        ("translation: [-52, 0, 0]", "must be in metres"),
        ("translation: [-0,052, 0, 0]", "3 numbers, with decimal points"),
        ("rotation: [[1, 0, 0], [0, 2, 0], [0, 0, 1]]", "rotation matrix"),
        ("color: {fx: 52,5, fy: 52, cx: 31, cy: 23}", "color.5"),
        ("color: {fx: 52}", "color.fy is missing"),
        ("color: {fx: 0.8, fy: 1.1, cx: 0.5, cy: 0.5}", "in pixels"),
        ("color: {distortion: [0.1]}", "4, 5 or 8 numbers"),
        ("color: [", "not valid YAML"),
        ("depth_scale=1000", "key: value"),
    ],
)
def test_mistakes_in_camera_yaml_are_named(tmp_path, text, message):
    (w.write_folder(tmp_path, [0], [0], keys=None) / "camera.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        w.read(tmp_path)


def test_registered_depth_of_another_size_is_enlarged_and_of_another_shape_refused(tmp_path):
    w.save(w.write_folder(tmp_path, [0], []) / "depth" / "0.png", w.depth(0, (32, 24)))
    assert w.read(tmp_path)[0].depth.shape == (1, 1, 48, 64)
    w.save(tmp_path / "depth" / "0.png", w.depth(0, (32, 32)))
    with pytest.raises(UserError, match="registered is true, but"):
        w.read(tmp_path)
