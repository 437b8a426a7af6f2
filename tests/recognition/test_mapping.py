from dataclasses import replace

import pytest
import torch

from rgbd_face.recognition.mapping import CrossModalMapping


@pytest.mark.parametrize(("features", "length"), [("reconstruction", 4096), ("hidden", 32)])
def test_probes_need_no_depth(faces, features, length, device):
    mapping, probes = CrossModalMapping(hidden=32, features=features).to(device), faces.to(device)
    described = mapping(replace(probes, depth=None, ir=None))
    assert described.shape == (len(faces), length)
    assert torch.equal(described, mapping(probes))


def test_holes_teach_nothing(faces):
    mapping = CrossModalMapping(hidden=8)
    holed = replace(faces, depth=faces.depth.index_fill(2, torch.arange(32), 0))
    mapping.task("finetune").loss(holed, None)["loss"].backward()
    upper, lower = mapping.decoder.bias.grad.chunk(2)
    assert upper.count_nonzero() == 0
    assert lower.count_nonzero() > 1500
