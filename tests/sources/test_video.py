"""Videos and photos come out as a player shows them, and boxes go back to the file's pixels."""

import sys
from fractions import Fraction

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from rgbd_face.errors import UserError
from rgbd_face.files.images import read_rgb
from tests.sources import writers as w


def encode(path, pictures, container=None, prepare=lambda stream: None, **options):
    with av.open(str(path), "w", container) as file:
        stream = file.add_stream("libx264", 25, {"crf": "10"} | options)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        prepare(stream)
        for picture in pictures:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())
    return path


def marked(size, box):
    picture = np.zeros((*size[::-1], 3), np.uint8)
    picture[box[1] : box[3], box[0] : box[2]] = 255
    return picture


def marks(frames):
    """The box of each frame's white patch."""
    places = [(picture[0] > 128).nonzero() for picture in frames.rgb]
    return np.array([[*p.amin(0).flip(0), *(p.amax(0).flip(0) + 1)] for p in places], float)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_a_display_matrix_is_followed(tmp_path, degrees, mirror):
    picture = marked(w.SMALL, (0, 0, 16, 8))
    path = encode(
        tmp_path / "a.mp4",
        [picture],
        prepare=lambda s: s.set_display_rotation(degrees, hflip=mirror),
    )
    shown = np.rot90(picture, degrees // 90)[:, :: -1 if mirror else 1]
    assert np.array_equal(w.read(path)[0].rgb[0, 0] > 128, shown[..., 0] > 128)


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_narrow_pixels_become_square_and_boxes_return_to_the_file(tmp_path, turn):
    def narrow(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(1, 2)

    path = encode(tmp_path / "a.mp4", [marked((128, 48), (16, 8, 48, 24))], prepare=narrow)
    frames, _ = w.read(path, turn=turn)
    (box,) = found = marks(frames)
    assert (box[2:] - box[:2]).tolist() == [16, 16]
    in_file = w.open_source(path, turn=turn).to_file_pixels(found, np.array([0]))
    assert in_file.tolist() == [[16, 8, 48, 24]]


@pytest.mark.parametrize("size", [(128, 96), (96, 128), (32, 24)])
def test_a_camcorder_file_that_changes_size_keeps_its_frames_shapes_and_order(tmp_path, size):
    box = [8, 8, 24, 24]
    parts = [
        encode(tmp_path / "part", [marked(s, box)] * 12, "mpegts").read_bytes()
        for s in (w.SMALL, size)
    ]
    (tmp_path / "00001.MTS").write_bytes(b"".join(parts))
    source = w.open_source(tmp_path / "00001.MTS")
    (frames,) = source.batches(99)
    found = marks(frames)
    assert len(frames) == 24
    assert (frames.time.diff() > 0).all()
    np.testing.assert_allclose(found[:, 2] - found[:, 0], found[:, 3] - found[:, 1], atol=1)
    np.testing.assert_allclose(
        source.to_file_pixels(found, frames.index.numpy()), [box] * 24, atol=1.5
    )


def test_interlaced_frames_lose_their_combs(tmp_path):
    fields = [marked((128, 48), (8 * n, 0, 8 * n + 16, 48)) for n in range(10)]
    woven = [
        np.where(np.arange(48)[:, None, None] % 2, b, a)
        for a, b in zip(fields[::2], fields[1::2], strict=True)
    ]
    frames, _ = w.read(
        encode(tmp_path / "a.mts", woven, "mpegts", flags="+ildct+ilme", x264opts="tff=1")
    )
    assert len(frames) == 5
    np.testing.assert_allclose(frames.time, np.arange(5) / 25, atol=1e-6)
    assert frames.rgb[1:4].float().diff(dim=2).abs().mean() < 2  # Woven, it is 32.


def test_16_bit_video_is_depth(tmp_path):
    w.write_video(tmp_path / "walk_rgb.avi", [w.color(n) for n in range(3)])
    with av.open(str(tmp_path / "walk_depth.mkv"), "w") as file:
        stream = file.add_stream("ffv1", 25, width=64, height=48, pix_fmt="gray16le")
        for n in range(3):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(w.depth(n), "gray16le")))
        file.mux(stream.encode())
    assert w.numbers(w.read(tmp_path)[0]) == w.pairs(0, 1, 2)
    assert w.open_source(tmp_path / "walk_depth.mkv").modalities == ("depth",)


@pytest.mark.parametrize(
    ("name", "kind"), [("a.avif", "AVIF"), ("a.jfif", "JPEG"), ("a.HEIC", "HEIF")]
)
def test_phones_and_browsers_photos(tmp_path, name, kind):
    pillow_heif.register_heif_opener()
    Image.fromarray(w.color(5)).save(tmp_path / name, kind)
    np.testing.assert_allclose(w.read(tmp_path)[0].rgb[0, :, 9, 9].int(), (50, 100, 200), atol=4)


def test_heic_names_its_extra(tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.fromarray(w.color(5))).save(tmp_path / "a.heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UserError, match=r"extra \[heic\]"):
        w.read(tmp_path)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_more(tmp_path, progressive):
    path = tmp_path / "color" / "0.jpg"
    path.parent.mkdir()
    noise = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    Image.fromarray(noise).save(path, progressive=progressive)
    whole = path.read_bytes()
    for reader in (lambda: read_rgb(path), lambda: w.read(tmp_path)[0].rgb):
        path.write_bytes(whole)
        expected = reader()
        for missing in (1, 2):
            path.write_bytes(whole[:-missing])
            assert reader().equal(expected)
        path.write_bytes(whole[:-40])
        with pytest.raises(UserError, match="incomplete JPEG"):
            reader()
