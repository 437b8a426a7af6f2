import json

import numpy as np
import pytest
from PIL import Image

from rgbd_face.inspection import inspect
from rgbd_face.sources import SourceSettings
from tests.sources import writers as w


def results(out):
    summary = json.loads((out / "summary.json").read_text(encoding="utf-8"))
    return summary, np.array(Image.open(out / "depth" / "000000.png")).astype(int)


def test_the_real_recording_is_registered_as_the_sdk_does_it(cli, shared, tmp_path):
    folder = shared / "data" / "azure-kinect"
    assert cli("inspect", f"source={folder / 'recording.mkv'}", "out=out")[0] == 0
    summary, ours = results(tmp_path / "out")
    sdk = np.array(Image.open(folder / "sdk_registered_depth.png")).astype(int)
    both = (ours > 0) & (sdk > 0)
    assert both.sum() >= 0.95 * (sdk > 0).sum()
    assert both.sum() >= 0.95 * (ours > 0).sum()
    assert np.median(abs(ours - sdk)[both]) <= 2
    assert (summary["frames"], summary["warnings"], summary["simulated"]) == (1, [], False)
    assert summary["modes"] == {"rgb": "MJPG_720P", "depth": "NFOV_UNBINNED", "ir": "ACTIVE"}
    assert summary["holes"] == pytest.approx((ours == 0).mean(), abs=1e-4)
    assert summary["range_m"]["median"] == pytest.approx(np.median(ours[ours > 0]) / 1000, abs=1e-3)
    edges = np.array(Image.open(tmp_path / "out" / "overlay" / "edges.png"))
    assert 0.001 < (edges == (0, 255, 0)).all(-1).mean() < 0.05


def test_one_bad_recording_fails_the_command_after_the_rest_are_done(cli, shared, tmp_path):
    (tmp_path / "all").mkdir()
    for path in (shared / "data" / "azure-kinect").glob("*.mkv"):
        (tmp_path / "all" / path.name).symlink_to(path)
    (tmp_path / "all" / "bad.mkv").write_bytes(b"cut")
    status, printed = cli("inspect", "source=all", "out=out")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    found = {one["recording"]: one for one in summary["recordings"]}
    assert (status, summary["failed"], len(found)) == (1, 1, 8)
    assert "bad.mkv is not a video" in printed
    assert (found["sdk_mjpg"]["frames"], found["sdk_mjpg"]["unpaired_frames"]) == (2, 3)
    assert "no depth was read" in found["sdk_passive_ir"]["warnings"][-1]
    assert not (tmp_path / "out" / "sdk_passive_ir" / "depth").exists()
    assert results(tmp_path / "out" / "sdk_nocolor")[1].shape == (576, 640)


def test_lens_keys_and_the_cleanup_group_share_the_word_depth(cli, tmp_path):
    holed = w.depth(0)
    holed[20:22, 30:32] = 0
    w.save(w.write_folder(tmp_path / "prise é", [0], [], keys=None) / "depth" / "0.png", holed)
    lens = "{fx:52.5,fy:52.5,cx:31.5,cy:23.5}"
    keys = "source=prise é", f"color={lens}", "translation=[0,0,0.1]", "depth_scale=500"
    depth_lens = "depth.fx=50", "depth.fy=50", "depth.cx=31.5", "depth.cy=23.5"
    assert cli("inspect", *keys, *depth_lens, "out=plain")[0] == 0
    assert cli("inspect", *keys, *depth_lens, "depth=mrf", "depth.fill=4", "out=mrf")[0] == 0
    assert results(tmp_path / "plain")[1][20, 30] == 0
    summary, depth = results(tmp_path / "mrf")
    assert (depth[20, 30], summary["camera"]["depth"]["fx"]) == (2100, 50)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("examine=0", "examine=0 is not allowed"),
        ("modalities=[colour]", "modalities=colour is not allowed"),
        ("turn=45", "turn=45 is not allowed"),
        ("calibration=nowhere", "calibration=nowhere does not exist"),
    ],
)
def test_a_wrong_key_is_named(cli, tmp_path, key, message):
    status, printed = cli("inspect", f"source={w.write_folder(tmp_path / 'a')}", key)
    assert (status, message in printed) == (1, True)


@pytest.mark.parametrize(("scale", "warned"), [(1, True), (1000, False), (10_000, True)])
def test_implausible_units_are_reported(tmp_path, scale, warned):
    settings = SourceSettings(depth_scale=scale)
    summary = inspect(w.write_folder(tmp_path / "a"), tmp_path / "out", settings)
    assert any("units are implausible" in text for text in summary["warnings"]) == warned


def test_a_long_recording_is_counted_in_full_and_sampled_evenly(tmp_path):
    path, settings = w.write_small_mkv(tmp_path / "a.mkv", 400), SourceSettings(**w.SMALL_KEYS)
    sampled, whole = (inspect(path, tmp_path / str(n), settings, examine=n) for n in (16, None))
    assert sampled["frames"] == whole["frames"] == whole["frames_examined"] == 400
    assert sampled["frames_examined"] < 60
    assert sampled["range_m"]["median"] == pytest.approx(whole["range_m"]["median"], abs=0.01)


def test_its_own_output_is_not_taken_for_a_recording(tmp_path):
    w.write_folder(tmp_path / "a")
    assert inspect(tmp_path, tmp_path / "first") == inspect(tmp_path, tmp_path / "second")


def test_it_says_what_it_took_each_file_for(cli, tmp_path):
    for n in range(2):
        w.save(tmp_path / f"take/{n}.jpg", w.color(n))
        w.save(tmp_path / f"take/{n}.png", w.depth(n))
    (tmp_path / "take/scan.oni").touch()
    printed = cli("inspect", "source=take", "out=out")[1]
    summary, _ = results(tmp_path / "out")
    assert summary["streams"]["depth"].endswith("0.png to 1.png")
    assert summary["streams"]["rgb"] in printed
    reason = ".oni is not a format that is read"
    assert summary["unread"] == [{"reason": reason, "count": 1, "files": ["scan.oni"]}]
    assert reason in printed
