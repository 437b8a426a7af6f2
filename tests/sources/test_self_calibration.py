"""Registration with no calibration, judged by where depth's edges lie on colour's."""

import runpy

import numpy as np
import pytest
import torch
from PIL import Image

from rgbd_face.errors import UserError
from rgbd_face.inspection import inspect
from rgbd_face.ops.registration import register
from rgbd_face.sources import SourceSettings
from rgbd_face.structures import Camera, Intrinsics
from tests.sources import writers as w


@pytest.mark.parametrize(("sensor", "seed"), [("kinect1", 200), ("kinect2", 201)])
def test_a_simulated_units_faces_land_within_3_px(tmp_path, pytestconfig, sensor, seed):
    script = runpy.run_path(pytestconfig.rootpath / "scripts/measure_self_calibration.py")
    nominal, refined = script["measure"](tmp_path, sensor, seed)
    assert nominal.min() > 3 > refined.max()


def scene(shared, name):
    frames, _ = w.read(shared / "data/people-frames" / name, turn=0)
    return frames.rgb[0].permute(1, 2, 0).numpy(), frames.depth[:1]


def save(folder, rgb, depth, n=0):
    w.save(folder / f"color/{n}.png", rgb)
    w.save(folder / f"depth/{n}.png", (depth[0, 0].numpy() * 1000).round().astype("u2"))
    return folder


def as_raw_kinect1(depth):
    color, own = (
        Intrinsics(525, 525, 319.5, 239.5, 640, 480),
        Intrinsics(586, 586, 310, 252, 640, 480),
    )
    return register(depth, Camera(own, color, translation=(0.025, 0, 0)))[0]


def wrong_share(found, truth):
    return float(((found - truth).abs() > 0.1 * truth)[(found > 0) & (truth > 0)].float().mean())


@pytest.mark.parametrize("name", ["five-backs", "person-standing", "two-people-walking"])
def test_equal_sizes_are_registered_only_if_their_edges_say_so(tmp_path, shared, name):
    rgb, depth = scene(shared, name)
    assert w.open_source(save(tmp_path, rgb, depth), turn=0).settings.registered
    for raw in (as_raw_kinect1(depth), depth.roll(20, -1)):
        frames, warnings = w.read(save(tmp_path, rgb, raw), turn=0)
        assert wrong_share(frames.depth, depth) < 0.015 < 0.04 < wrong_share(raw, depth)
        assert "refined" in warnings


def test_inspect_sees_through_a_wrong_key_and_its_advice_works(tmp_path, shared):
    rgb, depth = scene(shared, "person-standing")
    save(tmp_path / "a", rgb, depth.roll(20, -1))
    summary = inspect(
        tmp_path / "a", tmp_path / "out", SourceSettings(registered=True), device="cpu"
    )
    assert "set registered=false" in summary["warnings"][-1]
    assert wrong_share(w.read(tmp_path / "a", registered=False)[0].depth, depth) < 0.015


def test_without_edges_the_advice_to_set_registered_works(tmp_path):
    save(tmp_path, w.color(1, (640, 480)), torch.ones(1, 1, 480, 640))
    assert "set registered=false" in w.read(tmp_path)[1]
    frames, warnings = w.read(tmp_path, registered=False)
    assert "Too few edges" in warnings
    assert frames.depth[0, 0, 240, ::320].tolist() == [0, 1]


def test_an_unknown_sensor_is_refused_and_both_remedies_work(tmp_path):
    save(tmp_path, w.color(1), torch.ones(1, 1, 40, 40))
    with pytest.raises(UserError, match=r"the keys color, depth, translation.*modalities=\[rgb\]"):
        w.read(tmp_path)
    lens = {"fx": 50, "fy": 50, "cx": 20, "cy": 20}
    assert w.read(tmp_path, color=lens, depth=lens, translation=[0, 0, 0])[0].depth.any()
    assert w.read(tmp_path, modalities=["rgb"])[0].depth is None


@pytest.mark.parametrize("form", ["as stored", "unmirrored", "turned"])
def test_a_real_kinect_v2_head_lies_on_its_colour_after_a_black_frame(tmp_path, shared, form):
    change = {"as stored": np.asarray, "unmirrored": np.fliplr, "turned": np.rot90}[form]
    rgb, depth = (
        np.array(Image.open(next((shared / "data/raw-kinect-v2" / name).rglob("01.*"))))
        for name in ("color", "depth")
    )
    for n in range(2):
        w.save(tmp_path / f"color/{n}.jpg", change(rgb * n))
        w.save(tmp_path / f"depth/{n}.png", change(depth))
    found = w.read(tmp_path, turn=0)[0].depth[1, 0].numpy()
    found = np.rot90(found, -1) if form == "turned" else change(found)
    near = (found > 0) & (found < 1)
    # The wall is pale, and the shirt and the cheek are not.
    for row, step in ((600, -1), (1000, -1), (1000, 1)):
        in_color, in_depth = (
            mask[::step].argmax()
            for mask in (
                rgb[row, 300:-200, 2] < 0.72 * np.median(rgb[row, :400, 2]),
                near[row, 300:-200],
            )
        )
        assert abs(in_color - in_depth) <= 9
