from itertools import product

import pandas as pd
import pytest

from rgbd_face.datasets.protocols import Auto, CrossSession, FrameSplit, Given
from rgbd_face.datasets.validation import Part
from rgbd_face.errors import UserError


@pytest.fixture
def labels():
    """Twelve people, two to a recording, in sessions 2 and 10, seen by two sensors."""
    rows = [
        {"subject": f"p{person}", "session": session, "sensor": sensor}
        | {"recording": f"{person // 2}-{session}", "origin": f"row {person}"}
        for person, session, sensor, _ in product(range(12), ("10", "2"), "ab", range(5))
    ]
    return pd.DataFrame(rows)


def values(labels, rows, column):
    return set(labels[column].iloc[rows.numpy()])


@pytest.mark.parametrize("fold", range(3))
@pytest.mark.parametrize("settings", [{}, {"training_people": 0.5}, {"strangers": 0.5}])
def test_no_recording_is_on_both_sides_of_a_cross_session_split(labels, settings, fold):
    # p0 missed session 2, so the recording that enrols them would otherwise test p1.
    labels.loc[(labels["subject"] == "p0") & (labels["session"] == "2"), "session"] = "11"
    labels.loc[labels["session"] == "11", "recording"] = "late"
    split = CrossSession(**settings).split(labels, fold)
    enrolled, tested = (values(labels, rows, "recording") for rows in (split.gallery, split.probe))
    assert tested
    assert not enrolled & tested
    assert split.within_recording is False


def test_the_first_session_in_counting_order_is_enrolled(labels):
    split = Auto().split(labels, 0)
    assert split.protocol == "cross_session"
    assert values(labels, split.gallery, "session") == {"2"}
    assert len(split.gallery) == len(split.probe) == 120


def test_a_passer_by_in_a_probe_recording_costs_no_probe(labels):
    passer_by = labels[:1].assign(subject="once", recording="0-10")
    split = CrossSession().split(pd.concat([labels, passer_by], ignore_index=True), 0)
    assert len(split.gallery) == len(split.probe) == 120


def test_a_recording_that_spans_the_sessions_is_refused(labels):
    with pytest.raises(UserError, match="recording 'one' is in the gallery too"):
        CrossSession().split(labels.assign(recording="one"), 0)


def test_a_recording_is_split_only_when_asked_and_is_labelled_so(labels):
    unsplit = labels[["subject", "origin"]]
    with pytest.raises(UserError, match="ask for protocol=frame_split"):
        Auto().split(unsplit, 0)
    assert FrameSplit().split(unsplit, 0).within_recording is True
    roles = ["gallery", "Probe"] * 120
    assert Given().split(labels.assign(role=roles), 0).within_recording is True
    assert Given().split(unsplit.assign(role=roles), 0).within_recording is None


def test_folds_differ_and_repeat(labels):
    first, again, other = (FrameSplit(images=4).split(labels, fold) for fold in (0, 0, 1))
    assert first.gallery.tolist() == again.gallery.tolist() != other.gallery.tolist()
    assert set(labels["subject"].iloc[first.gallery.numpy()].value_counts()) == {4}
    assert len(first.probe) == 240 - 48


def test_training_people_and_strangers_are_apart(labels):
    split = CrossSession(training_people=0.5, strangers=0.5).split(labels, 0)
    train, gallery, probe = (
        values(labels, getattr(split, s), "subject") for s in ("train", "gallery", "probe")
    )
    assert (len(train), len(gallery), len(probe)) == (6, 3, 6)
    assert gallery < probe
    assert not train & probe


def test_strangers_are_not_learnt_from(labels):
    split = CrossSession(strangers=0.5).split(labels, 0)
    assert values(labels, split.train, "subject") == values(labels, split.gallery, "subject")


def test_cross_sensor(labels):
    split = FrameSplit(images=1, gallery_sensor="b", probe_sensor="a").split(labels, 0)
    assert (values(labels, split.gallery, "sensor"), len(split.gallery)) == ({"b"}, 12)
    assert (values(labels, split.probe, "sensor"), len(split.probe)) == ({"a"}, 120)


@pytest.mark.parametrize(
    ("rule", "part"),
    [
        (CrossSession(), {}),
        (FrameSplit(images=1, training_people=0.5), {}),
        (CrossSession(), {"column": "sensor", "value": "a"}),
    ],
)
def test_the_validation_part_touches_no_test_probe(labels, rule, part):
    test, validation = (
        Part(name, **part).split(rule, labels, 0) for name in ("test", "validation")
    )
    known = {*validation.train.tolist(), *validation.gallery.tolist()}
    assert len(validation.probe)
    assert not known & set(validation.probe.tolist())
    assert not (known | set(validation.probe.tolist())) & set(test.probe.tolist())


@pytest.mark.parametrize(
    ("roles", "files", "message"),
    [
        ("gallery gallery query", "xyz", "row 4: role is 'query'"),
        ("gallery gallery ", "xyz", "row 4: the role is empty"),
        ("probe gallery gallery", "xyx", "row 2: this probe is also listed"),
        ("gallery probe gallery", "xyz", "row 3: subject 'b' is a probe with no gallery image"),
        ("gallery gallery gallery", "xyz", "0 probes"),
    ],
)
def test_mistakes_in_the_roles(roles, files, message):
    origin = ["row 2", "row 3", "row 4"]
    columns = {"subject": list("aba"), "role": roles.split(" "), "rgb": list(files)}
    with pytest.raises(UserError, match=message):
        Given().split(pd.DataFrame({**columns, "origin": origin}), 0)
