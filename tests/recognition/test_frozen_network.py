import copy
import os
import subprocess
import sys

import pytest
import torch

from rgbd_face.recognition.onnx_network import OnnxNetwork
from tests.recognition.stand_in import save_stand_in


@pytest.fixture
def network(tmp_path):
    return OnnxNetwork.read(save_stand_in(tmp_path / "net.onnx"))


def frozen(network, pictures):
    """What it gives when torch's layers may not be used, after a call in which they may."""
    with torch.no_grad(), pytest.MonkeyPatch.context() as patch:
        network(pictures[:1])
        patch.setattr(OnnxNetwork, "in_torch", None)
        return network(pictures)


@pytest.mark.parametrize(
    ("name", "side"), [("mobilefacenet.onnx", 112), ("dlib_face_resnet.onnx", 150)]
)
def test_onnxruntime_gives_what_torch_gives_and_the_same_bits_in_any_batch(name, side, shared):
    network, pictures = OnnxNetwork.read(shared / "weights" / name), torch.rand(3, 3, side, side)
    whole = frozen(network, pictures)
    torch.testing.assert_close(whole, network(pictures).detach(), atol=1e-4, rtol=1e-4)
    assert whole[1:2].equal(frozen(network, pictures[1:2]))


@pytest.mark.parametrize("change", ["step", "load", "replace"])
def test_new_weights_are_used_at_once_and_a_copy_keeps_its_own(network, change):
    pictures = 255 * torch.rand(2, 3, 112, 112)
    before, spare = frozen(network, pictures), copy.deepcopy(network)
    if change == "step":
        network(pictures).square().sum().backward()
        torch.optim.AdamW(network.parameters(), 0.01, fused=True).step()
    elif change == "load":
        network.load_state_dict({k: 1.1 * v for k, v in network.state_dict().items()})
    else:
        for weight in network.parameters():
            weight.data = 1.1 * weight.data
    after = frozen(network, pictures)
    assert not torch.allclose(after, before, rtol=0.01)
    torch.testing.assert_close(after, network(pictures).detach(), atol=1e-3, rtol=1e-3)
    assert frozen(spare, pictures).equal(before)


def test_onnxruntime_keeps_no_record_for_its_makers(tmp_path):
    file = save_stand_in(tmp_path / "net.onnx")
    (home := tmp_path / "home").mkdir()
    program = (
        "import os, sys, pathlib, torch\n"
        "from rgbd_face.recognition.onnx_network import OnnxNetwork\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1' and 'onnxruntime' not in sys.modules\n"
        "torch.no_grad()(OnnxNetwork.read(pathlib.Path(sys.argv[1])))(torch.rand(1, 3, 112, 112))\n"
        "assert 'onnxruntime' in sys.modules"
    )
    variables = {"HOME": str(home), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program, file], env=variables, check=True)
    assert not list(home.iterdir())
