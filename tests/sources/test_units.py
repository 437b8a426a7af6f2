import numpy as np
import pytest

from rgbd_face.errors import UserError
from tests.sources import writers as w

METRES = np.linspace(0.8, 3.2, 640 * 480).reshape(480, 640)
MILLIMETRES = (METRES * 1000).round().astype(np.uint16)
DISPARITY = ((1 / METRES - 3.3309495161) / -0.0030711016).round().astype(np.uint16)
DISPARITY[0] = 2047


def folder(path, values, name="0"):
    (path / "depth").mkdir()
    np.save(path / "depth" / f"{name}.npy", values)
    return path


@pytest.mark.parametrize(
    ("values", "name", "taken"),
    [
        (MILLIMETRES, "0", "millimetres"),
        (METRES, "0", "metres"),
        (MILLIMETRES * 5, "1305031102.160407", "5000 units a metre"),
    ],
)
def test_evident_units_are_taken_and_stated(tmp_path, values, name, taken):
    frames, warnings = w.read(folder(tmp_path, values, name))
    np.testing.assert_allclose(frames.depth[0, 0], METRES, atol=1e-3)
    assert f"taken as {taken}" in warnings


@pytest.mark.parametrize(
    ("values", "cause", "keys", "tolerance"),
    [
        (MILLIMETRES * 5, "its median would be 10 m", {"depth_scale": 5000}, 1e-3),
        (MILLIMETRES * 8 + 3, "its median would be 16 m", {"depth_encoding": "shifted"}, 1e-3),
        (DISPARITY, "11-bit disparity", {"depth_encoding": "disparity"}, 0.02),
    ],
)
def test_unclear_units_are_refused_until_they_are_given(tmp_path, values, cause, keys, tolerance):
    with pytest.raises(UserError, match=f"{cause}.*{next(iter(keys))}"):
        w.read(folder(tmp_path, values))
    depth = w.read(tmp_path, **keys)[0].depth[0, 0]
    np.testing.assert_allclose(depth[1:], METRES[1:], atol=tolerance)
    assert depth[0].any() == (values is not DISPARITY)


def test_a_near_scene_in_fifths_of_a_millimetre_is_not_taken_for_a_far_one(tmp_path):
    with pytest.raises(UserError, match="multiple of 5"):
        w.read(folder(tmp_path, MILLIMETRES // 2 * 5))


def test_a_picture_of_depth_is_never_millimetres(tmp_path):
    folder(tmp_path, (METRES * 70).astype(np.uint8))
    for scale in (None, 1000):
        with pytest.raises(UserError, match="8-bit"):
            w.read(tmp_path, depth_scale=scale)
    np.testing.assert_allclose(w.read(tmp_path, depth_scale=70)[0].depth[0, 0], METRES, atol=0.015)


@pytest.mark.parametrize("values", [METRES, MILLIMETRES * 5, DISPARITY])
def test_stated_units_that_do_not_fit_are_reported(tmp_path, values):
    assert "units are implausible" in w.read(folder(tmp_path, values), depth_scale=1000)[1]


def test_units_are_judged_on_the_first_frame_that_has_depth(tmp_path):
    np.save(folder(tmp_path, METRES * 0) / "depth" / "1.npy", METRES)
    assert w.read(tmp_path)[0].depth.amax((1, 2, 3)).tolist() == pytest.approx([0, 3.2])
