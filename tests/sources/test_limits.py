"""Small files whose headers ask for too much. They lack the pixels, so the header decides."""

import io
import struct
import zlib
from fractions import Fraction
from zipfile import ZipFile

import av
import numpy as np
import pytest
import scipy.io
from PIL import Image

from rgbd_face.errors import UserError
from rgbd_face.files.images import read_map, read_rgb
from rgbd_face.simulation.archives import read_arrays
from tests.sources.test_ros_bag import write_bag
from tests.sources.writers import (
    SMALL,
    color,
    jpeg,
    numbers,
    open_source,
    pairs,
    read,
    write_folder,
    write_mkv,
    write_video,
)

TOO_LARGE = "over the limit of 80,000,000 pixels"


def png_claiming(side):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(9)))


def jpeg_claiming(side):
    return jpeg(color(0)).replace(struct.pack(">HH", 48, 64), struct.pack(">HH", side, side), 1)


@pytest.mark.parametrize("side", [9000, 60000])
@pytest.mark.parametrize(("name", "claiming"), [("a.png", png_claiming), ("a.jpg", jpeg_claiming)])
def test_a_huge_picture_is_refused(tmp_path, name, claiming, side):
    path = tmp_path / "color" / name
    path.parent.mkdir()
    path.write_bytes(claiming(side))
    for reader in (read_rgb, read_map, read, lambda path: read(tmp_path)):
        with pytest.raises(UserError, match=f"{name} is .*{TOO_LARGE}"):
            reader(path)


def test_a_64_megapixel_photograph_is_read(tmp_path):
    Image.new("L", (9248, 6936), 7).save(tmp_path / "a.jpg")
    assert read_map(tmp_path / "a.jpg").shape == (1, 6936, 9248)


def test_the_azure_kinects_largest_picture_is_read(tmp_path):
    size = (4096, 3072)
    packets = [("COLOR", 0, jpeg(color(1, size)))]
    path = write_mkv(tmp_path / "a.mkv", {"COLOR": ("yuvj420p", size)}, packets)
    assert open_source(path).sizes == {"rgb": size}


def test_huge_arrays_are_refused(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "u1", (9000, 9000))
    scipy.io.savemat(tmp_path / "a.mat", {"depth": np.ones((3, 5))})
    data = (tmp_path / "a.mat").read_bytes()
    claim = data.replace(struct.pack("<ii", 3, 5), struct.pack("<ii", 9000, 9000))
    claim = claim.replace(struct.pack("<II", 9, 8 * 15), struct.pack("<II", 9, 8 * 9000**2))
    (tmp_path / "a.mat").write_bytes(claim)
    for name in ("a.npy", "a.mat"):
        with pytest.raises(UserError, match=f"{name} is 9000x9000, {TOO_LARGE}"):
            read_map(tmp_path / name)


@pytest.mark.parametrize("side", [9000, 60000])
def test_a_huge_jpeg_inside_a_recording_is_skipped(tmp_path, side):
    packets = [("COLOR", 0, jpeg(color(0))), ("COLOR", 1 / 30, jpeg_claiming(side))]
    path = write_mkv(tmp_path / "a.mkv", {"COLOR": ("yuvj420p", SMALL)}, packets)
    frames, warnings = read(path)
    assert len(frames) == 1
    assert TOO_LARGE in warnings


@pytest.mark.parametrize("pixels", ["yuvj420p", "gray16be"])
def test_a_huge_track_is_refused(tmp_path, pixels):
    title = "COLOR" if pixels == "yuvj420p" else "DEPTH"
    packets = [(title, 0, jpeg_claiming(9000))]
    path = write_mkv(tmp_path / "a.mkv", {title: (pixels, (9000, 9000))}, packets)
    with pytest.raises(UserError, match=TOO_LARGE):
        read(path)


def test_an_export_of_huge_frames_is_refused(tmp_path):
    header = struct.pack("<qIII", 2**60, 40000, 40000, 2 * 40000**2)
    (tmp_path / "a_Depth.dat").write_bytes(header + bytes(500_000))
    with pytest.raises(UserError, match="says that its frames are 40000x40000"):
        read(tmp_path / "a_Depth.dat")


def bomb(item):
    lines = (f"k{n + 1}: &k{n + 1} {item.replace('@', f'*k{n}')}" for n in range(40))
    return "\n".join(["k0: &k0 {a: 1}", *lines])


@pytest.mark.parametrize("name", ["camera.yaml", "calib_color.yaml"])
@pytest.mark.parametrize(
    "text",
    [bomb("[@, @]"), bomb("{<<: [@, @]}"), "color: &a {fx: *a}", "a: " + "[" * 9000, "#" * 100_001],
    ids=["aliases", "merges", "loop", "nesting", "length"],
)
def test_yaml_that_expands_without_bound_is_refused(tmp_path, name, text):
    write_folder(tmp_path)
    for part in ("calib_ir.yaml", "calib_pose.yaml", name):
        (tmp_path / part).write_text(text)
    with pytest.raises(UserError, match=f"{name} .*over the limit of"):
        read(tmp_path)


def test_an_ordinary_alias_is_read(tmp_path):
    lens = "{fx: 52.5, fy: 52.5, cx: 31.5, cy: 23.5}"
    (write_folder(tmp_path) / "camera.yaml").write_text(f"color: &lens {lens}\ndepth: *lens")
    assert numbers(read(tmp_path)[0]) == pairs(0, 1, 2, 3)


def test_a_playlist_named_as_a_video_is_not_followed(tmp_path):
    write_video(tmp_path / "other.avi", [color(0)] * 3)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(UserError, match="is not a video"):
        read(tmp_path / "a.mp4")


def test_a_huge_frame_in_a_small_track_is_skipped(tmp_path):
    path = tmp_path / "a.mov"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("png", rate=25)
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.pix_fmt = (
            *SMALL,
            "rgb24",
        )
        for n, size in enumerate([SMALL, (9000, 9000)]):
            Image.new("1", size).save(file := io.BytesIO(), "PNG")
            packet = av.Packet(file.getvalue())
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, 25), n, n
            packet.duration = 1
            container.mux(packet)
    frames, warnings = read(path)
    assert len(frames) == 1
    assert "frame 1: its video data is invalid" in warnings


@pytest.mark.parametrize(
    "content", [("jpeg", jpeg_claiming(9000)), ("png", png_claiming(9000))], ids=["jpeg", "png"]
)
def test_a_huge_picture_in_a_bag_is_refused(tmp_path, content):
    with pytest.raises(UserError, match=TOO_LARGE):
        read(write_bag(tmp_path / "a.bag", [("/color/image/compressed", 0, content)]))


def test_an_archive_that_unpacks_to_too_much_is_refused(tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (9000, 9000)}
    with ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("mean.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(UserError, match="over the limit of 50,000,000 numbers"):
        read_arrays(tmp_path / "a.npz", "")
    with pytest.raises(UserError, match=TOO_LARGE):
        read_map(tmp_path / "a.npz")
