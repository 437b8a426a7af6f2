import numpy as np
import pandas as pd
import pytest

from rgbd_face.metrics.repeats import Rate
from rgbd_face.metrics.scores import Scores


def scores(rows, truth, **labels):
    text = {name: np.array(list(values)) for name, values in labels.items()}
    return Scores(np.array(rows, np.float32), np.array(["a", "b"]), np.array(list(truth)), text)


def test_open_set_by_hand():
    # Ten strangers score 1 to 10, so a false alarm rate of 10% admits anything above 9.
    strangers = [[value, 0] for value in range(1, 11)]
    enrolled = [[9.5, 0], [0, 20], [9, 0], [30, 0]]  # Right, right, too low, the wrong person.
    summary = scores(enrolled + strangers, "abab" + "qrstuvwxyz").summary()
    assert (summary["n_probes"], summary["n_stranger_probes"]) == (4, 10)
    assert summary["rank1"] == 0.75
    assert (summary["dir_at_fpir_0.1"], summary["dir_at_fpir_0.01"]) == (0.5, 0.25)
    assert "dir_at_fpir_0.1" in summary["unsupported"]


def test_only_operating_points_with_too_few_errors_are_flagged():
    names = np.array([f"p{n}" for n in range(20)])
    values = np.random.default_rng(0).random((100, 20), np.float32)
    assert Scores(values, names, names.repeat(5)).summary()["unsupported"] == ["tar_at_far_0.001"]


@pytest.mark.parametrize(("rule", "first"), [("best", [3, 6]), ("mean", [2, 4]), ("worst", [1, 2])])
def test_fusion_makes_a_probe_of_each_persons_recording(rule, first):
    frames = scores([[1, 6], [7, 8], [3, 2]], "aba", recording="rrr", pose="xyz")
    videos = frames.fused(rule)
    assert videos.scores.tolist() == [first, [7, 8]]
    assert videos.truth.tolist() == ["a", "b"]
    assert videos.labels["pose"].tolist() == ["", "y"]


def test_saved_scores_need_no_pickle(tmp_path):
    scores([[1, 0], [1, 0]], "ab", pose="xy").save(tmp_path / "scores.npz")
    parts = Scores.load(tmp_path / "scores.npz").by("pose")
    assert {pose: part.identification()["rank1"] for pose, part in parts.items()} == {
        "x": 1,
        "y": 0,
    }


def test_folds_are_averaged_and_not_pooled():
    small, large = pd.Series([True], ["a"]), pd.Series([False] * 9, ["a"] * 9)
    assert Rate.of([small, large]).estimate[0] == 0.5


def test_a_paired_difference_is_surer_than_either_rate():
    people = np.arange(30).repeat(10)
    worse = pd.Series(np.tile(np.arange(10), 30) < people % 10, people)
    better = worse | (np.tile(np.arange(10), 30) == 9)  # One more probe of everyone.
    difference, interval = Rate.of([better]).minus(Rate.of([worse]))
    low, high = Rate.of([worse]).estimate[1]
    assert high - low > 0.15
    assert (difference, *interval) == pytest.approx((0.1, 0.1, 0.1))
