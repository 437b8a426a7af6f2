from dataclasses import replace

import torch

from rgbd_face.ops.cropping import Cropper, usual_landmarks
from rgbd_face.structures import Detections, Frames

TEMPLATE = [(23, 25), (40, 25), (31.5, 36), (24, 43), (39, 43)]
BOX = torch.tensor([[40.5, 30.2, 80.5, 85.0]])


def noise(seed):
    values = torch.rand(1, 5, 120, 120, generator=torch.Generator().manual_seed(seed))
    return Frames((values[:, :3] * 255).byte(), 1 + values[:, 3:4] / 20, 100 + values[:, 4:])


def test_nothing_beyond_the_reach_is_read(device):
    original, changed = noise(0), noise(1)
    within = (..., slice(22, 93), slice(35, 86))  # The pixels wholly in 1.3 times the box.
    for name, images in changed.tensors().items():
        images[within] = getattr(original, name)[within]
    tilted = usual_landmarks(BOX) + torch.tensor([[8.0, -3], [6, 3], [9, 0], [2, -2], [1, 3]])
    found = Detections(torch.tensor([0]), BOX, tilted).to(device)
    for reach, is_same in ((1.3, True), (1.4, False), (None, False)):
        cropper = Cropper(template=TEMPLATE, reach=reach)
        first, second = (cropper(f.to(device), found).tensors() for f in (original, changed))
        assert [first[name].equal(second[name]) for name in first] == [is_same] * 3


def test_a_face_without_landmarks_is_placed_by_its_box():
    cropper, bare = Cropper(template=TEMPLATE), Detections(torch.tensor([0]), BOX)
    expected = cropper(noise(0), replace(bare, landmarks=usual_landmarks(BOX))).rgb
    unknown = replace(bare, landmarks=torch.full((1, 5, 2), torch.nan))
    assert cropper(noise(0), bare).rgb.equal(expected)
    assert cropper(noise(0), unknown).rgb.equal(expected)
