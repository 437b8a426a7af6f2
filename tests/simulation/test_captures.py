from dataclasses import replace

import pandas as pd
import pytest
import torch
from pydantic import ValidationError

from rgbd_face.structures import Detections, Frames
from tests.simulation.figures import captures, described, grey_faces, random_half, rank1


def rendered(*design, **settings):
    frames, faces, tables = zip(*captures(*design, **settings), strict=True)
    faces = Detections.cat(faces)
    faces = replace(faces, frame=torch.arange(len(faces), device=faces.frame.device))
    return Frames.cat(frames), faces, pd.concat(tables, ignore_index=True)


@pytest.fixture(scope="module")
def crowd():
    return rendered(subjects=30, frames=14)


def at_landmarks(maps, faces):
    x, y = faces.landmarks.long().unbind(-1)
    return maps[torch.arange(len(maps), device=maps.device)[:, None], 0, y, x]


@pytest.mark.parametrize("sensor", ["kinect1", "kinect2"])
@pytest.mark.parametrize("design", ["kasparov", "eurecom", "iiitd"])
def test_every_design_gives_labelled_windows_round_the_face(design, sensor, device):
    frames, faces, table = rendered(design, subjects=1, frames=9, sensor=sensor, device=device)

    assert (frames.rgb.shape, frames.rgb.dtype) == ((18, 3, 96, 96), torch.uint8)
    assert (frames.ir is None) == (sensor == "kinect1")
    assert {t.device.type for t in (frames.tensors() | faces.tensors()).values()} == {device.type}
    assert list(table) == ["subject", "session", "recording", "sensor", "distance_m", "yaw"]
    assert all(isinstance(cell, str) for cell in table.to_numpy().ravel())
    assert table.groupby(["session", "recording"]).size().tolist() == [9, 9]
    low, high = faces.boxes[:, None].chunk(2, dim=-1)
    assert ((faces.landmarks >= low) & (faces.landmarks <= high)).all()
    assert (low - 0.15 * (high - low)).min() >= 0
    assert (high + 0.15 * (high - low)).max() <= 96


def test_a_long_recording_comes_in_batches_that_each_count_from_zero():
    batches = list(captures(subjects=1, frames=35))
    assert [faces.frame.tolist() for _, faces, _ in batches] == [[*range(32)], [0, 1, 2]] * 2


def test_a_seed_fixes_each_person_however_many_there_are(device):
    one, three = (rendered(subjects=n, frames=2, device=device)[0] for n in (1, 3))
    other = rendered(subjects=1, frames=2, seed=1, device=device)[0]
    for name, images in one.tensors().items():
        assert torch.equal(images, three.tensors()[name][:4])
        assert not torch.equal(images, other.tensors()[name])


def test_no_tensor_is_made_on_the_default_device():
    with torch.device("meta"):
        frames, _, _ = rendered("eurecom", subjects=1, frames=9)
    assert frames.rgb.float().std() > 10


def test_depth_is_true_metres_and_the_nose_sticks_out(crowd):
    frames, faces, table = crowd
    distance = torch.tensor(table.distance_m.astype(float).to_numpy())
    depth = at_landmarks(frames.depth.where(frames.depth > 0, torch.nan), faces)
    assert 1 <= distance.min() < 1.3
    assert 5 < distance.max() <= 6
    assert (depth.nanmean(1) - distance).abs().nanmedian() < 0.01
    assert 0.015 < (depth[:, :2].mean(1) - depth[:, 2]).nanmedian() < 0.05
    assert 0.01 < (frames.depth == 0).float().mean() < 0.3


def test_yaw_is_positive_when_the_nose_points_to_the_right(crowd):
    _, faces, table = crowd
    nose = faces.landmarks[:, 2, 0] - faces.landmarks[:, :2, 0].mean(1)
    assert table.yaw.astype(float).corr(pd.Series(nose.numpy())) > 0.9


def test_far_faces_have_less_detail(crowd):
    frames, _, table = crowd
    distance = torch.tensor(table.distance_m.astype(float).to_numpy())
    sharpness = frames.rgb[..., 30:70, 30:66].float().diff(n=2).abs()
    depth_steps = (frames.depth[..., 30:70, 30:66].diff() != 0).float()
    for detail in (sharpness, depth_steps):
        assert detail[distance < 1.6].mean() > 2 * detail[distance > 4.5].mean()


def test_the_task_is_learnable_but_hard_and_a_frame_split_flatters(crowd):
    frames, faces, table = crowd
    features = grey_faces(frames, faces)
    across = rank1(features, table)
    assert 0.2 < across < 0.6
    assert rank1(features, table, random_half(table)) > across + 0.25


def test_surroundings_and_position_identify_nobody_across_sessions(crowd):
    frames, _, table = crowd
    corners = frames.rgb[..., :4, [0, 1, -2, -1]].flatten(1).float()
    place = torch.tensor(table[["distance_m", "yaw"]].astype(float).to_numpy())
    assert rank1(corners, table, random_half(table)) > 0.3
    assert rank1(corners, table) < 0.1
    assert rank1(place, table) < 0.1


def test_each_design_has_its_own_people():
    seated, posing = (
        described(captures(design, subjects=20, frames=1), grey_faces)
        for design in ("iiitd", "eurecom")
    )
    features, table = seated
    assert rank1(features, table) >= 0.25
    features[1::2] = posing[0][1::2]
    assert rank1(features, table) <= 0.15


@pytest.mark.parametrize("setting", [{"subjects": 0}, {"frames": -1}, {"sensor": "kinect3"}])
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(ValidationError, match=next(iter(setting))):
        captures(**{"subjects": 1, "frames": 1} | setting)
