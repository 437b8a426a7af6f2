import math

import pytest
import torch

from rgbd_face.ops.cropping import TEMPLATE, Cropper
from rgbd_face.ops.regions import box_regions, landmark_regions
from rgbd_face.ops.roi import roi_align
from rgbd_face.structures import Detections, Frames
from rgbd_face.structures.faces import FACE_DISTANCE


def scene(x, y, distance):
    """One textured dome, 40 pixels square, before a wall."""
    across = torch.linspace(-1, 1, 40)
    dome = across[:, None] ** 2 + across**2
    texture = torch.rand(40, 40, generator=torch.Generator().manual_seed(0)) + 0.5
    rgb, depth = torch.zeros(1, 3, 120, 160).byte(), torch.full((1, 1, 120, 160), distance + 1.5)
    ir = torch.full_like(depth, 100 / distance**2)
    face = (..., slice(y, y + 40), slice(x, x + 40))
    rgb[face] = (texture * 150).byte()
    depth[face] = torch.where(dome < 1, distance + 0.04 * dome, distance + 1.5)
    ir[face] = texture * 5000 / distance**2
    found = Detections(torch.tensor([0]), torch.tensor([[x, y, x + 40.0, y + 40]]))
    return Frames(rgb, depth, ir), found


def test_crops_carry_no_trace_of_position_or_distance(device):
    near, far = (
        Cropper()(*(part.to(device) for part in scene(*place)))
        for place in [(10, 20, 1.0), (100, 70, 4.0)]
    )
    for name, crop in near.tensors().items():
        torch.testing.assert_close(crop, far.tensors()[name], atol=1e-4, rtol=0)
    assert float(near.depth[0, 0, 32, 32]) == pytest.approx(FACE_DISTANCE, abs=0.02)


def test_the_room_and_holes_are_never_blended_into_the_face():
    frames, found = scene(10, 20, 2.0)
    frames.depth[..., 36:42, 26:32] = 0
    depth = Cropper()(frames, found).depth[0, 0]
    assert depth[0, 0] == depth[30, 30] == 0
    assert (depth[depth > 0] - FACE_DISTANCE).abs().max() < 0.04


def test_a_face_with_no_depth_at_all_is_all_holes():
    frames, found = scene(10, 20, 2.0)
    frames.depth.zero_(), frames.ir.zero_()
    faces = Cropper()(frames, found)
    assert faces.depth.count_nonzero() == faces.ir.count_nonzero() == 0


def test_a_depth_picture_is_relative_and_near_is_bright():
    frames, found = scene(10, 20, 2.0)
    nearness = (2.04 - frames.depth).clamp(min=0) / 0.04
    weak, strong = (
        Cropper()(Frames(depth=((nearness > 0) * (low + span * nearness)).byte()), found).depth
        for low, span in [(20, 100), (40, 200)]
    )
    torch.testing.assert_close(weak, strong, atol=0.003, rtol=0)
    assert weak[0, 0, 32, 32] < FACE_DISTANCE < weak[0, 0, 32, 6]


def test_no_faces_give_no_crops():
    frames, found = scene(10, 20, 2.0)
    assert Cropper()(frames, found[:0]).depth.shape == (0, 1, 64, 64)


def test_a_whole_pixel_box_is_copied_and_a_large_one_is_averaged():
    image = torch.rand(1, 2, 80, 80)
    boxes = torch.tensor([[8.0, 4, 24, 20], [0, 0, 64, 64]])
    crops = roi_align(image, torch.tensor([0, 0]), box_regions(boxes), 16)
    torch.testing.assert_close(crops[0], image[0, :, 4:20, 8:24])
    torch.testing.assert_close(crops[1], torch.nn.functional.avg_pool2d(image[0, :, :64, :64], 4))


def test_landmarks_give_back_the_turn_scale_and_shift():
    cos, sin = 20 * math.cos(0.3), 20 * math.sin(0.3)
    region, template = torch.tensor([[cos, -sin, 50], [sin, cos, 60]]), torch.tensor(TEMPLATE)
    landmarks = template @ region[:, :2].T + region[:, 2]
    torch.testing.assert_close(landmark_regions(landmarks[None], template)[0], region)
