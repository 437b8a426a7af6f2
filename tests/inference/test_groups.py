import numpy as np
import pandas as pd
import pytest
import torch

from rgbd_face import UserError, enroll, prepare
from rgbd_face.inference.clustering import cluster_tracks
from rgbd_face.inference.prepared import named_crops
from rgbd_face.structures.tracks import Shots
from tests.inference import toy
from tests.inference.toy import type_in, who_is_where


@pytest.fixture
def run(tmp_path, known):
    """Prepares three days on which people 1, 2 and 50 stand in other lanes."""
    for day, people in {"a": [1, 2, 50], "b": [50, 1, 2], "c": [2, 50, 1]}.items():
        toy.record(tmp_path / "walks" / day, people)

    def run(**keys):
        keys = {"detector": toy.Squares(), "bundle": known["bundle"], **keys}
        prepare(tmp_path / "walks", tmp_path / "out", **keys)
        return toy.table(tmp_path / "out/names.csv")

    return run


def enrolled(out):
    crops = named_crops(out)
    return set(crops["subject"] + crops["recording"] + crops["track"])


def test_one_name_names_a_group_and_enroll_needs_no_second_run(tmp_path, run, known):
    out = tmp_path / "out"
    assert "".join(run()["group"]) == "123312231"
    with pytest.raises(UserError, match="names no track"):
        named_crops(out)
    type_in(out, subject=["", "", "", "Z", "", "", "", "", "A"])
    assert enrolled(out) == {"Aa0", "Ab1", "Ac2", "Za2", "Zb0", "Zc1"}
    keys = {"bundle": known["bundle"], "gallery": tmp_path / "new.db"}
    assert sorted(enroll(out, **keys)["added"]) == ["A", "Z"]
    assert "".join(run()["subject"]) == "AZZAZA"
    assert who_is_where(out) == {("A", 1), ("Z", 50)}


def test_single_tracks_can_be_overruled_and_dropped_for_good(tmp_path, run):
    out = tmp_path / "out"
    run()
    subjects = ["A", "B", "", "", "", "", "", "", "X"]
    type_in(out, subject=subjects, group=[*"12331", "", *"231"])
    for _ in range(2):
        assert enrolled(out) == {"Aa0", "Ab1", "Xc2", "Ba1", "Bc0"}
        names = run()
    assert list(names.loc[5, ["subject", "group", "suggestion"]]) == ["", "", ""]
    type_in(out, subject=names["subject"].mask(names.index == 4, ""))
    assert "Ab1" not in enrolled(out)
    assert run()["subject"][4] == ""


def test_a_group_that_the_user_made_is_kept_without_a_name(tmp_path, run):
    run()
    type_in(tmp_path / "out", group=list("123312239"))
    for _ in range(2):
        groups = run()["group"]
        assert groups[8] != groups[0]


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}])
def test_a_file_that_another_program_saved_means_the_same(tmp_path, run, style):
    out = tmp_path / "out"
    run()
    names = pd.read_csv(out / "names.csv").astype({"track": float, "group": float})
    names = names.assign(subject=["Zoë"] + [""] * 8).sort_values("group", ascending=False)
    names.to_csv(out / "names.csv", index=False, **style)
    toy.record(tmp_path / "walks/d", [2])
    assert enrolled(out) == {"Zoëa0", "Zoëb1", "Zoëc2"}
    groups = run()["group"]
    assert groups[9] == groups[1]


def test_a_suggestion_is_not_a_name(tmp_path, run, known):
    names = run(gallery=known["gallery"], bundle=None)
    assert list(names["suggestion"][:3]) == ["p1", "p2", ""]
    assert set(names["subject"]) == set(toy.table(tmp_path / "out/manifest.csv")["subject"]) == {""}


def test_a_name_is_only_suggested_for_tracks_that_the_user_has_not_seen(tmp_path, run):
    run()
    type_in(tmp_path / "out", subject=["A"] + [""] * 8)
    toy.record(tmp_path / "walks/d", [1, 7])
    for _ in range(2):
        new = run().query("recording == 'd'")
        assert new[["subject", "suggestion"]].to_numpy().tolist() == [["", "A"], ["", ""]]


def test_a_scrap_that_fits_nowhere_has_no_group_until_it_does(tmp_path, run):
    toy.record(tmp_path / "walks/d", [1, 8], frames=30, seen={8: [3, 4]})
    assert list(run()["group"][-2:]) == ["1", ""]
    toy.record(tmp_path / "walks/e", [8])
    assert list(run()["group"][-2:]) == ["4", "4"]


def test_twins_in_one_frame_are_two_groups_even_under_one_name(tmp_path, run, caplog):
    toy.record(tmp_path / "walks/d", [7, 7])
    assert run()["group"][-2:].nunique() == 2
    type_in(tmp_path / "out", subject=[""] * 9 + ["T", "T"])
    assert run()["group"][-2:].nunique() == 2
    assert "another face in the same frame" in caplog.text


def crowd(people, takes, likeness):
    """Shots of a track for each person in each take, whose faces share `likeness` of a mean."""
    generator = torch.Generator().manual_seed(0)
    mean, own = torch.randn(128, generator=generator), torch.randn(20, 128, generator=generator)
    person = torch.tensor([p for take in takes for p in take]) % people
    track = torch.arange(len(person)).repeat_interleave(6)
    noise = torch.randn(len(track), 128, generator=generator)
    features = likeness * mean + own[person[track]] + noise
    take = pd.DataFrame({"take": np.repeat(range(len(takes)), [len(t) for t in takes])})
    pairs = take.reset_index().merge(take.reset_index(), on="take")[["index_x", "index_y"]]
    shots = Shots(track, track, torch.ones(len(track)), features)
    return shots, pairs.query("index_x < index_y").to_numpy(), person.numpy()


@pytest.mark.parametrize("likeness", [0, 1.5])
@pytest.mark.parametrize("takes", [[range(6)] * 3, [range(4), range(4, 8), range(2, 6)]])
def test_the_threshold_follows_how_alike_the_cameras_strangers_are(takes, likeness):
    shots, together, person = crowd(20, takes, likeness)
    labels = cluster_tracks(shots, together, (0.0, 0.1), np.full(len(person), -1))
    assert list(pd.factorize(labels)[0]) == list(pd.factorize(person)[0])


@pytest.mark.parametrize("people", [1, 4, 12])
def test_people_who_are_never_seen_together(people):
    shots, together, person = crowd(people, [[n] for n in range(12)], 0.5)
    labels = cluster_tracks(shots, together, (0.0, 0.1), np.full(12, -1))
    assert list(pd.factorize(labels)[0]) == list(pd.factorize(person)[0])
