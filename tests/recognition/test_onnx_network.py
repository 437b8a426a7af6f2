"""Networks with attention, as torch's two exporters write them, against the network itself."""

import warnings

import pytest
import timm
import torch

from rgbd_face.errors import UserError
from rgbd_face.parts import describe, rebuild, restore
from rgbd_face.recognition.onnx_network import OnnxNetwork

SIDE = 32
VIT = {"img_size": SIDE, "patch_size": 8, "embed_dim": 24, "depth": 1, "num_heads": 3}
# EdgeFace is an EdgeNeXt.
ARCHITECTURES = {
    "vit": ("vit_tiny_patch16_224", VIT),
    "edgeface": ("edgenext_xx_small", {"depths": (1, 2, 1, 1), "dims": (8, 16, 16, 16)}),
}


def exported(path, architecture, opset, any_batch):
    torch.manual_seed(0)
    name, settings = ARCHITECTURES[architecture]
    network = timm.create_model(name, num_classes=8, **settings).eval()
    for parameter in network.parameters():  # Some layers start so small that they would not count.
        parameter.data += 0.1 * torch.randn_like(parameter)
    example = torch.rand(1 + any_batch, 3, SIDE, SIDE)
    options = {"dynamic_axes": {"x": {0: "batch"}}} if any_batch else {}
    with warnings.catch_warnings(action="ignore"):
        options |= {"opset_version": opset, "dynamo": opset >= 18, "verbose": False}
        torch.onnx.export(network, example, path, input_names=["x"], **options)
    return network


@pytest.mark.parametrize(
    ("architecture", "opset", "any_batch"),
    [
        ("vit", 14, True),
        ("vit", 17, False),
        ("vit", 18, False),
        ("vit", 23, True),
        ("edgeface", 11, True),
        ("edgeface", 17, False),
        ("edgeface", 20, False),
    ],
)
def test_attention_runs_in_batches(tmp_path, device, architecture, opset, any_batch):
    original = exported(tmp_path / "net.onnx", architecture, opset, any_batch)
    read = OnnxNetwork.read(tmp_path / "net.onnx")
    network = rebuild(describe(read))
    restore(network, read.state_dict())
    pictures = torch.rand(5, 3, SIDE, SIDE)
    outputs = network.to(device)(pictures.to(device))
    torch.testing.assert_close(outputs.cpu(), original(pictures), atol=1e-3, rtol=1e-3)
    outputs.sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_an_unknown_operator_is_refused_by_name(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(torch.nn.ELU(), torch.rand(1, 3, 4, 4), tmp_path / "a.onnx", dynamo=False)
    with pytest.raises(UserError, match="operator Elu"):
        OnnxNetwork.read(tmp_path / "a.onnx")
