import pytest
import torch

from rgbd_face.metrics.detection import FALSE, IGNORED, cascade, match_boxes, score_boxes
from rgbd_face.structures import Detections


def boxes(*rows):
    """Rows of frame, left edge, side and score."""
    frame, left, side, score = torch.tensor(rows).float().T
    corners = torch.stack([left, 0 * left, left + side, side], dim=1)
    return Detections(frame.long(), corners, scores=score)


def test_each_face_is_found_once_by_its_best_box(device):
    truth = boxes((1, 0, 10, 1), (0, 0, 10, 1), (0, 50, 40, 1)).to(device)
    found = boxes(
        (0, 0, 10, 0.5),  # A second box on a face.
        (0, 1, 10, 0.9),
        (0, 60, 10, 0.9),  # Inside the ignore region.
        (1, 5, 10, 0.9),  # IoU 1/3.
        (1, 60, 10, 0.9),  # Where another frame has the region.
        (2, 0, 10, 0.9),
    ).to(device)
    ignore = torch.tensor([False, False, True], device=device)
    assert match_boxes(found, truth, ignore, 0.5).tolist() == [FALSE, 1, IGNORED, *[FALSE] * 3]
    assert match_boxes(found, truth, ignore, 0.3)[3] == 0


def test_average_precision_by_hand(device):
    outcome = torch.tensor([0, FALSE, IGNORED, FALSE, 1, 2], device=device)
    scores = torch.tensor([0.9, 0.8, 0.75, 0.7, 0.6, 0.5], device=device)
    wanted, blamed = (torch.ones(n, dtype=torch.bool, device=device) for n in (4, 6))
    result = score_boxes(outcome, scores, wanted, blamed)
    assert (result.found, result.false_positives, result.recall) == (3, 2, 0.75)
    assert result.average_precision == pytest.approx((1 + 3 / 5 + 3 / 5) / 4)
    tied = score_boxes(outcome, scores * 0, wanted, blamed)
    assert tied.average_precision == pytest.approx(3 / 4 * 3 / 5)
    assert score_boxes(outcome, scores, ~wanted, blamed).recall is None


def test_a_cascade_takes_the_second_only_where_the_first_has_nothing():
    joined = cascade(boxes((0, 0, 9, 1)), boxes((0, 30, 9, 0.5), (1, 0, 9, 0.25)))
    assert joined.scores.tolist() == [1, 0.25]
