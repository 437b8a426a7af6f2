from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from rgbd_face.ops.outlines import outlines
from rgbd_face.ops.registration import enlarge, enlarge_depth, register
from rgbd_face.structures import Camera, Intrinsics
from tests.sources.writers import board_scene

DEPTH = Intrinsics(183, 182, 121, 104, 256, 212, (0.09, -0.27, 2e-3, -3e-3, 0.1))
ROTATION = tuple(map(tuple, cv2.Rodrigues(np.array([0.05, -0.02, 0.02]))[0].tolist()))


def rig(width=960):
    color = Intrinsics(530, 527, 477, 262, 960, 540, (0.05, -0.07, 1e-3, -2e-3, 0.02))
    return Camera(color.resized(width, width * 9 // 16), DEPTH, ROTATION, (-0.052, 0.003, 0.02))


def seen(camera):
    return torch.from_numpy(board_scene(camera.depth, camera.rotation, camera.translation))[
        None, None
    ]


@pytest.mark.parametrize("width", [160, 480, 960, 1920])
def test_depth_lands_where_the_colour_camera_sees_it(width, device):
    camera = rig(width)
    result = register(seen(camera).to(device), camera)[0][0, 0].cpu().numpy()
    truth = board_scene(camera.color)
    rim = np.ones((2 * max(1, round(width / 300)) + 1,) * 2)  # About one depth pixel each way.
    board = (truth == 1).astype(np.uint8)
    inside, outside = cv2.erode(board, rim) > 0, cv2.dilate(board, rim) == 0
    np.testing.assert_allclose(result[inside], 1, atol=1e-3)  # No gaps, and no wall shows through.
    np.testing.assert_allclose(result[outside & (result != 0)], 3, atol=1e-3)
    assert (result[width // 20 : width // 10, width // 4 : -width // 4] > 0).all()


def test_what_the_depth_camera_cannot_see_stays_missing():
    camera = rig()
    row = register(seen(camera), camera)[0][0, 0, 270]
    board_ends = int((row - 1).abs().lt(0.01).nonzero().max())
    # Across the ray to the board's edge, the lenses are 0.052 + 0.3 x 0.02 m apart.
    shadow = 530 * 0.058 * (1 / 1 - 1 / 3)
    assert int((row[board_ends : board_ends + 40] == 0).sum()) == pytest.approx(shadow, abs=2)


def test_infrared_follows_the_nearest_surface(device):
    camera = rig()
    depth = seen(camera).to(device)
    registered, ir = register(depth, camera, torch.where(depth < 2, 9000.0, 50.0))
    assert torch.equal(registered, register(depth, camera)[0])
    assert torch.equal(ir, torch.where(registered < 2, 9000.0, 50.0) * (registered > 0))


def test_a_batch_equals_its_frames(device):
    camera = rig(480)
    depth = torch.cat([seen(camera) * scale for scale in (1, 0, 2)]).to(device)
    together = register(depth, camera, depth)
    for n in range(3):
        for joint, alone in zip(together, register(depth[[n]], camera, depth[[n]]), strict=True):
            assert torch.equal(joint[[n]], alone)
    assert not together[0][1].any()
    assert register(depth[:0], camera)[0].shape == (0, 1, 270, 480)


@pytest.mark.parametrize(("width", "step"), [(480, 1), (960, 2), (1920, 5), (1000, 1)])
def test_coarse_maps_enlarge_to_the_full_ones(width, step):
    camera = rig(width)
    camera = replace(camera, color=camera.color.resized(width, width * 9 // 16 + (width == 1000)))
    depth = seen(camera) + torch.linspace(0, 0.5, 256)
    full, coarse = (register(depth, camera, depth * 7, coarse) for coarse in (False, True))
    size = full[0].shape[2:]
    assert [side * step for side in coarse[0].shape[2:]] == list(size)
    assert torch.equal(enlarge_depth(coarse[0], size), full[0])
    assert torch.equal(enlarge(coarse[1], size), full[1])


def test_a_mirrored_camera_registers_mirrored_pictures():
    camera = rig()
    plain = register(seen(camera), camera)[0]
    mirrored = register(seen(camera).flip(-1), camera.mirrored())[0].flip(-1)
    assert ((plain - mirrored).abs() > 1e-3).float().mean() < 1e-4


def test_outlines_are_the_near_side_of_a_step_even_across_a_shadow():
    depth = torch.full((1, 1, 8, 256), 3.0)
    depth[..., 100:120], depth[..., 120:123], depth[..., 200:202] = 1, 0, 0
    assert outlines(depth)[0, 0, 4].nonzero().flatten().tolist() == [100, 119]
    assert outlines(depth * (depth < 2))[0, 0, 4].nonzero().flatten().tolist() == [100, 119]
