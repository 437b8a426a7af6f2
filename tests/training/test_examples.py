import torch

from rgbd_face.training.examples import choose_examples, thinned
from rgbd_face.training.schedule import Schedule


def test_the_last_images_are_held_out_and_never_copied_into_training():
    rows, subjects = torch.arange(100, 121), torch.tensor([0] * 20 + [1])
    training, validation = choose_examples(rows, subjects, 30, Schedule(), seed=0)
    assert validation.real.tolist() == [118, 119]
    assert set(training.rows.tolist()) == {*range(100, 118), 120}
    assert len(training.rows) == 60
    # One image cannot be spared, so that person is validated on copies of their own.
    assert set(validation.copied.tolist()) == {120}
    assert validation.seed != training.seed


def test_copies_are_bounded():
    rows = torch.arange(50)
    assert len(choose_examples(rows, rows, 250, Schedule(most_copies=100), 0)[0].copied) == 100


def test_a_thinned_gallery_keeps_everyone():
    subjects = torch.tensor([0] * 900 + [1] + [2] * 99)
    kept = thinned(torch.arange(1000), subjects, 100)
    assert subjects[kept].bincount().tolist() == [90, 1, 10]
    assert kept[:90].diff().tolist() == [10] * 89
