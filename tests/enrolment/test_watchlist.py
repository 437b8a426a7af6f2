"""Naming with a pretrained embedder, on made-up features whose impostor scores are known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import normalize

from rgbd_face.enrolment import watchlist
from rgbd_face.enrolment.templates import Templates
from rgbd_face.enrolment.watchlist import Watchlist, open_set_rates
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.matcher import Matcher
from rgbd_face.recognition.pixels import Pixels
from tests.fake_device import FAKE, FakeDevice

SIZE = 64
EMBEDDER = SimpleNamespace(impostors=(0.0, SIZE**-0.5))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def directions(count):
    return normalize(torch.randn(count, SIZE))


def faces_of(people, camera=0.0, noise=0.6, each=1):
    """`camera` is the share of a face's cosine that all of that camera's faces have in common."""
    own = normalize(people.repeat_interleave(each, 0) + noise * directions(len(people) * each))
    return normalize((1 - camera) ** 0.5 * own + camera**0.5 * torch.eye(SIZE)[0])


def enrolled(features, each=1, quality=1.0):
    names = [f"{row // each:03d}" for row in range(len(features))]
    labels = pd.DataFrame({"subject": names, "track": names})
    return Templates(features, torch.full((len(features),), quality), labels)


def named(known, features, each=1, quality=1.0, **keys):
    tracks = torch.arange(len(features)) // each
    return known.name_tracks(features, torch.full((len(features),), quality), tracks, **keys)


@pytest.mark.parametrize("count", [1, 3, 10, 100])
@pytest.mark.parametrize(
    ("camera", "each", "quality", "noise"),
    [(0, 1, 1.0, 0.6), (0.1, 1, 1.0, 0.6), (0.15, 8, 0.35, 1.0)],
    ids=["photographs", "one camera", "tracks of poor faces"],
)
def test_strangers_are_named_at_most_at_the_rate(count, camera, each, quality, noise, device):
    false, right = [], []
    for _ in range(max(3, 60 // count)):
        people = directions(count + 1500)
        gallery = enrolled(faces_of(people[:count], camera, noise, each), each, quality)
        probes = faces_of(people, camera, noise, each)
        names = named(Watchlist(EMBEDDER, gallery.to(device)), probes, each, quality)["subject"]
        false += list(names[count:] != "")
        right += list(names[:count] == gallery.subjects)
    assert np.mean(false) <= 0.05
    assert np.mean(right) >= 0.96


def test_tracks_seen_together_show_that_their_camera_resembles_one_enrolled_person():
    people = directions(6 + 400)
    gallery = enrolled(torch.cat([faces_of(people[:1], 0.3), faces_of(people[1:6])]))
    known, strangers = Watchlist(EMBEDDER, gallery), faces_of(people[6:], 0.3)
    rooms = [(a, b) for a in range(400) for b in range(a + 1, a // 8 * 8 + 8)]
    alone = (named(known, strangers)["subject"] != "").mean()
    beside = (named(known, strangers, together=np.array(rooms))["subject"] != "").mean()
    assert beside <= 0.05 < alone


def test_two_tracks_seen_together_never_get_one_name(monkeypatch):
    people = directions(4)
    known = Watchlist(EMBEDDER, enrolled(people))
    probes = torch.cat([faces_of(people[:1], noise=noise) for noise in (0.6, 0.2, 0.6)])
    keys = {"tracks": torch.tensor([70, 5, 9]), "together": np.array([[5, 70], [9, 123]])}
    names = known.name_tracks(probes, torch.ones(3), **keys)
    assert names["subject"].to_dict() == {5: "000", 9: "000", 70: ""}
    assert names["candidate"].to_dict() == {5: "", 9: "", 70: "000"}
    monkeypatch.setattr(watchlist, "_SCORES_PER_PASS", 4)
    pd.testing.assert_frame_equal(known.name_tracks(probes, torch.ones(3), **keys), names)


def test_a_doubtful_track_is_named_once_the_others_are_named_beside_it():
    people = torch.eye(SIZE)[1:7]
    known, cosine = Watchlist(EMBEDDER, enrolled(people)), 0.3
    doubtful = cosine * people[5] + (1 - cosine**2) ** 0.5 * torch.eye(SIZE)[9]
    probes, room = torch.cat([people[:5], doubtful[None]]), np.argwhere(np.triu(np.ones((6, 6)), 1))
    assert list(named(known, probes).loc[5, ["subject", "candidate"]]) == ["", "005"]
    assert list(named(known, probes, together=room)["subject"]) == known.subjects


def test_a_closed_set_names_everyone_and_still_nobody_twice():
    people = directions(3)
    probes = normalize(0.3 * people[[0, 0, 2]] + directions(3) / 10 + torch.eye(SIZE)[:3])
    known = Watchlist(EMBEDDER, enrolled(people))
    room = np.array([[0, 1], [0, 2], [1, 2]])
    assert sorted(named(known, probes, together=room, closed_set=True)["subject"]) == known.subjects


@pytest.mark.parametrize("count", [4, 40])
def test_one_person_under_two_names_is_noticed_and_costs_the_others_nothing(count):
    people = directions(count)
    features = faces_of(torch.cat([people, people[:1]]), noise=0.3)
    before, after = (Watchlist(EMBEDDER, enrolled(f)) for f in (features[:-1], features))
    assert (before.same_people(), after.same_people()) == ([], [("000", f"{count:03d}")])
    assert after.threshold < before.threshold + 0.03


def test_the_matcher_is_plain_cosine_and_is_what_train_reports():
    people = directions(40)
    gallery, probes = Labelled(3 * faces_of(people[:12]), torch.arange(12)), faces_of(people)
    matcher = Matcher()
    matcher.adapt_to(EMBEDDER)
    matcher.fit(gallery, gallery)
    torch.testing.assert_close(matcher(probes), probes @ normalize(gallery.features).T)
    known = Watchlist(EMBEDDER, enrolled(gallery.features))
    names = named(known, probes)
    np.testing.assert_allclose(names["similarity"], matcher(probes).amax(1), atol=1e-6)
    truth = torch.arange(40).where(torch.arange(40) < 12, -1)
    assert open_set_rates(EMBEDDER, gallery, probes, truth) == pytest.approx(
        {
            "threshold": known.threshold,
            "tpir": (names["subject"][:12] == known.subjects).mean(),
            "fpir": (names["subject"][12:] != "").mean(),
        }
    )


@pytest.mark.parametrize("descriptor", [EMBEDDER, Pixels()], ids=["prior", "held out"])
def test_nothing_is_left_on_the_host(descriptor, monkeypatch):
    monkeypatch.setattr(Pixels, "learns_identities", True)
    people = directions(12)
    gallery, probes = enrolled(faces_of(people, each=2), 2), faces_of(people)
    expected = named(Watchlist(descriptor, gallery), probes, together=np.array([[0, 1]]))
    with FakeDevice():
        found = named(Watchlist(descriptor, gallery.to(FAKE)), probes, together=np.array([[0, 1]]))
    pd.testing.assert_frame_equal(found, expected)


def test_a_camera_that_makes_everyone_alike_still_names_its_people_and_few_strangers():
    false, right = [], []
    for _ in range(10):
        people = directions(6 + 300)
        camera = (0.45 + 0.4 * torch.rand(len(people), 1)).repeat_interleave(30, 0)
        known = Watchlist(EMBEDDER, enrolled(faces_of(people[:6], camera[:180], 2, 30), 30, 0.3))
        names = named(known, faces_of(people, camera[::3], 2, 10), 10, 0.3)["subject"]
        right.append((names[:6] == known.subjects).mean())
        false.append((names[6:] != "").mean())
        assert (named(known, directions(100))["subject"] == "").all()
    assert np.mean(right) >= 0.95
    assert np.mean(false) <= 0.05
