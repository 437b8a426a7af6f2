"""Frame folders as people have them: names, pairing, and file formats."""

import shutil
import struct

import numpy as np
import pytest
import scipy.io
import torch

from rgbd_face.errors import UserError
from tests.sources import writers as w

V2 = (512, 424)


@pytest.mark.parametrize(
    "names",
    [
        ("{}.png", "{}.png"),
        ("{:06d}.PNG", "{}.Png"),
        ("cam1_color_{}.bmp", "MDepth-{:08d}.tif"),
        ("frame-{:03d}.color.png", "frame-{:03d}.depth.pgm"),
    ],
)
def test_names_clutter_and_accents_do_not_matter(tmp_path, names):
    folder = w.write_folder(tmp_path / "séance à deux", range(12), range(12), names)
    for junk in ("color/Thumbs.db", "color/._3.png", "depth/._3.png", "depth/.DS_Store"):
        (folder / junk).write_bytes(b"junk")
    (folder / "color").rename(folder / "RGB")
    frames, warnings = w.read(folder, fps=30)
    assert w.numbers(frames) == w.pairs(*range(12))
    assert frames.index.tolist() == list(range(12))
    assert not warnings


def test_a_rate_that_nothing_states_is_known_to_be_assumed(tmp_path):
    frames, warnings = w.read(w.write_folder(tmp_path / "a"))
    assert (frames.fps, frames.fps_assumed, frames.still) == (30, True, False)
    assert "30 frames a second were assumed" in warnings
    frames, warnings = w.read(tmp_path / "a", fps=5)
    assert (frames.fps, frames.fps_assumed, warnings) == (5, False, "")
    frames, warnings = w.read(tmp_path / "a/color/0.png")
    assert (frames.fps_assumed, frames.still, warnings) == (False, True, "")


def test_a_dropped_frame_costs_only_itself(tmp_path):
    frames, warnings = w.read(w.write_folder(tmp_path, [0, 1, 3, 4, 5], [0, 1, 2, 3, 5]), fps=10)
    assert w.numbers(frames) == w.pairs(0, 1, 3, 5)
    assert frames.index.tolist() == [0, 1, 3, 5]
    np.testing.assert_allclose(frames.time, [0, 0.1, 0.3, 0.5])
    assert "unpaired pictures skipped: depth 1, rgb 1" in warnings


def test_streams_numbered_from_0_and_from_1_are_ambiguous(tmp_path):
    w.write_folder(tmp_path, range(3), range(1, 4))
    with pytest.raises(UserError, match=r"numbered from 0 and depth from 1.*pairing=order"):
        w.read(tmp_path)
    assert w.numbers(w.read(tmp_path, pairing="order")[0]) == [(0, 1), (1, 2), (2, 3)]
    (tmp_path / "depth" / "2.png").unlink()
    with pytest.raises(UserError, match="numbered from 0 and depth from 1"):
        w.read(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        lambda seconds: f"{1305031102 + seconds:.6f}",
        lambda seconds: f"{round((1305031102 + seconds) * 1e9)}",
        lambda seconds: f"frame_{round(seconds * 1e6)}",
        lambda seconds: f"{round(seconds * 1e3)}",
    ],
)
def test_files_named_by_time_pair_with_the_nearest(tmp_path, name):
    for n in range(6):
        w.save(tmp_path / "rgb" / f"{name(n / 30)}.png", w.color(n))
        if n != 2:
            w.save(tmp_path / "depth" / f"{name(n / 30 + 0.011)}.png", w.depth(n))
    frames, _ = w.read(tmp_path, **w.SMALL_KEYS)
    assert w.numbers(frames) == w.pairs(0, 1, 3, 4, 5)
    np.testing.assert_allclose(frames.time * 30, [0, 1, 3, 4, 5], atol=0.02)


def test_names_without_a_counter_pair_when_they_are_alike(tmp_path):
    for n, name in enumerate(("09-59-59", "10-00-00", "10-00-59")):
        w.save(tmp_path / "color" / f"color {name}.png", w.color(n))
        w.save(tmp_path / "depth" / f"depth {name}.png", w.depth(n))
    assert w.numbers(w.read(tmp_path, **w.SMALL_KEYS)[0]) == w.pairs(0, 1, 2)


def test_two_files_for_one_frame_are_refused(tmp_path):
    w.save(w.write_folder(tmp_path) / "color" / "02.jpg", w.color(2))
    with pytest.raises(UserError, match=r"are the same frame.*files.rgb='color/\*.png'"):
        w.read(tmp_path)
    assert w.numbers(w.read(tmp_path, files={"rgb": "color/*.png"})[0]) == w.pairs(0, 1, 2, 3)


def test_streams_with_nothing_in_common_are_refused(tmp_path):
    with pytest.raises(UserError, match="none pair"):
        w.read(w.write_folder(tmp_path, [0, 1, 2], [7, 8]))


def test_a_frame_that_is_damaged_or_of_another_size_is_skipped_and_named(tmp_path):
    (w.write_folder(tmp_path) / "depth" / "1.png").write_bytes(b"")
    w.save(tmp_path / "color" / "2.png", w.color(2, (32, 24)))
    frames, warnings = w.read(tmp_path)
    assert w.numbers(frames) == w.pairs(0, 3)
    assert "damaged frames skipped: 2" in warnings
    assert "1.png" in warnings


def test_an_8_bit_depth_frame_among_16_bit_ones_is_skipped(tmp_path):
    w.save(w.write_folder(tmp_path) / "depth/2.png", w.color(2)[..., 0])
    frames, warnings = w.read(tmp_path)
    assert w.numbers(frames) == w.pairs(0, 1, 3)
    assert "frame 2" in warnings
    assert "8-bit" in warnings


def test_a_missing_infrared_picture_keeps_its_frame(tmp_path):
    for n in (1, 2):
        w.save(w.write_folder(tmp_path) / "ir" / f"{n}.png", w.depth(n))
    assert w.read(tmp_path)[0].ir[:, 0, 0, 0].tolist() == [0, 1001, 1002, 0]


@pytest.mark.parametrize("suffix", [".npy", ".mat"])
def test_arrays_are_read_and_what_is_not_a_distance_is_missing(tmp_path, suffix):
    (w.write_folder(tmp_path, depths=[]) / "depth").mkdir()
    for n in range(4):
        values = w.depth(n).astype(np.float32)
        values[0, :3] = np.nan, np.inf, -1
        path = tmp_path / "depth" / f"{n}{suffix}"
        np.save(path, values) if suffix == ".npy" else scipy.io.savemat(path, {"d": values})
    frames, _ = w.read(tmp_path)
    assert w.numbers(frames) == w.pairs(*range(4))
    assert not frames.depth[:, 0, 0, :3].any()


def test_libfreenect2s_big_depth_loses_its_blank_rows(tmp_path):
    w.save(tmp_path / "color" / "0.jpg", w.color(0, (1920, 1080)))
    (tmp_path / "depth").mkdir()
    np.save(tmp_path / "depth" / "0.npy", np.pad(w.depth(0, (1920, 1080)), ((1, 1), (0, 0))))
    assert torch.equal(w.read(tmp_path)[0].depth, torch.ones(1, 1, 1080, 1920))


@pytest.mark.parametrize("video", ["color.avi", "S001_rgb.mp4", "color/clip.avi"])
@pytest.mark.parametrize("depths", [range(6), [0, 1, 3, 4, 5], range(5)])
def test_colour_can_be_a_video(tmp_path, video, depths):
    w.write_folder(tmp_path, [], depths)
    (tmp_path / video).parent.mkdir(exist_ok=True)
    w.write_video(tmp_path / video, [w.color(n) for n in range(6)])
    frames, _ = w.read(tmp_path)
    assert w.numbers(frames) == w.pairs(*depths)
    assert frames.time[1] == pytest.approx(1 / 25)


def test_a_video_with_frames_unaccounted_for_is_ambiguous(tmp_path):
    w.write_folder(tmp_path, [], range(1, 6))
    w.write_video(tmp_path / "color.avi", [w.color(n) for n in range(6)])
    with pytest.raises(UserError, match=r"5 frames and another 6.*pairing=order"):
        w.read(tmp_path)


@pytest.mark.parametrize("one_file", [True, False])
def test_raw_dumps(tmp_path, one_file):
    for n in range(2):
        bgrx = np.pad(w.color(n, (1920, 1080))[..., ::-1], ((0, 0), (0, 0), (0, 1)))
        for stream, values in (("color", bgrx), ("depth", w.depth(n, V2))):
            path = tmp_path / (f"{stream}.raw" if one_file else f"{stream}/{n}.bin")
            path.parent.mkdir(exist_ok=True)
            with path.open("ab") as file:
                file.write(values.tobytes())
    frames, warnings = w.read(tmp_path)
    assert w.numbers(frames) == w.pairs(0, 1)
    assert frames.rgb[1, :, 0, 0].tolist() == [10, 100, 200]
    assert "nominal calibration" in warnings


def write_export(folder, depths, colors):
    header = struct.pack("<qIII", depths, *V2, 434176)
    frames = (struct.pack("<q", n) + w.depth(n, V2).tobytes() for n in range(depths))
    (folder / "walk_Depth.dat").write_bytes(header + b"".join(frames))
    w.write_video(folder / "walk_RGB.avi", [w.color(n, (640, 360)) for n in range(colors)])
    (folder / "walk.xef").write_bytes(b"EVENTS1")
    return folder / "walk_Depth.dat"


def test_a_kinectxeftools_export_is_one_mirrored_recording(tmp_path):
    path = write_export(tmp_path, 3, 3)
    assert w.numbers(w.read(tmp_path)[0]) == w.pairs(0, 1, 2)
    assert w.open_source(path).camera.translation[0] > 0
    path.write_bytes(path.read_bytes()[:-100])
    frames, warnings = w.read(path)
    assert w.numbers(frames) == w.pairs(0, 1)
    assert "cut short" in warnings


def test_an_export_that_lost_a_few_frames_is_spread_evenly_and_read_once(tmp_path):
    write_export(tmp_path, 6, 7)
    shutil.copy(tmp_path / "walk_RGB.avi", tmp_path / "walk_Video.avi")
    frames, warnings = w.read(tmp_path)
    assert w.numbers(frames) == [(0, 0), (1, 1), (2, 2), (4, 3), (5, 4), (6, 5)]
    assert "up to 0.04 s apart" in warnings


def test_an_export_that_lost_many_frames_is_ambiguous(tmp_path):
    path = write_export(tmp_path, 2, 9)
    with pytest.raises(UserError, match=r"unclear how they pair.*pairing=order"):
        w.read(path)
    assert w.numbers(w.read(path, pairing="order")[0]) == w.pairs(0, 1)


def write_as_xef2mat(path, values):
    """Big-endian, with the buffer's rows as MATLAB's columns."""
    rows, columns = values.shape
    body = struct.pack(
        ">10I8s2I", 6, 8, 0x40B, 0, 5, 8, columns, rows, 1, 8, b"Depth___", 4, 2 * values.size
    )
    body += values.astype(">u2").tobytes() + bytes(4)
    path.write_bytes(
        b"MATLAB 5.0".ljust(124) + b"\1\0MI" + struct.pack(">II", 14, len(body)) + body
    )


SLOPE = w.depth(0, V2) + np.arange(512, dtype="u2")


def test_xef2mats_depth_and_infrared_are_transposed_back_and_timed(tmp_path):
    for n in range(3):
        write_as_xef2mat(tmp_path / f"Depth_{n:05}.mat", SLOPE)
        write_as_xef2mat(tmp_path / f"IR_{n:05}.mat", SLOPE * 2)
    write_as_xef2mat(tmp_path / "TimeSteps.mat", np.array([[65500], [65533], [30]]))
    frames, _ = w.read(tmp_path)
    assert np.array_equal(frames.ir[2, 0], SLOPE * 2)
    np.testing.assert_allclose(frames.depth[2, 0], SLOPE / 1000, 1e-6)
    np.testing.assert_allclose(frames.time, [0, 0.033, 0.066], atol=1e-9)


def test_xef2mat_jpgs_colour_at_half_the_rate_pairs_by_its_time_stamps(tmp_path):
    for n in range(5):
        write_as_xef2mat(tmp_path / f"DepthFrame{n:04}.mat", w.depth(n, V2))
    for n in range(3):
        w.save(tmp_path / f"ColorFrame{n:04}.jpg", w.color(2 * n, (640, 360)))
    write_as_xef2mat(tmp_path / "TimeStamp_depth.mat", np.arange(5)[:, None] * 33)
    write_as_xef2mat(tmp_path / "TimeStamp_color.mat", np.arange(3)[:, None] * 66 + 6)
    assert w.numbers(w.read(tmp_path)[0]) == w.pairs(0, 2, 4)
    (tmp_path / "TimeStamp_color.mat").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"no list of times.*pairing=order"):
        w.read(tmp_path)
    assert len(w.read(tmp_path, pairing="order")[0]) == 3


@pytest.mark.parametrize("form", ["flat", "column", "stack", "flat stack", "npz"])
def test_pykinect2s_arrays(tmp_path, form):
    flat = np.stack([SLOPE.ravel(), SLOPE.ravel() + 1])
    for n in range(2):
        bgra = np.pad(w.color(n, (1920, 1080))[..., ::-1], ((0, 0), (0, 0), (0, 1)))
        np.save(tmp_path / f"color{n}.npy", bgra.ravel())
        if form == "npz":
            np.savez_compressed(tmp_path / f"depth{n}.npz", depth=flat[n], time=n)
        elif "stack" not in form:
            np.save(tmp_path / f"depth{n}.npy", flat[n] if form == "flat" else flat[n, :, None])
    if "stack" in form:
        np.save(tmp_path / "depth.npy", flat if "flat" in form else flat.reshape(2, 424, 512))
    assert w.read(tmp_path)[0].rgb[1, :, 0, 0].tolist() == [10, 100, 200]
    depth = w.read(tmp_path, modalities=["depth"])[0].depth
    np.testing.assert_allclose(depth.flatten(1), flat / 1000, 1e-6)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("kind", ["<f4", "<u2"])
def test_libfreenect2s_floats_are_told_from_twice_as_many_integers(tmp_path, count, kind):
    values = np.stack([SLOPE] * count).astype(kind)
    if kind == "<f4":
        values[:, 0, :3] = np.nan, np.inf, -1
    values.tofile(tmp_path / "depth.bin")
    depth = w.read(tmp_path)[0].depth
    assert len(depth) == count
    np.testing.assert_allclose(depth[-1, 0, 1:], SLOPE[1:] / 1000, 1e-6)


def test_an_empty_stream_is_named(tmp_path):
    shutil.rmtree(w.write_folder(tmp_path) / "depth")
    (tmp_path / "depth").mkdir()
    with pytest.raises(UserError, match=r"depth has no frames.*modalities=\[rgb\]"):
        w.read(tmp_path)
    assert len(w.read(tmp_path, modalities=["rgb"])[0]) == 4
