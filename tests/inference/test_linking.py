"""From frames to one track a person."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from rgbd_face.detection.association import SIGHTING
from rgbd_face.detection.face import FaceDetector
from rgbd_face.detection.tracking import Tracking
from rgbd_face.inference import linking
from rgbd_face.inference.cut_outs import CutOuts, as_frame
from rgbd_face.inference.cuts import Observations
from rgbd_face.inference.describing import Describer
from rgbd_face.inference.face_log import FaceLog
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.inference.spool import Spool
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.padding import to_host
from rgbd_face.recognition.embedder import Embedding, as_embedder
from rgbd_face.sources import SourceSettings, find_recordings
from rgbd_face.structures import Detections, Frames
from rgbd_face.structures.tracks import Tracks
from tests.fake_device import FAKE, FakeDevice
from tests.inference import toy

TURN = list(range(-45, 46, 15))


@pytest.fixture
def describer(shared, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    descriptor = Embedding(as_embedder(shared / "weights/mobilefacenet.onnx")).eval()
    return Describer(descriptor.cropper(Cropper()), descriptor, descriptor.impostors)


@pytest.fixture
def film(shared, tmp_path):
    """Numbered frames of real heads. Each frame lists a (person, pan) or None for each place."""

    def write(frames):
        (tmp_path / "take/color").mkdir(parents=True)
        for number, places in enumerate(frames):
            picture = Image.new("RGB", (128 * len(places), 96), "silver")
            for place, (person, pan) in ((n, p) for n, p in enumerate(places) if p):
                file = shared / f"data/head-turns/p{person:02d}/series1/tilt+00_pan{pan:+03d}.jpg"
                picture.paste(Image.open(file).resize((128, 96)), (128 * place, 0))
            picture.save(tmp_path / f"take/color/{number:04d}.png")
        return tmp_path / "take"

    return write


def run(folder, describer=None, detector=None, batch_size=None, fps=None, **keys):
    settings = SourceSettings(fps=fps) if fps else None
    pipeline = Pipeline(detector or FaceDetector(), settings, None, batch_size, "cpu")
    return pipeline.run(pipeline.open(find_recordings(folder)[0]), describer, **keys)


@pytest.mark.parametrize("strangers", [TURN[::-1], [45, 30]])
def test_a_stranger_who_is_cut_in_has_a_track_and_shots_of_their_own(strangers, film, describer):
    faces = [(9, pan) for pan in TURN] + [(12, pan) for pan in strangers]
    faces += [(9, pan) for pan in TURN[::-1]]
    tracks = run(film([[face] for face in faces]), describer)
    expected = [int(person == 12) for person, _ in faces]
    assert tracks.faces["track"].tolist() == expected
    assert tracks.shots.track.tolist() == [expected[frame] for frame in tracks.shots.frame]
    assert set(tracks.shots.track.tolist()) == {0, 1}


def test_a_cut_in_a_still_scene_is_seen_without_a_descriptor(film, describer):
    tracks = run(film([[(9, 0)]] * 6 + [[(12, 0)]] * 4))
    assert tracks.faces["track"].tolist() == [0] * 6 + [1] * 4


@pytest.mark.parametrize("fps", [None, 3, 30])
def test_people_who_turn_away_and_change_places_keep_their_tracks(fps, film, describer):
    pans = [-30, -15, 0, 15, 30, 45, 60, 75, 90]
    before = [[(9, pan), (12, pan)] for pan in pans]
    tracks = run(
        film([*before, *[[None, None]] * 8, *(f[::-1] for f in before)]), describer, fps=fps
    )
    faces = tracks.faces
    assert len(faces) == 4 * len(pans)
    is_first = (faces["x1"] < 110) == (faces["frame"] < len(pans))
    assert faces.groupby(is_first)["track"].nunique().tolist() == [1, 1]
    assert tracks.together().tolist() == [[0, 1]]
    assert faces["tracklet"].nunique() >= 4


def test_twins_seen_together_are_never_joined(film, describer):
    tracks = run(film([[(9, pan)] * 2 for pan in TURN]), describer)
    assert tracks.summary()["faces"].tolist() == [len(TURN)] * 2


def test_few_faces_of_a_steady_track_are_described(film, describer):
    counts = []
    describer.descriptor.register_forward_hook(lambda _, __, rows: counts.append(len(rows)))
    tracks = run(film([[(9, 0)]] * 60), describer, fps=30, shots=3)
    assert len(tracks.faces) == 60
    assert len(tracks.shots) == 3 <= sum(counts) <= 5


def test_batches_change_nothing_and_tracks_survive_a_file(tmp_path):
    seen = {1: range(4, 14), 2: [*range(5), *range(14, 20)]}
    folder, model = toy.record(tmp_path / "take", [0, 1, 2], 20, seen=seen), toy.untrained()
    describer = Describer(model.cropper, model.model.descriptor.eval(), (0.9, 0.01))
    run(folder, describer, toy.Squares(), batch_size=1).save(tmp_path / "tracks")
    saved, whole = Tracks.load(tmp_path / "tracks"), run(folder, describer, toy.Squares(), 20)
    assert saved.faces.equals(whole.faces)
    assert saved.frames == whole.frames == 20
    assert len(whole.summary()) == 3
    torch.testing.assert_close(saved.shots.tensors(), whole.shots.tensors())


def test_people_are_remembered_through_a_long_recording(monkeypatch):
    monkeypatch.setattr(linking, "_CHUNK", 7)
    monkeypatch.setattr(linking, "_FACES_AT_ONCE", 64)
    rng = np.random.default_rng(0)
    visits = np.stack([rng.permutation(5)[:2] for _ in range(15)])
    who = visits.repeat(8, axis=0).flatten()
    visit, side = np.arange(len(who)) // 16, np.arange(len(who)) % 2
    frame, sightings = np.arange(len(who)) // 2 + 50 * visit, np.zeros(len(who), SIGHTING)
    sightings["time"], sightings["place"] = frame / 5, 2
    sightings["link"] = 9 * (np.arange(len(who)) % 16 > 1)
    features = rng.normal(size=(5, 64))[who] + rng.normal(size=(len(who), 64))
    looks = 0.0 * who, np.arange(len(who)), features, np.ones(len(who))
    track, _ = linking.link(Observations(frame, 2 * visit + side, sightings, *looks))
    assert np.array_equal(track[:, None] == track, who[:, None] == who)


@pytest.mark.parametrize("step", [1, 3])
def test_a_shots_own_pixels_give_the_crop_of_its_whole_frame(step, device):
    torch.manual_seed(0)
    rgb = torch.randint(256, (1, 3, 90, 120)).byte()
    depth = torch.linspace(2, 2.1, 120 // step).expand(1, 1, 90 // step, -1)
    boxes = torch.tensor([[-2.0, 1, 20, 30], [40.5, 20.2, 80, 75], [100, 64, 121, 91]])
    frames, found = Frames(rgb, depth).to(device), Detections(torch.zeros(3).long(), boxes)
    cropper = Cropper(32, scale=1.3)
    whole = cropper(frames, found.to(device)).to("cpu")
    cut_outs = CutOuts(frames, found.frame.numpy(), boxes.numpy())
    for face, cut_out in enumerate(cut_outs.each(to_host(cut_outs.wanted(found.to(device))))):
        small, inside = as_frame(cut_out, 0, 0)
        crop = cropper(small, replace(inside, track=None))
        torch.testing.assert_close(crop.rgb, whole[face].rgb, atol=1, rtol=0)
        both = (crop.depth > 0) & (whole[face].depth > 0)
        assert both.float().mean() > 0.6
        torch.testing.assert_close(crop.depth[both], whole[face].depth[both], atol=2e-3, rtol=0)


def test_no_tensor_of_a_pass_is_left_on_the_host(tmp_path):
    folder, model, kept = toy.record(tmp_path / "take", [0, 1]), toy.untrained(), []
    describer = Describer(model.cropper, model.model.descriptor.eval())
    detector = toy.Squares(shift=0.37)  # On whole pixels, many levels would lie at a tie.
    expected = run(folder, describer, detector)
    frames = next(find_recordings(folder)[0].open().batches())
    with FakeDevice(), torch.no_grad():
        describer.descriptor.to(FAKE)
        keep, spool = lambda *shot: kept.append(shot), Spool(io.BytesIO())
        seen = FaceLog(Tracking(detector), describer, 10, True, spool, FAKE)
        seen.add(frames.to(FAKE))
        tracks = seen.tracks(keep)
    assert tracks.faces.equals(expected.faces)
    assert len(kept) == len(tracks.shots) == 12
    torch.testing.assert_close(tracks.shots.features, expected.shots.features)
