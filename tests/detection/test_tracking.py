from dataclasses import replace

import pytest
import torch

from rgbd_face.detection.base import FACE_HEIGHT, FACE_WIDTH, Detector
from rgbd_face.detection.tracking import Tracker, Tracking
from rgbd_face.ops.roi import boxes_around
from rgbd_face.structures import Detections, Frames, Intrinsics
from tests.detection.running import assert_same, detect

LENS, FPS = Intrinsics(200, 200, 160, 40, 320, 80), 15


class Scripted(Detector):
    def __init__(self, faces):
        super().__init__()
        self.faces = faces

    def forward(self, frames):
        faces = self.faces.to(frames.index.device)
        faces = faces[torch.isin(faces.frame, frames.index)]
        return Detections(faces.frame - frames.index[0], faces.boxes, scores=faces.scores)


def film(paths, count, with_depth=True):
    """Each path gives x and z in metres at a time, or None while hidden. Scores say who is who."""
    torch.manual_seed(0)
    depth, rows = torch.zeros(count, 1, LENS.height, LENS.width), []
    for frame in range(count):
        places = [(path(frame / FPS), who) for who, path in enumerate(paths)]
        for (x, z), who in sorted((p for p in places if p[0]), key=lambda p: -p[0][1]):
            centre = (torch.tensor([[x, 0]]) + 0.01 * torch.randn(1, 2)) * 200 / z
            size = torch.tensor([[FACE_WIDTH, FACE_HEIGHT]]) * 200 / z
            box = boxes_around(centre + torch.tensor([160, 40]), size)
            x1, y1, x2, y2 = box[0].round().int().tolist()
            depth[frame, 0, y1:y2, x1:x2] = z
            rows.append(Detections(torch.tensor([frame]), box, scores=torch.tensor([float(who)])))
    index = torch.arange(count)
    frames = Frames(None, depth if with_depth else None, None, index, index.double() / FPS, LENS)
    return Tracking(Scripted(Detections.merge(rows))), frames


def owners(found):
    """Who is on each track."""
    return [found.scores[found.track == t].unique().tolist() for t in found.track.unique()]


CROSSING = [
    lambda t: (t - 1, 3.0),
    lambda t: None if 0.75 < t < 1.25 else (1.2 - 1.2 * t, 3.6),
]


@pytest.mark.parametrize("with_depth", [True, False])
def test_tracks_survive_a_crossing_that_hides_one_face(with_depth, device):
    found = detect(*film(CROSSING, 30, with_depth), device=device)
    assert sorted(owners(found)) == [[0], [1]]
    expected = (3.0 + 0.6 * found.scores) * with_depth
    torch.testing.assert_close(found.distance, expected)


def test_batches_do_not_change_tracks():
    tracking, frames = film(CROSSING, 30)
    assert_same(detect(tracking, frames, 1), detect(tracking, frames, 30))


def test_somebody_a_metre_behind_does_not_inherit_a_lost_track():
    paths = [lambda t: (0.0, 4.0) if t < 1 else None, lambda t: (0.1, 5.1) if t > 1.8 else None]
    assert owners(detect(*film(paths, 35))) == [[0], [1]]


def test_a_track_ends_after_its_patience_and_numbers_restart_with_each_recording():
    tracking, frames = film([lambda t: None if 0.5 < t < 2 else (0.0, 3.0)], 35)
    for _ in range(2):
        tracking.reset()
        live = []
        for batch in frames.batches(5):
            tracking(batch)
            live.append(set(tracking.live))
        assert live == [{0}, {0}, {0}, {0}, set(), set(), {1}]


def test_something_in_the_way_does_not_give_a_face_its_distance():
    tracking, frames = film([lambda t: (0.0, 4.0)], 6)
    frames.depth[3] = 1.0
    found = detect(tracking, frames)
    assert found.distance.tolist() == [4, 4, 4, 0, 4, 4]
    assert found.track.tolist() == [0] * 6


def test_a_small_print_keeps_its_distance_and_one_track():
    tracking, frames = film([lambda t: (0.0, 2.0)], 8)
    frames.depth.mul_(torch.tensor([0.48, 0.52, 0, 0.5] * 2)[:, None, None, None])
    found = detect(tracking, frames)
    assert found.distance.tolist() == pytest.approx([0.96, 1.04, 0, 1] * 2)
    assert found.track.tolist() == [0] * 8


@pytest.mark.parametrize("every", [1, 3, 5])
def test_walkers_keep_their_tracks_at_any_rate_that_is_not_known(every):
    tracking, frames = film([lambda t: (t - 1, 3.0), lambda t: (1.2 - 1.2 * t, 3.9)], 30)
    tracker, faces, tracks = Tracker(), tracking.detector, []
    for frame in replace(frames[::every], fps_assumed=True).batches(1):
        tracks.append(tracker.update(frame, faces(frame))[0])
    assert sorted(owners(Detections.cat(tracks))) == [[0], [1]]


def test_colours_tell_apart_two_people_who_trade_places():
    rgb = torch.zeros(2, 3, 80, 320, dtype=torch.uint8)
    rgb[0, 0, :, :160] = rgb[0, 2, :, 160:] = rgb[1, 2, :, :160] = rgb[1, 0, :, 160:] = 200
    boxes = torch.tensor([[146.0, 5, 156, 19], [164, 5, 174, 19]] * 2)
    found = Detections(torch.tensor([0, 0, 1, 1]), boxes)
    assert Tracker().update(Frames(rgb), found)[0].track.tolist() == [0, 1, 1, 0]
