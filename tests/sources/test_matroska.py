import numpy as np
import pytest
import torch

from rgbd_face.errors import UserError
from rgbd_face.sources.calibration import AZURE_DEPTH_MODES
from tests.sources import writers as w


@pytest.fixture
def azure(shared):
    return shared / "data" / "azure-kinect"


def test_the_real_recording_gives_the_sdks_raw_depth(azure):
    frames, warnings = w.read(azure / "recording.mkv", modalities=["depth", "ir"])
    millimetres = (frames.depth * 1000).round().long()
    assert (millimetres.sum(), millimetres[0, 0, 288, 320]) == (380924829, 1939)
    assert frames.ir.shape == (1, 1, 576, 640)
    assert not warnings


@pytest.mark.parametrize(
    ("name", "index", "unpaired"),
    [("mjpg", [2, 4], 3), ("bgra", [1], 1), ("nv12", [1], 1), ("yuy2", [1], 1)],
)
def test_every_colour_format_gives_the_same_frame(azure, name, index, unpaired, device):
    expected, _ = w.read(azure / "recording.mkv")
    source = w.open_source(azure / f"sdk_{name}.mkv")
    (frames,) = source.batches(8, device)
    assert all(tensor.device.type == device.type for tensor in frames.tensors().values())
    frames = frames.to("cpu")
    assert (frames.index.tolist(), source.unpaired.total()) == (index, unpaired)
    assert (frames.rgb.float() - expected.rgb).abs().mean() < 2
    # These files hold the frame's depth with a few millimetres added.
    assert (frames.depth - expected.depth).abs().median() < 0.005
    assert frames.ir is None  # The track is there, but empty.


def test_recordings_that_lack_a_track_give_the_rest(azure):
    frames, _ = w.read(azure / "sdk_nocolor.mkv")
    assert (frames.rgb, frames.depth.shape, frames.intrinsics.width) == (
        None,
        (2, 1, 576, 640),
        640,
    )
    frames, warnings = w.read(azure / "sdk_passive_ir.mkv")
    assert (frames.rgb.shape, frames.depth, frames.ir) == ((1, 3, 720, 1280), None, None)
    assert "infrared is left out" in warnings
    assert w.read(azure / "sdk_passive_ir.mkv", modalities=["ir"])[0].ir.shape[-1] == 1024


def test_without_calibration_a_nominal_one_is_refined_and_the_remedy_works(azure):
    path, true = azure / "sdk_nocalib.mkv", w.read(azure / "recording.mkv")[0].depth
    frames, warnings = w.read(path)
    both = (frames.depth > 0) & (true > 0)
    assert ((frames.depth - true).abs() > 0.1 * true)[both].float().mean() < 0.01
    assert "calibration=PATH" in warnings
    frames, _ = w.read(path, calibration=azure / "calibration.json")
    assert torch.equal(frames.depth, w.read(azure / "recording.mkv")[0].depth)


@pytest.mark.parametrize("size", AZURE_DEPTH_MODES)
def test_every_depth_mode_is_registered(azure, tmp_path, size):
    tracks = {"COLOR": ("yuvj420p", (1280, 720)), "DEPTH": ("gray16be", size)}
    packets = [
        ("COLOR", 0, w.jpeg(w.color(1, (1280, 720)))),
        ("DEPTH", 0, w.depth(0, size).astype(">u2").tobytes()),
    ]
    calibration = (azure / "calibration.json").read_bytes() + b"\0"
    frames, _ = w.read(w.write_mkv(tmp_path / "a.mkv", tracks, packets, calibration))
    middle = frames.depth[0, 0, 200:520, 400:880]
    assert 0.97 < middle.min() < middle.max() < 1.05  # A wall at 1 m, seen 5 degrees askew.


def test_old_files_label_little_endian_depth_as_yuy2(tmp_path):
    tracks = dict.fromkeys(("DEPTH", "DEPTH_IR"), ("yuyv422", w.SMALL))
    packets = [(title, 0, w.depth(n).astype("<u2").tobytes()) for n, title in enumerate(tracks)]
    frames, _ = w.read(w.write_mkv(tmp_path / "old.mkv", tracks, packets))
    assert (frames.depth.unique().item(), frames.ir.unique().item()) == (1.0, 1001)


@pytest.mark.parametrize(("delay", "start"), [(0, 0), (0.03, 0), (-0.03, 1), (0, 1.7e9)])
def test_tracks_pair_by_time_allowing_for_the_depth_delay(tmp_path, delay, start):
    skip = [("COLOR", 0), ("DEPTH", 2), ("COLOR", 4), ("DEPTH", 4)]
    source = w.open_source(
        w.write_small_mkv(tmp_path / "a.MKV", 7, delay, start, skip), **w.SMALL_KEYS
    )
    (frames,) = source.batches()
    assert w.numbers(frames) == w.pairs(1, 3, 5, 6)
    np.testing.assert_allclose(frames.time * 30, [1, 3, 5, 6], atol=0.05)
    assert (source.unpaired, source.dropped) == ({"rgb": 1, "depth": 1}, 1)


@pytest.mark.parametrize("broken", [0, 2])
def test_a_damaged_jpeg_costs_one_frame_and_is_reported(tmp_path, broken):
    path = w.write_small_mkv(tmp_path / "a.mkv", 4, broken=[broken])
    frames, warnings = w.read(path, **w.SMALL_KEYS)
    assert w.numbers(frames) == w.pairs(*(n for n in range(4) if n != broken))
    assert f"damaged frames skipped: 1. First, frame {broken}" in warnings


@pytest.mark.parametrize(
    ("keep", "index"), [(3_611_545, [2, 4]), (3_300_000, [2]), (2_600_000, [2])]
)
def test_a_truncated_file_yields_its_whole_frames_and_says_so(azure, tmp_path, keep, index):
    whole = (azure / "sdk_mjpg.mkv").read_bytes()
    (tmp_path / "cut.mkv").write_bytes(whole[:keep])
    frames, warnings = w.read(tmp_path / "cut.mkv")
    assert frames.index.tolist() == index
    assert ("cut short" in warnings) == (keep < len(whole))


@pytest.mark.parametrize("keep", [0, 30, 3000, 20_000, 900_000])
def test_a_file_cut_before_its_first_whole_frame_is_refused(azure, tmp_path, keep):
    (tmp_path / "cut.mkv").write_bytes((azure / "recording.mkv").read_bytes()[:keep])
    with pytest.raises(UserError, match="cut short"):
        w.read(tmp_path / "cut.mkv")


def test_a_git_lfs_pointer_is_named(tmp_path):
    (tmp_path / "a.mkv").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match="git lfs pull"):
        w.read(tmp_path / "a.mkv")


def test_a_simulated_recording_says_so(tmp_path):
    packets = [("DEPTH", 0, w.depth(0).tobytes())]
    for tags in ({}, {"RGBD_FACE_SIMULATED": "1"}):
        path = w.write_mkv(tmp_path / "a.mkv", {"DEPTH": ("gray16be", w.SMALL)}, packets, **tags)
        assert w.open_source(path).simulated == bool(tags)
