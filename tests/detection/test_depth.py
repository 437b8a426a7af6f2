from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from rgbd_face.detection.depth import DepthDetector, find_heads
from rgbd_face.ops.roi import box_centres
from rgbd_face.structures import Frames, Intrinsics
from tests.detection.running import detect, outcomes

# Model-labelled from the picture, left to right.
FIVE_HEADS = [(87, 92), (183, 126), (347, 130), (420, 126), (540, 95)]


def drawn(*, ball=0.09, trunk=0.22, distance=2.5):
    """A ball on a neck and a trunk of these half widths in metres, before a wall."""
    lens = Intrinsics(525, 525, 319.5, 239.5, 640, 480)
    x, y, _ = (lens.rays() * distance).unbind(-1)
    depth = torch.full_like(x, distance + 1)
    depth[(x.abs() < min(ball / 2, trunk)) & (y > 0)] = distance + 0.02
    depth[(x.abs() < trunk) & (y > 0.18)] = distance
    height = (ball**2 - x**2 - (y / 1.25) ** 2).sqrt()
    return Frames(depth=(distance - height).where(height > 0, depth)[None, None], intrinsics=lens)


@pytest.mark.parametrize("distance", [1.0, 2.5, 6.0])
def test_a_head_on_shoulders_is_found_at_any_distance(distance, device):
    found = detect(DepthDetector(), drawn(distance=distance), device=device)
    assert len(found) == 1
    assert ((box_centres(found.boxes) - torch.tensor([320, 240])) * distance / 525).norm() < 0.04


@pytest.mark.parametrize("shape", [{"trunk": 0.015}, {"ball": 0.04}, {"ball": 0.2}])
def test_a_lamp_a_knob_and_a_beach_ball_are_not_heads(shape):
    assert len(detect(DepthDetector(), drawn(**shape))) == 0


def test_five_people_seen_from_behind_are_five_heads_and_no_face(people, device):
    found = detect(DepthDetector(), people["five-backs"], device=device)
    assert len(found) == 5
    centres = box_centres(found.boxes)
    assert (centres[centres[:, 0].argsort()] - torch.tensor(FIVE_HEADS)).abs().max() < 15
    assert found.facing.max() < 0.5


@pytest.mark.parametrize(
    ("scene", "faces_camera"),
    [("person-standing", True), ("opening-door", True), ("cleaning-whiteboard", False)],
)
def test_facing_tells_a_face_from_a_profile(scene, faces_camera, people):
    found = detect(DepthDetector(), people[scene])
    assert (found.facing >= 0.5).tolist() == [faces_camera] * 2


def test_boxes_frame_real_faces_as_yunet_does(shared):
    folder = shared / "data/rap3df"
    table = pd.read_csv(folder / "manifest.csv").query("half == 'test'").reset_index(drop=True)
    rgb, depth = (
        torch.tensor(np.stack([np.asarray(Image.open(folder / name), "int32") for name in names]))
        for names in (table.rgb, table.depth)
    )
    lens = Intrinsics(366, 366, 59, 74, 119, 149)
    frames = Frames(rgb.permute(0, 3, 1, 2).byte(), depth[:, None] / 1000, intrinsics=lens)
    found = detect(DepthDetector(), frames, 64)
    _, table = outcomes(found, table.assign(frame=table.index, visible=1))
    assert table.found.mean() > 0.85
    assert (
        found.facing[torch.tensor(table.pose == "front")[found.frame]] >= 0.5
    ).float().mean() > 0.9


def test_walkers_are_found_without_light_and_their_backs_face_nobody(walk):
    frames, truth = walk
    outcome, truth = outcomes(detect(DepthDetector(), replace(frames, rgb=None, ir=None)), truth)
    assert truth.query("visible == 1").found.mean() > 0.85
    found = detect(DepthDetector(), frames)
    outcome, _ = outcomes(found, truth.assign(visible=1))
    yaw, facing = truth.yaw.abs().to_numpy()[outcome[outcome >= 0]], found.facing[outcome >= 0]
    assert (yaw > 110).sum() > 3
    assert facing[yaw > 110].max() < 0.5
    assert (facing[yaw < 30] >= 0.5).float().mean() > 0.75


def test_heads_to_hide_include_one_that_the_picture_cuts_off(people):
    frames = people["two-people-walking"][:1]
    assert (DepthDetector()(frames).boxes[:, 1] > 0).all()
    cut, whole = sorted(find_heads(frames).boxes.tolist())
    assert cut[0] < 135 < cut[2] < whole[0]
    assert cut[1] < 0 < 40 < cut[3] < 80
    backs = find_heads(people["five-backs"])
    assert 5 == (backs.scores > 0.9).sum() <= len(backs) <= 7
