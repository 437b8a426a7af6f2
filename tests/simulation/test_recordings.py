import weakref

import av
import numpy as np
import pandas as pd
import pytest
import torch

from rgbd_face.errors import UserError
from rgbd_face.simulation import folder_format, recordings
from rgbd_face.simulation.casting import plan_takes
from rgbd_face.simulation.recordings import simulate
from rgbd_face.sources.finding import find_recordings
from rgbd_face.structures import Frames
from tests.simulation.figures import BOX, Pretrained, real_heads

TINY = {"subjects": 1, "frames": 1, "resolution": 270, "bystanders": 0, "device": "cpu"}


def read(path):
    source = find_recordings(path)[0].open()
    frames = Frames.cat(list(source.batches()))
    assert source.simulated
    assert source.warnings == []
    return frames


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def lap(tmp_path_factory):
    """Ten seconds of two people and a bystander: the first recording, and the truth about it."""
    out = tmp_path_factory.mktemp("lap")
    paths = simulate(out, subjects=2, frames=50, fps=5, resolution=270, device="cpu")
    return read(paths[0]), pd.read_csv(out / "truth/faces.csv").query("session == 1")


@pytest.mark.parametrize(("kind", "resolution"), [("kinect2", 540), ("azure", 720)])
def test_recordings_read_back_and_register_onto_the_truth(kind, resolution, tmp_path, device):
    paths = simulate(
        tmp_path, subjects=2, frames=2, format=kind, resolution=resolution, device=device
    )
    assert [recording.location for recording in find_recordings(tmp_path)] == paths
    frames = read(paths[1])
    assert frames.rgb.shape == (2, 3, resolution, resolution * 16 // 9)
    assert frames.time.tolist() == pytest.approx([0, 1 / 15], abs=1e-3)

    truth = np.load(tmp_path / "truth/s2-walk001.npz")["000001"] / 1000
    depth, ir = frames.depth[1, 0].numpy(), frames.ir[1, 0].numpy()
    assert (truth > 0).all()
    assert (depth > 0).mean() > 0.5
    assert 0.001 < np.median(np.abs(depth - truth)[depth > 0]) < 0.02
    assert np.median(ir[(depth > 0) & (depth < 4)]) > 1.5 * np.median(ir[depth > 6])

    def misplaced(shift):
        return (np.abs(depth - np.roll(truth, shift, (0, 1)))[depth > 0] > 0.2).mean()

    assert misplaced((0, 0)) < 0.01
    assert misplaced((0, 0)) < min(map(misplaced, [(0, 2), (0, -2), (2, 0), (-2, 0)]))


def test_an_azure_file_has_the_tracks_and_tags_of_a_real_one(shared, tmp_path):
    def layout(path):
        with av.open(str(path)) as file:
            tracks = [
                (
                    s.metadata["title"],
                    s.name,
                    s.codec_context.pix_fmt[:4],
                    {k for k in s.metadata if "K4A" in k},
                )
                for s in file.streams.video
            ]
            tags = {key for key in file.metadata if "K4A" in key}
            tags |= {s.codec_context.codec_tag for s in file.streams.video[1:]}
            return tracks, tags, [stream.name for stream in file.streams.attachments]

    path = simulate(tmp_path, **TINY | {"format": "azure", "resolution": 720})[0]
    assert layout(path) == layout(shared / "data/azure-kinect/sdk_mjpg.mkv")


def test_people_cover_the_range_cross_and_turn_away(lap):
    _, truth = lap
    walkers = truth[truth.subject.str.startswith("person")]
    assert set(truth.subject) == {"person001", "person002", "bystander001"}
    assert 1 <= walkers.distance_m.min() < 1.3
    assert 6.2 < walkers.distance_m.max() <= 7
    places = walkers.pivot(index="frame", columns="subject", values="x1").dropna()
    assert (np.diff(np.sign(places.person001 - places.person002)) != 0).sum() >= 2
    hidden, turned = truth.unoccluded < 0.3, truth.yaw.abs() > 120
    assert hidden.any()
    assert turned.any()
    assert not truth.visible[hidden | turned].any()
    assert truth.visible.mean() > 0.3


def test_true_distance_and_occlusion_match_the_recorded_depth(lap):
    frames, truth = lap
    x, y = ((truth[f"{axis}1"] + truth[f"{axis}2"]).to_numpy() // 2 for axis in "xy")
    measured = frames.depth[:, 0].numpy()[truth.frame, y.astype(int), x.astype(int).clip(0, 479)]
    ahead = (truth.distance_m - measured)[measured > 0]
    assert ahead[(truth.visible == 1) & (truth.unoccluded == 1)].abs().quantile(0.9) < 0.05
    assert ahead[truth.unoccluded == 0].median() > 0.4


def test_body_boxes_hold_their_faces_and_have_a_body_s_size(lap):
    frames, truth = lap
    whole = truth.query("visible == 1 and body_y2 < 270")
    assert len(whole.query("body_x1 <= x1 and x2 <= body_x2 and body_y1 <= y1")) == len(whole) > 20
    metres = (whole.body_y2 - whole.body_y1) * whole.distance_m / frames.intrinsics.fy
    assert metres.between(1.5, 2.2).all()


def test_a_dark_spell_dims_colour_and_spares_infrared(lap):
    frames, truth = lap
    light = truth.groupby("frame").light.first()
    dark, lit = light.index[light < 0.03].tolist(), light.index[light == 1].tolist()
    assert 4 <= len(dark) <= 8
    assert frames.rgb[dark].float().mean() < 0.2 * frames.rgb[lit].float().mean()
    assert frames.ir[dark].median() > 0.8 * frames.ir[lit].median()


def test_yunet_finds_photographed_faces_at_their_true_boxes(shared, tmp_path):
    path = simulate(tmp_path, subjects=2, frames=1, device="cpu", **real_heads(shared))[1]
    truth = pd.read_csv(tmp_path / "truth/faces.csv").query("session == 2 and visible == 1")
    boxes = torch.tensor(truth[BOX].to_numpy()).float()
    _, overlap = Pretrained(shared).find(read(path).rgb[0].permute(1, 2, 0).numpy(), boxes)
    assert len(overlap) >= 2
    assert overlap.min() > 0.65
    people = pd.read_csv(tmp_path / "truth/people.csv")
    assert len(people.groupby(["subject", "portrait"])) == people.portrait.nunique() == 4


@pytest.mark.parametrize("size", [{}, {"format": "azure", "resolution": 720}])
def test_a_seed_fixes_every_byte(size, tmp_path):
    simulate(tmp_path / "a", **TINY | size)
    with torch.device("meta"):  # Catches any tensor that is not made on the device asked for.
        simulate(tmp_path / "b", **TINY | size)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_another_seed_is_another_room(tmp_path):
    for seed in (0, 1):
        simulate(tmp_path / str(seed), **TINY, seed=seed)
    first, second = (np.load(tmp_path / f"{s}/truth/s1-walk001.npz")["000000"] for s in (0, 1))
    assert np.median(np.abs(first.astype(int) - second)) > 50


def test_frames_are_released_as_they_are_written(tmp_path, monkeypatch):
    film, alive, counts = recordings.film, weakref.WeakSet(), []

    def watched(*arguments, **settings):
        for shot in film(*arguments, **settings):
            alive.add(shot)
            counts.append(len(alive))
            yield shot

    monkeypatch.setattr(recordings, "film", watched)
    simulate(tmp_path, **TINY | {"frames": 5})
    assert (len(counts), max(counts)) == (10, 2)


def test_earlier_results_are_kept_and_a_failed_run_leaves_nothing(tmp_path, monkeypatch):
    simulate(tmp_path / "done", **TINY)
    before = contents(tmp_path / "done")
    with pytest.raises(UserError, match="session1 already exists"):
        simulate(tmp_path / "done", **TINY, seed=1)
    assert contents(tmp_path / "done") == before

    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(folder_format, "write_picture", full_disk)
    with pytest.raises(UserError, match="No space"):
        simulate(tmp_path / "failed", **TINY)
    assert [path.name for path in (tmp_path / "failed").iterdir()] == [".run"]


@pytest.mark.parametrize("subjects", [4, 5])
def test_everyone_walks_once_a_session_with_new_company(subjects):
    takes = plan_takes(subjects, walkers=2, bystanders=2)
    for session in (1, 2):
        walkers = [role.number for t in takes if t.session == session for role in t.walkers]
        assert sorted(walkers) == list(range(subjects))
    assert len({frozenset(take.walkers) for take in takes}) == len(takes)
    assert len({role for take in takes for role in take.bystanders}) == 2 * len(takes)
