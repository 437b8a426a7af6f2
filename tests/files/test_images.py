"""Pictures and maps as cameras, editors and MATLAB save them."""

import struct

import cv2
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import ExifTags, Image

from rgbd_face.errors import UserError
from rgbd_face.files.images import read_map, read_rgb
from tests.sources import writers as w

CORNERS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (220, 220, 40)]], np.uint8)
PICTURE = Image.fromarray(CORNERS.repeat(16, 0).repeat(32, 1))
DEPTH = np.arange(1000, 1048, dtype=np.uint16).reshape(6, 8)
# What a camera stores under each orientation tag.
STORED = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 5: "TRANSPOSE", 6: "ROTATE_90", 8: "ROTATE_270"}


def assert_reads_as(path, corners):
    """From a manifest, as a source of its own, and in a frame folder."""
    for rgb in (read_rgb(path), w.read(path)[0].rgb[0], w.read(path.parents[1])[0].rgb[0]):
        assert rgb.shape == (3, 32, 64)
        np.testing.assert_allclose(rgb.permute(1, 2, 0)[8::16, 16::32].int(), corners, atol=3)


@pytest.fixture
def color(tmp_path):
    (tmp_path / "Color").mkdir()
    return tmp_path / "Color"


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *(("a.JPG", mode) for mode in ("RGB", "CMYK", "L")),
        *(("a.PNG", mode) for mode in ("RGBA", "P", "L", "LA")),
        *(("a.tif", "CMYK"), ("a.bmp", "P")),
    ],
)
def test_any_mode_gives_the_same_colours(color, name, mode):
    PICTURE.convert(mode, palette=Image.Palette.ADAPTIVE).save(color / name, quality=98)
    grey = (CORNERS @ [0.299, 0.587, 0.114])[..., None].repeat(3, 2)
    assert_reads_as(color / name, grey if mode[0] == "L" else CORNERS)


def test_a_png_named_as_a_jpeg_and_a_kinects_empty_alpha(color):
    picture = PICTURE.copy()
    picture.putalpha(0)
    picture.save(color / "a.jpg", "PNG")
    assert_reads_as(color / "a.jpg", CORNERS)


@pytest.mark.parametrize("orientation", STORED)
def test_a_photograph_is_upright_wherever_its_exif_lies(color, orientation):
    exif, path = Image.Exif(), color / "a.jpg"
    exif[ExifTags.Base.Orientation] = orientation
    PICTURE.transpose(Image.Transpose[STORED[orientation]]).save(path, exif=exif, quality=98)
    comment = b"\xff\xfe" + struct.pack(">H", 202) + b"c" * 200
    path.write_bytes(b"\xff\xd8" + comment + path.read_bytes()[2:])
    assert_reads_as(path, CORNERS)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a.PNG", "u2"), ("a.pgm", "u2"), *(("a.TIF", kind) for kind in ("u2", "i2", "i4", "f4"))],
)
def test_depth_keeps_its_values(tmp_path, name, kind):
    cv2.imwrite(str(tmp_path / name), DEPTH.astype(kind))
    assert np.array_equal(read_map(tmp_path / name)[0], DEPTH)


@pytest.mark.parametrize("largest", [2047, 10000])
def test_a_pgm_is_not_stretched_by_the_largest_value_that_it_declares(tmp_path, largest):
    (tmp_path / "a.pgm").write_bytes(b"P5 8 6 %d\n" % largest + DEPTH.astype(">u2").tobytes())
    assert np.array_equal(read_map(tmp_path / "a.pgm")[0], DEPTH)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm"])
def test_depth_in_three_16_bit_channels_is_not_cut_to_8_bits(tmp_path, name):
    cv2.imwrite(str(tmp_path / name), np.dstack([DEPTH] * 3))
    with pytest.raises(UserError, match="has several 16-bit channels"):
        read_map(tmp_path / name)


def test_tiffs_that_would_be_misread_are_refused(tmp_path):
    cv2.imwritemulti(str(tmp_path / "stack.tif"), [DEPTH, DEPTH])
    with pytest.raises(UserError, match="has several frames"):
        read_map(tmp_path / "stack.tif")


@pytest.mark.parametrize("kind", [">f4", ">i2", ">u2"])
def test_a_compressed_big_endian_tiff_keeps_its_values(tmp_path, kind):
    values = np.arange(0, 3600, 300).reshape(3, 4)
    tifffile.imwrite(tmp_path / "a.tif", values.astype(kind), compression="zlib", byteorder=">")
    assert read_map(tmp_path / "a.tif")[0].tolist() == values.tolist()


@pytest.mark.parametrize("order", "<>")
def test_doubles_that_matlab_stored_as_bytes_are_still_distances(tmp_path, order):
    content = struct.pack(order + "IIII IIii I4s II", 6, 8, 6, 0, 5, 8, 2, 4, 0x10001, b"d", 2, 8)
    content += bytes(range(8))
    header = b"MATLAB 5.0".ljust(124) + struct.pack(order + "HHII", 256, 0x4D49, 14, len(content))
    (tmp_path / "a.MAT").write_bytes(header + content)
    values = read_map(tmp_path / "a.MAT")
    assert values.is_floating_point()
    assert values.tolist() == [[[0, 2, 4, 6], [1, 3, 5, 7]]]


def test_a_mat_file_without_one_clear_map_is_explained(tmp_path):
    scipy.io.savemat(tmp_path / "two.mat", {"a": DEPTH, "b": DEPTH, "mask": DEPTH > 0})
    with pytest.raises(UserError, match=r"holds \['a', 'b'\]"):
        read_map(tmp_path / "two.mat")
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    with pytest.raises(UserError, match="Save it with the option -v7"):
        read_map(tmp_path / "new.mat")


def test_what_file_managers_leave_is_not_read(tmp_path):
    for name in ("walk.bag", "$RECYCLE.BIN/old", "__MACOSX/walk"):
        w.write_folder(tmp_path / name)
    for name in ("._walk.mkv", "walk.bag/._camera.yaml", "walk.bag/color/._1.png"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    (tmp_path / "walk.bag/depth/Thumbs.db").touch()
    (tmp_path / "walk.bag/depth/9.png").mkdir()
    frames, warnings = w.read(tmp_path, fps=30)
    assert (w.numbers(frames), warnings) == (w.pairs(0, 1, 2, 3), "")
