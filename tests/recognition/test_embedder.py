import json
import os
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from omegaconf import OmegaConf
from onnx import helper
from torch import nn

from rgbd_face.cli.main import config_folder
from rgbd_face.errors import UserError
from rgbd_face.files.cache import cache_folder
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import describe, rebuild, restore
from rgbd_face.recognition import embedder as embedder_module
from rgbd_face.recognition.embedder import Embedding, load_embedder
from rgbd_face.recognition.onnx_network import OnnxNetwork
from rgbd_face.structures import Detections, Frames
from tests.recognition.stand_in import save_graph, save_stand_in


def settings(name, **changes):
    option = OmegaConf.to_container(OmegaConf.load(config_folder() / "embedder" / f"{name}.yaml"))
    del option["_target_"]
    return option | changes


@pytest.fixture
def stand_in(tmp_path):
    return str(save_stand_in(tmp_path / "stand_in.onnx"))


def test_dlib_gives_its_own_outputs(shared, device, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    reference = np.load(shared / "weights" / "dlib_face_resnet_reference.npz")
    rgb = torch.from_numpy(reference["rgb"]).permute(0, 3, 1, 2).float().to(device)
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        ours = load_embedder(**settings("dlib")).to(device)(rgb)
    assert np.abs(ours.cpu().numpy() - reference["embedding"]).max() < 1e-4


def cosine_to_opencv(path, bgr, landmarks, device, **changes):
    reference = cv2.FaceRecognizerSF.create(path, "")
    row = np.concatenate([np.zeros(4), landmarks.ravel(), [1]]).astype(np.float32)
    theirs = reference.feature(reference.alignCrop(bgr, row))[0]

    embedder = load_embedder(**settings("sface", path=path, url=None, **changes))
    frames = Frames(torch.from_numpy(bgr).flip(2).permute(2, 0, 1)[None])
    # OpenCV puts pixel centres at whole numbers, and we put their corners there.
    points = torch.tensor(landmarks + 0.5, dtype=torch.float32)[None]
    found = Detections(torch.tensor([0]), torch.tensor([[80.0, 60, 180, 200]]), points)
    faces = Cropper(embedder.size, template=embedder.template)(frames.to(device), found.to(device))
    with torch.no_grad():
        ours = Embedding(embedder).to(device)(faces)[0].cpu().numpy()
    return ours @ theirs / np.linalg.norm(theirs)


def test_sface_preprocessing_is_opencvs(stand_in, device):
    coarse = np.random.default_rng(0).integers(0, 256, (40, 40, 3), dtype=np.uint8)
    bgr = cv2.resize(coarse, (260, 260), interpolation=cv2.INTER_CUBIC)
    turned = np.array([[116, 110], [143, 116], [139, 135], [112, 150], [134, 155.0]])
    assert cosine_to_opencv(stand_in, bgr, turned, device) > 0.9999
    assert cosine_to_opencv(stand_in, bgr, turned, device, channels="bgr") < 0.9


def test_the_real_sface_matches_opencv(shared, device):
    folders = (
        os.environ.get("RGBD_FACE_WEIGHTS", "."),
        shared / "weights",
        cache_folder() / "weights",
    )
    files = [Path(folder, settings("sface")["path"]) for folder in folders]
    if not (present := [str(file) for file in files if file.is_file()]):
        pytest.skip(f"{files[0].name} is not in RGBD_FACE_WEIGHTS")
    portrait = cv2.imread(str(shared / "data" / "london-faces" / "001_neutral.jpg"))
    bgr = cv2.resize(portrait, (216, 216), interpolation=cv2.INTER_AREA)
    face = cv2.FaceDetectorYN.create(
        str(shared / "weights" / "face_detection_yunet_2023mar.onnx"), "", (216, 216)
    ).detect(bgr)[1][0]
    assert cosine_to_opencv(present[0], bgr, face[4:14].reshape(5, 2), device) > 0.999


class Residual(nn.Module):
    """The layers of ArcFace's and AdaFace's networks, with AdaFace's second output."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.PReLU(8), nn.MaxPool2d(1, 2))
        self.block = nn.Sequential(nn.BatchNorm2d(8), nn.Conv2d(8, 8, 3, 1, 1), nn.ReLU6())
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Sigmoid())
        self.head = nn.Sequential(nn.Linear(8 * 8 * 8, 16), nn.BatchNorm1d(16, affine=False))

    def forward(self, x):
        x = self.stem(x)
        x = x + self.block(x) * self.gate(x)
        x = self.head(x.view(x.size(0), -1))
        norm = torch.norm(x, 2, 1, True)
        return x / norm, norm


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("opset", "axes"), [(11, None), (13, {0: "n"}), (18, {0: "n"})])
def test_an_exported_network_runs_in_batches(tmp_path, device, opset, axes):
    original, path = Residual().eval(), tmp_path / "own.onnx"
    options = {"opset_version": opset, "dynamic_axes": axes and {"x": axes}, "dynamo": False}
    torch.onnx.export(original, torch.rand(1, 3, 32, 32), path, input_names=["x"], **options)
    pictures = torch.rand(5, 3, 32, 32)
    ours = OnnxNetwork.read(path).to(device)(pictures.to(device))
    torch.testing.assert_close(ours.cpu(), original(pictures)[0], atol=1e-3, rtol=0)


@pytest.mark.parametrize("padding", [{"auto_pad": "SAME_UPPER"}, {"pads": [0, 1, 2, 1]}])
def test_uneven_padding_is_onnxruntimes(tmp_path, padding):
    node = helper.make_node("Conv", ["data", "w"], ["fc1"], strides=[2, 2], **padding)
    path = save_graph(tmp_path / "a.onnx", [node], {"w": torch.rand(2, 3, 3, 3).numpy()}, None)
    pictures = torch.rand(2, 3, 8, 9)
    (theirs,) = onnxruntime.InferenceSession(path).run(None, {"data": pictures.numpy()})
    torch.testing.assert_close(OnnxNetwork.read(path)(pictures), torch.from_numpy(theirs))


def test_weights_learn_and_the_scaling_does_not(stand_in):
    network = OnnxNetwork.read(Path(stand_in))
    network(torch.rand(2, 3, 112, 112) * 255).sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in network.parameters())
    assert 127.5 in [buffer.flatten()[0] for buffer in network.buffers()]


def test_it_is_rebuilt_without_its_file(stand_in, faces):
    original = Embedding(load_embedder(**settings("arcface", path=stand_in)))
    Path(stand_in).unlink()
    copy = rebuild(describe(original))
    restore(copy, original.state_dict())
    assert copy(faces[:3]).equal(original(faces[:3]))
    assert copy(faces[:0]).shape == (0, 128)


def test_mistakes_are_named(stand_in, tmp_path):
    with pytest.raises(UserError, match=r"embedder.path=absent.onnx .*RGBD_FACE_WEIGHTS"):
        load_embedder(**settings("dlib", path="absent.onnx"))
    with pytest.raises(UserError, match=r"Set embedder\.size"):
        load_embedder(**settings("dlib", path=stand_in))
    (text := tmp_path / "text.onnx").write_text("not a network")
    with pytest.raises(UserError, match="is not an ONNX file"):
        load_embedder(**settings("dlib", path=str(text)))
    odd = save_graph(tmp_path / "odd.onnx", [helper.make_node("Det", ["data"], ["fc1"])], {}, None)
    with pytest.raises(UserError, match="the operator Det"):
        load_embedder(**settings("dlib", path=str(odd)))


@pytest.mark.parametrize(
    ("name", "path", "mean", "deviation"),
    [
        ("arcface", "mobilefacenet.onnx", 0.02, 0.145),
        ("dlib", "dlib_face_resnet.onnx", 0.84, 0.035),
    ],
)
def test_drawn_faces_foretell_how_real_strangers_score(shared, name, path, mean, deviation):
    """The figures are of lfw's photographs."""
    found = load_embedder(**settings(name, path=str(shared / "weights" / path))).impostors
    assert found[0] == pytest.approx(mean, abs=deviation / 3)
    assert found[1] == pytest.approx(deviation, rel=0.15)


def test_a_published_threshold_is_kept_and_sface_is_the_default(stand_in, monkeypatch):
    mean, deviation = load_embedder(**settings("sface", path=str(stand_in), url=None)).impostors
    assert np.tanh(np.arctanh(mean) + 3.09 * deviation / (1 - mean**2)) == pytest.approx(
        0.363, 0.01
    )
    asked = {}
    monkeypatch.setattr(embedder_module, "load_embedder", lambda **keys: asked.update(keys))
    embedder_module.default_embedder()
    expected = settings("sface")
    assert (
        json.loads(json.dumps(asked)) | {"channels": "rgb", "mean": 0, "deviation": 1} == expected
    )


def test_a_network_that_scales_its_own_input_is_not_given_scaled_pixels(shared):
    path = str(shared / "weights/dlib_face_resnet.onnx")
    embedder = load_embedder(**settings("dlib", path=path, mean=127.5, deviation=127.5))
    assert (embedder.mean, embedder.deviation) == (0, 1)


def test_a_network_that_tells_nobody_apart_is_refused(shared, tmp_path):
    unscaled = settings("arcface", path=str(shared / "weights/mobilefacenet.onnx"), mean=0)
    with pytest.raises(UserError, match=r"nearly one vector.*embedder\.mean=127\.5"):
        load_embedder(**unscaled | {"deviation": 1})
    nodes = [helper.make_node("GlobalAveragePool", ["data"], ["mean"])]
    nodes.append(helper.make_node("Add", ["mean", "offset"], ["fc1"]))
    path = save_graph(tmp_path / "flat.onnx", nodes, {"offset": np.float32(1e4)}, [1, 3, 112, 112])
    with pytest.raises(UserError, match="nearly one vector"):
        load_embedder(**settings("arcface", path=str(path)))
