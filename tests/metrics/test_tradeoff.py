import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

from rgbd_face.metrics.scores import Scores
from rgbd_face.metrics.tradeoff import Tradeoff


def tradeoff(genuine, impostor, people=20):
    scores = [torch.tensor(values, dtype=torch.float32) for values in (genuine, impostor)]
    return Tradeoff(*scores, *(torch.arange(len(values)) % people for values in scores))


@pytest.mark.parametrize("decimals", [0, 1, 4])  # Fewer decimals, more ties.
def test_roc_and_eer_equal_scikit_learn(decimals):
    rng = np.random.default_rng(0)
    genuine, impostor = (
        rng.normal(mean, 1, n).round(decimals) for mean, n in [(2, 300), (0, 5000)]
    )
    truth, scores = np.arange(5300) < 300, np.r_[genuine, impostor]
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    ours = tradeoff(genuine, impostor)
    np.testing.assert_allclose(torch.stack(ours.curve), [false, true])

    eer, (low, high) = ours.equal_error_rate()
    assert eer == pytest.approx(brentq(lambda x: 1 - x - np.interp(x, false, true), 0, 1), abs=1e-6)
    assert eer - 0.05 < low < eer < high < eer + 0.05
    rate, (low, high) = ours.rate_at(0.01)
    assert rate == true[false <= 0.01].max()
    assert low <= rate <= high


def test_a_worked_case_with_a_tie():
    # Accepting the genuine 2 accepts the impostor 2 with it.
    ours = tradeoff([3, 2], [2, 1, 1, 0], people=2)
    assert torch.stack(ours.curve).T.tolist() == [[0, 0], [0, 0.5], [0.25, 1], [0.75, 1], [1, 1]]
    assert ours.rate_at(0.2)[0] == 0.5
    assert ours.equal_error_rate()[0] == pytest.approx(1 / 6)


def test_scores_that_all_tie_or_all_fail_are_at_chance():
    assert tradeoff([1, 1], [1, 1], 2).equal_error_rate()[0] == 0.5
    failed = tradeoff([-np.inf] * 2, [-np.inf] * 2, 2)
    assert (failed.equal_error_rate()[0], failed.rate_at(1)[0]) == (0.5, 0)


@pytest.mark.parametrize("decimals", [1, 6])
def test_counting_a_large_matrix_in_pieces_gives_the_same_rates(monkeypatch, decimals):
    rng = np.random.default_rng(0)
    people = np.arange(600) % 60
    scores = (rng.normal(size=(600, 50)) + 2 * np.eye(60, 50)[people]).round(decimals)
    names = np.arange(60).astype(str)
    whole = Scores(scores.astype("f4"), names[:50], names[people]).summary()
    monkeypatch.setattr("rgbd_face.metrics.tradeoff._AT_ONCE", 3000)
    pieces = Scores(scores.astype("f4"), names[:50], names[people]).summary()
    for name in ("eer", "tar_at_far_0.001", "tar_at_far_0.01", "tar_at_far_0.1"):
        assert pieces[name] == pytest.approx(whole[name], abs=1e-12)
        assert pieces["intervals"][name] == pytest.approx(whole["intervals"][name], abs=0.02)


def test_more_scores_than_a_float32_can_count():
    genuine, impostor = torch.tensor([1.0, 0.25]), torch.zeros(2, 2**23 + 2)
    impostor[:, 0], people = 0.5, torch.arange(2)
    ours = Tradeoff(genuine, impostor, people, people)
    assert [ours.rate_at(count / (2**24 + 4))[0] for count in (1, 2)] == [0.5, 1]
