"""Living with a gallery: its own model, changes to it, and erasing people."""

import re
import shutil
from dataclasses import replace

import pytest
import torch

import rgbd_face
from rgbd_face import Bundle, Manifest, Recognizer, UserError, enroll, forget, predict
from rgbd_face.enrolment.store import open_gallery
from rgbd_face.inference.gallery import gallery
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.matcher import Matcher
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.pixels import Pca, Pixels
from rgbd_face.recognition.soft_nearest import SoftNearest
from rgbd_face.recognition.sparse import SparseRepresentation
from tests.inference import toy

PEOPLE = {n: f"p{n}" for n in range(8)}


def names_given(tmp_path, people, **keys):
    source = toy.record(tmp_path / "probe", people)
    predict(source, tmp_path / "out", detector=toy.Squares(), overwrite=True, **keys)
    return list(toy.table(tmp_path / "out/tracks.csv")["subject"])


def stored(path):
    with open_gallery(path, "read") as file:
        return file.templates()


def matching(descriptor):
    return Recognizer(descriptor, Matcher())


def test_the_command_is_a_function_of_the_package():
    assert rgbd_face.gallery is gallery


def test_a_gallery_needs_nothing_but_itself(tmp_path, known):
    shutil.rmtree(known["bundle"])
    path = shutil.move(known["gallery"], tmp_path / "moved.db")
    enroll(toy.photographs(tmp_path / "new", {50: "ann"}), gallery=path)
    assert names_given(tmp_path, [50, 3, 51], gallery=path) == ["ann", "p3", ""]


def test_another_classifier_does_not_lock_it_and_another_descriptor_is_refused(tmp_path, known):
    same = toy.untrained()
    same = replace(same, model=matching(same.model.descriptor))
    assert names_given(tmp_path, [3], gallery=known["gallery"], bundle=same) == ["p3"]
    with pytest.raises(UserError, match="upgrade=true"):
        enroll(tmp_path / "photos/manifest.csv", gallery=known["gallery"], bundle=toy.untrained(1))


def test_a_folder_per_person_is_enrolled_with_a_model_that_needs_no_training(tmp_path, cli):
    toy.photographs(tmp_path, PEOPLE)
    for number, name in PEOPLE.items():
        (tmp_path / "people" / name).mkdir(parents=True)
        shutil.move(tmp_path / f"{number}.png", tmp_path / "people" / name)
    keys = ("enroll", "source=people", "gallery=g.db")
    assert "bundle=" in cli(*keys, "model=vanand")[1]
    assert cli(*keys, "model=pixels", "subject=p3")[0] == 0
    assert stored(tmp_path / "g.db").subjects == ["p3"]
    assert cli(*keys)[0] == 0
    assert names_given(tmp_path, [5, 50], gallery=tmp_path / "g.db") == ["p5", ""]
    status, output = cli("gallery", "gallery=g.db", "rename=p5", "to=007")
    assert status == 0
    assert re.search(r"007 +1 +1 +False .*people\n", output)
    toy.record(tmp_path / "walk", [50])
    assert "add subject=NAME" in cli("enroll", "source=walk", "gallery=g.db")[1]


def test_a_model_that_is_fitted_learns_from_the_first_enrolment_only(tmp_path):
    keys = {"gallery": tmp_path / "g.db", "model": matching(Pca(["rgb"]))}
    enroll(toy.photographs(tmp_path / "first", PEOPLE), **keys)
    before = stored(keys["gallery"]).features
    enroll(toy.photographs(tmp_path / "next", {50: "q", 3: "p3"}), **keys)
    torch.testing.assert_close(stored(keys["gallery"]).features[:-1], before, atol=1e-3, rtol=0)


def test_strangers_and_repeats_take_nothing_from_anybody(tmp_path, known):
    before = stored(known["gallery"])
    enroll(tmp_path / "photos/manifest.csv", **known)
    enroll(tmp_path / "photos/manifest.csv", strangers=True, **known)
    enroll(toy.photographs(tmp_path / "others", {3: "x", 50: "y"}), strangers=True, **known)
    listed = gallery(known["gallery"])
    assert listed["subjects"] == before.subjects
    assert [row["subject"] for row in listed["people"] if row["stranger"]] == ["y"]
    assert {row["faces"] for row in listed["people"]} == {1}


def test_one_person_under_two_names_is_noticed_and_merged(tmp_path, known, caplog):
    walk = toy.record(tmp_path / "walk", [3])
    result = enroll(walk, subject="Three", detector=toy.Squares(), **known)
    assert result["same_people"] == [["Three", "p3"]]
    assert "merge=p3 into=Three" in caplog.text
    assert names_given(tmp_path, [4, 5], **known) == ["p4", "p5"]
    with pytest.raises(UserError, match="use merge="):
        gallery(known["gallery"], rename="Three", to="p3")
    with pytest.raises(UserError, match="Did you mean 'Three'"):
        gallery(known["gallery"], merge="p3", into="Thre")
    assert gallery(known["gallery"], merge="p3", into="Three")["same_people"] == []
    assert names_given(tmp_path, [3], **known) == ["Three"]


def test_galleries_of_one_model_are_merged(tmp_path, known):
    manifest, other = toy.photographs(tmp_path / "new", {50: "ann"}), tmp_path / "other.db"
    enroll(manifest, gallery=other, bundle=known["bundle"])
    assert "ann" in gallery(known["gallery"], merge=other)["subjects"]
    enroll(manifest, gallery=tmp_path / "alien.db", model=matching(Pixels()))
    with pytest.raises(UserError, match=r"alien\.db holds the features of another"):
        gallery(known["gallery"], merge=tmp_path / "alien.db")


def test_an_upgrade_keeps_every_change_made_since_enrolment(tmp_path, known):
    path, keys = known["gallery"], {"detector": toy.Squares()}
    enroll(toy.record(tmp_path / "walk", [50, 51]), subject="ann", track=1, **keys, **known)
    enroll(toy.photographs(tmp_path / "others", {60: "x"}), strangers=True, **known)
    forget(gallery=path, subject="p0")
    before = gallery(path, rename="p1", to="bob")["people"]
    (tmp_path / "photos/manifest.csv").unlink()
    after = gallery(path, upgrade=True, model=matching(Pixels()), **keys)
    assert (after["model"], after["people"]) == ("Pixels", before)
    assert names_given(tmp_path, [0, 1, 50, 51, 60], gallery=path) == ["", "bob", "", "ann", ""]

    shutil.copy(tmp_path / "others/60.png", tmp_path / "photos/2.png")
    content = path.read_bytes()
    with pytest.raises(UserError, match=r"p2: .*gone or changed.*skip_missing=true"):
        gallery(path, upgrade=True, bundle=known["bundle"], **keys)
    assert path.read_bytes() == content
    left = gallery(path, upgrade=True, skip_missing=True, bundle=known["bundle"], **keys)
    assert set(after["subjects"]) - set(left["subjects"]) == {"p2"}


def test_a_recording_that_shows_another_person_later_needs_the_track(tmp_path, known, monkeypatch):
    monkeypatch.setattr(Pixels, "impostors", (0.0, 0.125), raising=False)
    source = toy.record(tmp_path / "walk", [50, 51], 12, seen={50: range(5), 51: range(5, 12)})
    keys = {"gallery": tmp_path / "g.db", "model": matching(Pixels()), "detector": toy.Squares()}
    with pytest.raises(UserError, match="several people"):
        enroll(source, subject="ann", **keys)


@pytest.mark.parametrize("kind", [Matcher, NearestNeighbour, SoftNearest, SparseRepresentation])
def test_forget_takes_a_renamed_person_out_of_the_bundle(tmp_path, kind):
    manifest, bundle = toy.photographs(tmp_path / "photos", PEOPLE), toy.untrained()
    faces = Manifest(manifest).load(bundle.cropper, torch.device("cpu"))
    model = Recognizer(bundle.model.descriptor, kind())
    features, model.subjects = model.features(faces), list(PEOPLE.values())
    model.classifier.fit(*[Labelled(features, torch.arange(8))] * 2)
    replace(bundle, model=model).with_people(faces).save(tmp_path / "bundle")
    enroll(manifest, gallery=tmp_path / "g.db", bundle=tmp_path / "bundle")
    gallery(tmp_path / "g.db", rename="p2", to="ann")
    forget(gallery=tmp_path / "g.db", subject="ann")

    left, others = Bundle.load(tmp_path / "bundle", "cpu"), [0, 1, 3, 4, 5, 6, 7]
    assert left.model.subjects == left.people.subjects == [f"p{n}" for n in others]
    assert left.model(faces[others]).argmax(1).tolist() == list(range(7))
    weights = (tmp_path / "bundle/weights.safetensors").read_bytes()
    assert features[2, :8].numpy().tobytes() not in weights
    assert names_given(tmp_path, [2, 3], bundle=tmp_path / "bundle") == ["", "p3"]
