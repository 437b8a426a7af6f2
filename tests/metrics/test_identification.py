import numpy as np
import pytest
import torch
from sklearn.metrics import top_k_accuracy_score

from rgbd_face.metrics.identification import cmc, subject_interval, true_ranks


def test_cmc_equals_scikit_learn():
    rng = np.random.default_rng(0)
    scores, truth = rng.random((200, 12)), rng.integers(12, size=200)
    curve = cmc(true_ranks(torch.tensor(scores), torch.tensor(truth)), 12)
    expected = [top_k_accuracy_score(truth, scores, k=k) for k in range(1, 12)]
    assert curve.tolist() == pytest.approx([*expected, 1])


def test_ties_and_failures_count_against_the_truth():
    scores = torch.tensor([[1.0, 1, 1], [2, 2, 0], [3, 1, 1], [torch.nan, 0, 0]])
    assert true_ranks(scores, torch.tensor([0, 0, 0, 0])).tolist() == [3, 2, 1, 3]


def test_intervals_resample_people_and_not_probes():
    # Ten people, half always right: as uncertain as ten tosses, however many probes each has.
    subjects = torch.arange(10).repeat(500)
    assert subject_interval(subjects < 5, subjects) == pytest.approx((0.2, 0.8), abs=0.01)
