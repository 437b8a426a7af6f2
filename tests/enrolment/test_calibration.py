import numpy as np
import pandas as pd
import pytest
import torch

from rgbd_face.enrolment.templates import Templates
from rgbd_face.enrolment.watchlist import Watchlist
from rgbd_face.recognition.pixels import Pixels

SIZE, FACES = 48, 8


def tracks(people, generator):
    """A track each. Like real features, they share a large mean and vary most with pose."""
    count = len(people)
    sitting = 0.4 * torch.randn(count, 1, SIZE, generator=generator)
    noise = torch.randn(count, FACES, SIZE, generator=generator)
    noise *= torch.where(torch.arange(SIZE) < 3, 8, 0.5)
    names = np.repeat([f"{n:04d}" for n in range(count)], FACES)
    features = (30 + people[:, None] + sitting + noise).flatten(0, 1)
    return Templates(
        features, torch.ones(len(names)), pd.DataFrame({"subject": names, "track": names})
    )


@pytest.mark.parametrize(("enrolled", "least_named"), [(3, 0.0), (6, 0.3), (30, 0.9)])
@pytest.mark.parametrize("rate", [0.02, 0.1])
def test_unseen_strangers_are_named_at_most_at_the_stated_rate(enrolled, least_named, rate, device):
    generator, false, right = torch.Generator().manual_seed(0), [], []
    for _ in range(180 // enrolled):
        people = torch.randn(enrolled + 100, SIZE, generator=generator)
        gallery, probes = (tracks(p, generator).to(device) for p in (people[:enrolled], people))
        known = Watchlist(Pixels(), gallery, None, rate)
        best, who = known.similarities(probes.features, probes.numbered("track")).cpu().max(1)
        named = best > known.threshold
        false.append(named[enrolled:])
        right.append(named[:enrolled] & (who[:enrolled] == torch.arange(enrolled)))
    assert torch.cat(false).float().mean() <= rate
    assert torch.cat(right).float().mean() > least_named


def test_two_people_set_no_threshold():
    generator = torch.Generator().manual_seed(0)
    assert Watchlist(Pixels(), tracks(torch.randn(2, SIZE), generator)).threshold is None


def test_a_tracks_best_faces_are_by_quality_or_else_spread_over_it():
    rows = torch.arange(40.0)[:, None]
    labels = pd.DataFrame({"subject": ["a"] * 40, "origin": "here"})
    spread = Templates.of(rows, labels).best_faces().features[:, 0].sort().values
    assert spread.diff().max() <= 13
    assert spread[-1] > 30
    best = Templates.of(
        rows, labels.assign(view_quality=[str(n / 40) for n in range(40)])
    ).best_faces()
    assert best.features[:, 0].tolist() == list(range(39, 31, -1))


def test_poor_views_count_for_little():
    generator = torch.Generator().manual_seed(0)
    gallery = tracks(torch.randn(10, SIZE, generator=generator), generator)
    mixed = gallery[5 : 2 * FACES]  # Three faces of person 0, and eight of person 1.
    one_track = torch.zeros(len(mixed), dtype=torch.int64)
    for quality, likest in ((1.0, 1), (0.2, 0)):
        weights = torch.tensor([1.0] * 3 + [quality] * FACES)
        named = Watchlist(Pixels(), gallery).name_tracks(
            mixed.features, weights, one_track, None, True
        )
        assert int(named["subject"][0]) == likest


def test_a_network_that_draws_strangers_towards_its_own_people_keeps_to_the_rate(monkeypatch):
    monkeypatch.setattr(Pixels, "needs_whitening", False)
    monkeypatch.setattr(Pixels, "learns_identities", True)
    generator, names = torch.Generator().manual_seed(0), [f"{n:02d}" for n in range(20)]
    labels = pd.DataFrame({"subject": names, "track": names})
    people = Templates(torch.eye(20), torch.ones(20), labels)
    # One in 20 then has a best cosine over 0.82, about as real strangers do.
    strangers = (0.5 * torch.randn(1000, 20, generator=generator)).softmax(1)
    rates = []
    for learnt in (True, False):
        known = Watchlist(Pixels(), people, learnt=learnt)
        best = known.similarities(strangers, torch.arange(1000)).amax(1)
        rates.append((best > known.threshold).float().mean())
    assert rates[0] <= 0.05 < 0.9 < rates[1]
