import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from rgbd_face.errors import UserError
from rgbd_face.simulation.head_shape import LANDMARKS, locate
from rgbd_face.simulation.photos import Portrait, list_sitters
from rgbd_face.simulation.rendering import sample_sheets
from rgbd_face.simulation.scanned_model import load_head_model
from tests.simulation.figures import Pretrained, captures, described, rank1, real_heads


@pytest.fixture(scope="module")
def real(shared):
    return real_heads(shared)


@pytest.fixture(scope="module")
def model_arrays(real):
    arrays = dict(np.load(real["head_model"]))
    return {"identity": arrays["identity"][:3]} | {
        name: arrays[name] for name in ("mean", "triangles", "landmarks")
    }


@pytest.fixture
def one_portrait(real, tmp_path):
    shutil.copyfile(real["photos"] / "001_neutral.jpg", tmp_path / "Zoë.JPG")
    points = np.load(real["photos"] / "landmarks.npz")["001_neutral"]
    np.savez(tmp_path / "landmarks.npz", **{"Zoë": points})
    return tmp_path, points


def test_pretrained_networks_find_and_recognise_people_across_sessions(shared, real, device):
    batches = captures(subjects=10, frames=3, device=device, **real)
    on_host = ((frames.to("cpu"), faces.to("cpu"), table) for frames, faces, table in batches)
    features, table = described(on_host, Pretrained(shared).embed)
    assert features.isfinite().all()
    assert rank1(features, table) >= 0.9


def test_true_boxes_and_landmarks_agree_with_yunet(shared, real):
    networks, overlaps, misses = Pretrained(shared), [], []
    for frames, faces, _ in captures("iiitd", subjects=5, frames=1, photos=real["photos"]):
        found, overlap = networks.find(frames.rgb[0].permute(1, 2, 0).numpy(), faces.boxes)
        overlaps.append(overlap)
        misses.append((found[:, 4:14].view(1, 5, 2) - faces.landmarks).norm(dim=-1))
    assert torch.cat(overlaps).mean() > 0.8
    assert torch.cat(misses).mean() < 2.5  # The eyes are about 24 pixels apart.


def test_the_resampled_model_keeps_the_scans_shape_and_variation(model_arrays, tmp_path, device):
    np.savez(tmp_path / "moved.npz", **model_arrays | {"mean": model_arrays["mean"] + (9, -40, 70)})
    model = load_head_model(tmp_path / "moved.npz", device)
    grids = torch.cat([model.mean[None], model.identity]).permute(0, 3, 1, 2)
    places = locate(model.mean, torch.tensor(LANDMARKS[2:], device=device).float())
    sampled = sample_sheets(grids, places).mT.cpu().numpy()
    nose_and_mouth = model_arrays["landmarks"][[30, 48, 54]]
    assert np.abs(sampled[0] - model_arrays["mean"][nose_and_mouth]).max() < 3
    assert np.abs(sampled[1:] - model_arrays["identity"][:, nose_and_mouth]).max() < 0.5


def test_a_face_is_found_again_after_it_moved(one_portrait, device):
    folder, points = one_portrait
    picture = Image.open(folder / "Zoë.JPG")
    picture.rotate(5, Image.BICUBIC, center=(0, 0), translate=(-35, 45)).save(folder / "moved.png")
    pupils, spots = points[:2] @ (1, 1j), np.array([-32 + 35j, 32 + 35j])
    found = Portrait.fit(folder / "Zoë.JPG", pupils, spots, device).find_in(folder / "moved.png")
    moved = (pupils + 0.5 + 0.5j) * np.exp(-1j * np.radians(5)) - 35.5 + 44.5j
    assert np.abs(found.to_head_space(moved) - spots).max() < 1.5


def test_people_beyond_the_portraits_are_painted_with_a_warning(one_portrait, caplog):
    with torch.device("meta"):  # Catches any tensor that is not made on the device asked for.
        mixed = [batch[0].rgb for batch in captures(subjects=2, frames=1, photos=one_portrait[0])]
    painted = [batch[0].rgb for batch in captures(subjects=2, frames=1)]
    assert [torch.equal(a, b) for a, b in zip(mixed, painted, strict=True)] == [0, 0, 1, 1]
    assert "1 get painted faces" in caplog.text


def test_the_seed_shuffles_the_sitters_and_each_has_a_smile(real):
    first, second = (list_sitters(real["photos"], seed) for seed in (0, 1))
    assert [s.neutral for s in first] != [s.neutral for s in second]
    assert len({s.neutral for s in first}) == 102
    assert all(s.smiling.name == s.neutral.name.replace("neutral", "smiling") for s in first)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("triangles", None, "no array called triangles"),
        ("mean", lambda mean: mean / 10, "millimetres"),
        ("mean", lambda mean: mean * (1, -1, 1), "y up"),
        ("mean", lambda mean: mean * np.nan, "finite"),
        ("identity", lambda identity: identity[:, :9], r"identity \(I, V, 3\)"),
        ("triangles", lambda triangles: triangles + 1, "counted from 0"),
    ],
)
def test_a_bad_head_model_is_explained(name, spoil, message, model_arrays, tmp_path):
    arrays = dict(model_arrays)
    values = arrays.pop(name)
    np.savez(tmp_path / "bad.npz", **arrays, **({name: spoil(values)} if spoil else {}))
    with pytest.raises(UserError, match=rf"bad\.npz.*{message}"):
        next(captures(subjects=1, frames=1, head_model=tmp_path / "bad.npz"))


def test_a_head_model_that_is_no_archive_is_explained(tmp_path):
    (tmp_path / "head.npz").write_text("version https://git-lfs")
    with pytest.raises(UserError, match=r"head\.npz cannot be read.*convert_ict_facekit"):
        next(captures(subjects=1, frames=1, head_model=tmp_path / "head.npz"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda points: {}, "is empty"),
        (lambda points: {"Ada": points}, "names Ada, but there is no such picture"),
        (lambda points: {"Zoë": points[:68]}, "must be 189 points"),
        (lambda points: {"Zoë": points * 2.5}, "landmarks lie outside"),
    ],
)
def test_bad_landmarks_are_explained(spoil, message, one_portrait):
    folder, points = one_portrait
    np.savez(folder / "landmarks.npz", **spoil(points))
    with pytest.raises(UserError, match=message):
        next(captures(subjects=1, frames=1, photos=folder))
