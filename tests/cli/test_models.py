"""The contract that every model option and experiment file keeps."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from rgbd_face import Bundle, Scores, SimulatedFaces
from rgbd_face.devices import deterministic

CONF = Path(__file__).parents[2] / "conf"
FEW_TREES = ["classifier.trees=[10,20]"]
# What a model, by the start of its name, needs to run in a few seconds. `{shared}` is filled in.
OVERRIDES = {
    "rise": FEW_TREES,
    "mrise": FEW_TREES,
    "vanand_literal": ["pretrain.steps=3", "finetune.steps=3", "classify.steps=3"],
    "embedder": ["embedder=dlib", "embedder.path={shared}/weights/dlib_face_resnet.onnx"],
    "network": ["backbone.name=test_resnet", "backbone.pretrained=false", "learn.epochs=1"],
    # It trains on 4 simulated people for 2 steps, and not on 3000 for thousands.
    "fusion": [
        *("embedder=dlib", "embedder.path={shared}/weights/dlib_face_resnet.onnx"),
        "descriptor.people=4",
        *("descriptor.heads.steps=2", "descriptor.adapting.steps=2"),
    ],
}


def options(group):
    files = (CONF / group).rglob("*.yaml")
    return sorted(path.relative_to(CONF / group).with_suffix("").as_posix() for path in files)


@pytest.fixture
def keys(model, request, monkeypatch):
    extra = next((words for name, words in OVERRIDES.items() if model.startswith(name)), [])
    if any("{shared}" in word for word in extra):
        shared = request.getfixturevalue("shared")
        monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
        extra = [word.replace("{shared}", str(shared)) for word in extra]
    return [f"model={model}", *extra]


@pytest.mark.parametrize("model", options("model"))
def test_a_model_fits_scores_and_reloads(model, keys, train, tmp_path, device):
    metrics = train(*keys, f"device={device}")
    saved = Scores.load(tmp_path / "run/scores.npz")
    assert saved.scores.shape == (36, 6)
    assert np.isfinite(saved.scores).all()
    assert saved.scores.std(0).min() > 0
    assert saved.summary()["rank1"] == metrics["rank1"]

    bundle = Bundle.load(tmp_path / "run/bundle", device)
    faces = SimulatedFaces(subjects=6, frames=6).load(bundle.cropper, device)
    probes = faces[(faces.labels["session"] == "2").to_numpy(copy=True)]
    assert bundle.model.subjects == bundle.people.subjects == saved.subjects.tolist()
    with deterministic(device):
        np.testing.assert_array_equal(bundle.model(probes).cpu(), saved.scores)


@pytest.mark.parametrize(
    "model", ["vanand", "vanand_hidden", "rise", "mrise", "lbp", "pca3d", "sparse"]
)
def test_shuffled_labels_score_at_chance(model, train):
    # On the frame split, where true labels score far above chance, so that this can fail.
    easy = ["simulation.subjects=12", "simulation.frames=20", "protocol=frame_split"]
    easy += ["classify.epochs=20", f"model={model}"]
    assert train(*easy, out="true")["rank1"] > 0.5
    assert train(*easy, "shuffle_labels=true")["rank1"] < 2 / 12


@pytest.mark.parametrize("protocol", sorted(set(options("protocol")) - {"given", "pairs"}))
def test_a_protocol_runs(protocol, train):
    sensor = "both" if protocol == "cross_sensor" else "kinect2"
    metrics = train(f"protocol={protocol}", "model=pixels", f"data.sensor={sensor}")
    probes = {"gallery_images": 48, "single_gallery": 33, "verification": 18, "open_set": 18}
    assert metrics["n_probes"] == (3 if "video" in protocol else probes.get(protocol, 36))
    assert ("dir_at_fpir_0.1" in metrics) == (protocol == "open_set")


@pytest.mark.parametrize("rule", ["best", "mean", "worst"])
def test_video_fusion_is_over_all_pairs_of_frames(rule, train, tmp_path):
    train(f"protocol=video_{rule}", "model=pixels", "schedule.most_copies=0")
    saved, bundle = (
        Scores.load(tmp_path / "run/scores.npz"),
        Bundle.load(tmp_path / "run/bundle", "cpu"),
    )
    faces = SimulatedFaces(subjects=6, frames=6).load(bundle.cropper, torch.device("cpu"))
    unit = torch.nn.functional.normalize(bundle.model.features(faces)).numpy()
    probe, enrolled = (
        unit[faces.labels["recording"] == name]
        for name in (f"{saved.truth[0]}-2", f"{saved.subjects[1]}-1")
    )
    fuse = {"best": np.max, "mean": np.mean, "worst": np.min}[rule]
    assert saved.scores[0, 1] == pytest.approx(fuse(probe @ enrolled.T), abs=1e-5)


def last_choices(name):
    """One value for each key that the experiment sweeps over, but two models."""
    experiment = yaml.safe_load((CONF / f"experiment/{name}.yaml").read_text())
    if "hydra" not in experiment:
        parent = experiment["defaults"][0]
        return last_choices(parent) if isinstance(parent, str) else {}
    swept = experiment["hydra"]["sweeper"]["params"]
    lists = {
        key: ["0"] if "range" in v else v.replace(" ", "").split(",") for key, v in swept.items()
    }
    assert set(lists.get("model", [])) <= set(options("model"))
    return {
        key: values[-2 if key in ("model", "data.sensor") else -1 :]
        for key, values in lists.items()
    }


PAPER_EXPERIMENTS = [
    n for n in options("experiment") if n.startswith(("rise", "thesis", "vanand", "base", "best"))
]


@pytest.mark.parametrize("name", PAPER_EXPERIMENTS)
def test_an_experiment_runs_on_the_simulator(name, cli, small, tmp_path):
    choices = last_choices(name)
    if name == "thesis_table2_5":
        choices["data.sensor"] = ["kinect2"]
    keys = [f"{key}={','.join(values)}" for key, values in choices.items()]
    status, output = cli("train", f"+experiment={name}", *small, *keys, "out=sweep")
    assert status == 0, output
    runs = [json.loads(path.read_bytes()) for path in tmp_path.glob("sweep/*/metrics.json")]
    assert [run["simulated"] for run in runs] == [True, True]
    has_figures = name.startswith(("rise_table1", "thesis_table2_5", "thesis_table4_4"))
    assert [bool(run["published"]) for run in runs] == [has_figures] * 2
