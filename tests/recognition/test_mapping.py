from dataclasses import replace

import pytest
import torch

from rgbd_face.ops.relief import resize_depth
from rgbd_face.recognition.convolutional_mapping import ConvolutionalMapping
from rgbd_face.recognition.mapping import (
    CrossModalMapping,
    LiteralMapping,
    as_goal,
    reconstruction_error,
)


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


def test_the_literal_mapping_takes_pixels_as_they_are(faces):
    ours, literal = (
        kind(hidden=8, features="hidden") for kind in (CrossModalMapping, LiteralMapping)
    )
    even = replace(faces, rgb=faces.rgb // 2 * 2)
    dim = replace(even, rgb=even.rgb // 2)
    torch.testing.assert_close(ours(dim), ours(even), atol=1e-3, rtol=0)
    torch.testing.assert_close(literal.pixels(dim), literal.pixels(even) / 2)
    assert literal(even).min() > 0 > ours(even).min()


@pytest.mark.parametrize(("weight", "shuffled"), [(100, False), (100, True), (0, False)])
def test_the_convolutional_mapping_learns_each_faces_own_depth_unless_it_is_a_control(
    faces, weight, shuffled
):
    torch.manual_seed(0)
    mapping = ConvolutionalMapping(width=4, depth_weight=weight, shuffle_targets=shuffled)
    mapping.fit(faces[:2])
    task, people = mapping.train().task("finetune"), torch.arange(len(faces)) % 6
    task.prepare(6, lambda _: iter([(faces, people)]))
    assert task.needs(faces.modalities) == ("rgb", "depth")[: 1 + bool(weight)]
    learning = [p for group, _ in task.parameter_groups() for p in group if p.requires_grad]
    optimizer = torch.optim.Adam(learning, 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        task.loss(faces, people)["loss"].backward()
        optimizer.step()
    goal = as_goal(resize_depth(faces.depth, 32), "depth")
    decoded = mapping.decode(mapping.outputs(replace(faces, depth=None)))
    mean_face = reconstruction_error(goal.nanmean(0).nan_to_num(), goal, False)
    is_learnt = reconstruction_error(decoded, goal, False) < 0.9 * mean_face
    assert is_learnt == (weight and not shuffled)
