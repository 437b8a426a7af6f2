import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from rgbd_face import Bundle, SimulatedFaces, exporting
from tests.recognition.stand_in import save_stand_in

OWN_NETWORK = ["embedder=arcface", "embedder.path=stand_in.onnx"]
BRIEF = ["descriptor.people=4", "descriptor.heads.steps=2", "descriptor.adapting.steps=2"]


@pytest.mark.parametrize(
    ("keys", "inputs"),
    [
        (["model=vanand"], ["rgb"]),
        (["model=fusion", *OWN_NETWORK, *BRIEF], ["rgb", "depth", "ir"]),
    ],
    ids=["vanand", "fusion"],
)
def test_onnxruntime_gives_the_bundles_scores(keys, inputs, train, cli, tmp_path):
    save_stand_in(tmp_path / "stand_in.onnx")
    train(*keys)
    status, output = cli("export", "bundle=run/bundle", "scores=true", "out=onnx")
    assert status == 0, output
    summary = json.loads((tmp_path / "onnx/export.json").read_bytes())
    bundle = Bundle.load(tmp_path / "run/bundle", "cpu")
    assert (list(summary["inputs"]), summary["subjects"]) == (inputs, bundle.model.subjects)

    faces = SimulatedFaces(subjects=6, frames=6).load(bundle.cropper, torch.device("cpu"))[::7]
    faces.depth[0], faces.rgb[1] = 0, 0
    session = onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx")
    (scores,) = session.run(["scores"], {name: getattr(faces, name).numpy() for name in inputs})
    np.testing.assert_allclose(scores, bundle.model(faces), atol=2e-3)
    assert b"site-packages" not in (tmp_path / "onnx/model.onnx").read_bytes()


def test_by_default_it_holds_nobody_and_a_mismatch_writes_nothing(
    train, cli, tmp_path, monkeypatch
):
    save_stand_in(tmp_path / "stand_in.onnx")
    train("model=embedder", *OWN_NETWORK)
    summary = exporting.export(tmp_path / "run/bundle", tmp_path / "onnx")
    assert (summary["outputs"], summary["subjects"]) == (["features"], None)
    assert 0 < summary["largest_difference"] < 1e-4

    wrong = onnx.load(tmp_path / "onnx/model.onnx")
    weights = max(wrong.graph.initializer, key=lambda values: len(values.raw_data))
    weights.raw_data = (-onnx.numpy_helper.to_array(weights)).tobytes()
    monkeypatch.setattr(exporting, "_convert", lambda *_: wrong.SerializeToString())
    status, output = cli("export", "bundle=run/bundle", "out=strict")
    assert (status, "differs from torch" in output) == (1, True)
    assert not (tmp_path / "strict/model.onnx").exists()


def test_dlibs_graph_is_exported_too(train, tmp_path, shared):
    train(
        "model=embedder", "embedder=dlib", f"embedder.path={shared}/weights/dlib_face_resnet.onnx"
    )
    assert exporting.export(tmp_path / "run/bundle", tmp_path / "onnx")["largest_difference"] < 1e-4


def test_a_model_that_cannot_be_exported_is_named(train, cli):
    train("model=pixels", "classifier=forest", "classifier.trees=[5]")
    status, output = cli("export", "bundle=run/bundle", "scores=true", "out=onnx")
    assert status == 1
    assert "Forest cannot be written as ONNX" in output
    assert len(output.splitlines()) <= 2
