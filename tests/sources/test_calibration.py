import json

import numpy as np
import pytest
import torch

from rgbd_face.errors import UserError
from rgbd_face.sources.calibration import AZURE_DEPTH_MODES, read_calibration
from rgbd_face.structures import Intrinsics

COLOR_SIZES = {
    "RES_720P": (1280, 720),
    "RES_1080P": (1920, 1080),
    "RES_1440P": (2560, 1440),
    "RES_1536P": (2048, 1536),
    "RES_2160P": (3840, 2160),
    "RES_3072P": (4096, 3072),
}
DEPTH_SIZES = {mode[0]: size for size, mode in AZURE_DEPTH_MODES.items()}


@pytest.mark.parametrize(
    ("unit", "file"),
    [("pyk4a_device", "calibration.json"), ("sdk_unit_test", "calibration_16x9.json")],
)
def test_projections_match_the_sdk_in_every_mode_pair(shared, unit, file):
    folder = shared / "data" / "azure-kinect"
    cases = json.loads((folder / "sdk_projections.json").read_text())[unit]
    assert len(cases) == 24
    for case in cases:
        sizes = COLOR_SIZES[case["color_resolution"]], DEPTH_SIZES[case["depth_mode"]]
        keys = read_calibration(folder / file, *sizes)
        color, depth = Intrinsics(**keys["color"]), Intrinsics(**keys["depth"])
        rotation = torch.tensor(keys["rotation"]).view(3, 3)
        for point in case["points"]:
            column, row = map(int, point["depth_px"])
            position = depth.rays()[row, column] * point["z_mm"] / 1000
            pixel = color.project(rotation @ position + torch.tensor(keys["translation"]))
            np.testing.assert_allclose(position * 1000, point["xyz_depth_mm"], atol=0.01)
            assert (pixel - torch.tensor(point["color_px"])).norm() < 0.01


def test_iai_kinect2_files_are_read_with_or_without_a_depth_shift(shared):
    folder = shared / "data" / "kinect-v2-calibration"
    keys = read_calibration(folder / "196605135147", None, None)
    assert keys["color"]["fx"] == pytest.approx(1059.9466)
    assert keys["depth"]["distortion"][1] == pytest.approx(-0.2829824)
    assert keys["translation"][0] == pytest.approx(-0.05205248)
    assert keys["depth_shift"] == pytest.approx(-0.01335424)
    assert "depth_shift" not in read_calibration(folder / "299150235147/calib_ir.yaml", None, None)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["calibration.json"], "calibration.json is not an Azure Kinect calibration"),
        (["calib_color.yaml"], "has no calib_ir.yaml"),
        (["calib_color.yaml", "calib_ir.yaml", "calib_pose.yaml"], "calib_color.yaml is not as"),
    ],
)
def test_a_wrong_calibration_file_is_named(tmp_path, names, message):
    for name in names:
        (tmp_path / name).write_text('{"fx": 500}')
    with pytest.raises(UserError, match=message):
        read_calibration(tmp_path, (1280, 720), (640, 576))
