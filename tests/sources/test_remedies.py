"""Doing what a message says works. Remedies not here are followed where their fault is tested."""

import numpy as np
import pytest
import scipy.io

from rgbd_face.errors import UserError
from tests.sources import writers as w
from tests.sources.test_ros_bag import write_bag


def test_infrared_of_another_size_can_be_read_alone(tmp_path):
    w.save(w.write_folder(tmp_path, [0], [0]) / "ir/0.png", w.depth(7, (40, 40)))
    assert "modalities=[ir] reads it alone" in w.read(tmp_path)[1]
    assert w.read(tmp_path, modalities=["ir"])[0].ir.unique().tolist() == [1007]


def test_a_track_whose_partner_is_empty_can_be_read_alone(tmp_path):
    path = w.write_small_mkv(tmp_path / "a.mkv", 2, skip=[("DEPTH", 0), ("DEPTH", 1)])
    with pytest.raises(UserError, match=r"modalities=\[rgb\] reads them alone"):
        w.read(path)
    assert len(w.read(path, modalities=["rgb"])[0]) == 2


def test_depth_wrongly_called_registered(tmp_path):
    w.save(tmp_path / "color/0.png", w.color(1, (640, 360)))
    w.save(tmp_path / "depth/0.png", w.depth(1, (512, 424)))
    with pytest.raises(UserError, match="Set registered=false"):
        w.read(tmp_path, registered=True)
    assert w.numbers(w.read(tmp_path, registered=False)[0]) == w.pairs(1)


def test_a_lens_that_was_calibrated_at_another_size(tmp_path):
    lens = {"fx": 525, "fy": 525, "cx": 319.5, "cy": 239.5}
    assert "color.width and color.height" in w.read(w.write_folder(tmp_path), color=lens)[1]
    frames, warnings = w.read(tmp_path, color=lens | {"width": 640, "height": 480}, fps=30)
    assert (frames.intrinsics.fx, warnings) == (52.5, "")


@pytest.mark.parametrize(("colors", "depths"), [([0, 1, 2], [7, 8]), ([0], [5])])
def test_streams_with_no_number_in_common_pair_by_order(tmp_path, colors, depths):
    with pytest.raises(UserError, match="pairing=order"):
        w.read(w.write_folder(tmp_path, colors, depths))
    found = w.numbers(w.read(tmp_path, pairing="order")[0])
    assert found == list(zip(colors, depths, strict=False))


def test_a_video_with_frames_unaccounted_for_pairs_by_order(tmp_path):
    w.write_video(w.write_folder(tmp_path, [], [1, 2]) / "color.avi", [w.color(1)] * 3)
    with pytest.raises(UserError, match="pairing=order"):
        w.read(tmp_path)
    assert len(w.read(tmp_path, pairing="order")[0]) == 2


def test_topics_with_unknown_names_can_be_named(tmp_path):
    path = write_bag(tmp_path / "a.bag", [("/a", 0, w.color(1)), ("/b", 0, w.depth(1))])
    with pytest.raises(UserError, match=r"Set topics.rgb and topics.depth.*/a, /b"):
        w.read(path)
    assert w.numbers(w.read(path, topics={"rgb": "/a", "depth": "/b"})[0]) == w.pairs(1)
    with pytest.raises(UserError, match=r"another kind of picture. Set topics.rgb"):
        w.read(path, topics={"rgb": "/b"})


def test_colour_arrays_are_read_only_where_their_order_is_known(tmp_path):
    np.save(tmp_path / "color_0.npy", w.color(1))
    with pytest.raises(UserError, match=r"RGB or BGR. Save colour as PNG"):
        w.read(tmp_path)
    (tmp_path / "color_0.npy").unlink()
    scipy.io.savemat(tmp_path / "color_0.mat", {"picture": w.color(1)})
    assert w.read(tmp_path)[0].rgb[0, :, 0, 0].tolist() == [10, 100, 200]


def test_patterns_belong_on_the_command_line(cli, tmp_path):
    for side in ("left", "right"):
        w.save(tmp_path / f"a/{side}_0.jpg", w.color(0))
    w.save(tmp_path / "a/depth_0.png", w.depth(0))
    (tmp_path / "a/camera.yaml").write_text("files: {rgb: 'left_*'}")
    assert "give it on the command line" in cli("inspect", "source=a")[1]
    (tmp_path / "a/camera.yaml").unlink()
    assert cli("inspect", "source=a", "files.rgb=a/left_*.jpg", "turn=90")[0] == 0
