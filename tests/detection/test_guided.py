from dataclasses import replace
from pathlib import Path

import pytest
import torch

from rgbd_face.datasets.manifest import Manifest
from rgbd_face.detection.face import FaceDetector
from rgbd_face.detection.guided import GuidedDetector
from rgbd_face.detection.tracking import Tracking
from rgbd_face.files.images import read_map, read_rgb
from rgbd_face.metrics.detection import FALSE, match_boxes
from rgbd_face.structures import Frames, Intrinsics
from tests.detection.running import assert_same, detect, outcomes

pytestmark = pytest.mark.usefixtures("weights")


def test_depth_alone_leads_to_every_real_face_that_the_control_is_sure_of(people, device):
    guided, control, total = GuidedDetector(0.5, sweep=None), FaceDetector(0.75), 0
    for name, frames in people.items():
        found, sure = detect(guided, frames, device=device), detect(control, frames, device=device)
        outcome = match_boxes(found, sure, torch.zeros(len(sure), dtype=torch.bool), 0.5)
        assert (outcome >= 0).sum() == len(sure), name
        total += len(sure)
    assert total >= 13
    assert len(detect(guided, people["robot"], device=device)) == 0


@pytest.mark.parametrize("kind", [FaceDetector, GuidedDetector])
def test_a_cheek_seen_from_behind_is_not_facing(kind, people):
    assert detect(kind(), people["five-backs"]).facing.max() < 0.5
    assert detect(kind(), people["person-standing"]).facing.min() > 0.9


def test_simulated_walkers_are_found_and_keep_their_tracks(walk):
    frames, truth = walk
    found = detect(Tracking(GuidedDetector()), frames)
    outcome, scored = outcomes(found, truth)
    control = outcomes(detect(FaceDetector(), frames), truth)[1]
    visible = scored.query("visible == 1")
    assert visible.found.mean() >= max(0.9, control.query("visible == 1").found.mean())
    assert (outcome == FALSE).sum() <= 0.05 * len(frames)
    matched = truth.iloc[outcome[outcome >= 0].numpy()].assign(
        track=found.track[outcome >= 0].numpy()
    )
    assert matched.groupby("track").subject.nunique().max() == 1
    assert matched.track.nunique() <= matched.subject.nunique() + 1
    error = found.distance[outcome >= 0].numpy() - matched.distance_m
    assert error.abs().median() < 0.05


def test_a_face_beyond_depth_is_caught_by_a_sweep_and_then_followed(people):
    frames = people["person-standing"][[0] * 12]
    rgb, depth = frames.rgb.clone(), torch.zeros_like(frames.depth)
    rgb[:2], depth[:, :, -40:] = 128, 3.0
    frames = Frames(rgb, depth, time=torch.arange(12.0).double() / 10, intrinsics=frames.intrinsics)
    assert detect(GuidedDetector(sweep=0.5), frames, 4).frame.tolist() == list(range(5, 12))
    assert len(detect(GuidedDetector(sweep=None), frames)) == 0


def test_without_depth_it_is_the_control(people):
    frames = replace(people["two-people-moving"], depth=None)
    assert_same(detect(GuidedDetector(0.6), frames), detect(FaceDetector(0.6), frames))


def test_a_dim_face_is_brightened(people):
    frames = people["opening-door"]
    frames = replace(frames, rgb=frames.rgb // 16)
    assert len(detect(FaceDetector(), frames)) == 0
    assert detect(GuidedDetector(), frames).frame.tolist() == [0, 1]
    assert detect(GuidedDetector(), replace(frames, depth=None)).frame.tolist() == [0, 1]


@pytest.mark.parametrize("colour", ["black", "absent"])
def test_infrared_serves_where_there_is_no_light(colour, walk):
    frames, truth = walk
    frames = replace(frames, rgb=torch.zeros_like(frames.rgb) if colour == "black" else None)
    scored = outcomes(detect(GuidedDetector(sweep=100), frames), truth)[1]
    assert scored.query("visible == 1 and distance_m < 3").found.mean() > 0.7


def test_most_real_faces_are_found_in_dim_and_noisy_colour(shared):
    rows = Manifest(shared / "data/rap3df/manifest_dark.csv").table()
    rows = rows.query("half == 'tune' and role == 'probe'")[::4]
    rgb = torch.stack([read_rgb(Path(path)) for path in rows["rgb"]])
    depth = torch.stack([read_map(Path(path)) for path in rows["depth"]]) / 1000
    lens, times = Intrinsics(366, 366, 59, 74, 119, 149), torch.arange(len(rows)).double() * 5
    found = detect(GuidedDetector(), Frames(rgb, depth, time=times, intrinsics=lens))
    assert len(found.frame.unique()) >= 0.95 * len(rows)
