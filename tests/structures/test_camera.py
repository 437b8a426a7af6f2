import cv2
import numpy as np
import pytest
import torch

from rgbd_face.structures import Intrinsics

RATIONAL = (0.55, -0.02, 2e-3, -1e-3, -0.003, 0.89, 0.086, -0.014)
LENS = Intrinsics(126, 127, 128.3, 130.1, 256, 256, RATIONAL, max_radius=1.74)


@pytest.mark.parametrize("distortion", [(), RATIONAL[:5], RATIONAL])
def test_projection_equals_opencv(distortion, device):
    lens = Intrinsics(500, 510, 320, 240, 640, 480, distortion)
    points = np.random.default_rng(0).uniform((-1, -1, 2), (1, 1, 4), (100, 3))
    matrix = np.array([[500, 0, 320], [0, 510, 240], [0, 0, 1.0]])
    expected, _ = cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix, np.array(distortion))
    pixels = lens.project(torch.tensor(points, device=device))
    np.testing.assert_allclose(pixels.cpu(), expected[:, 0], atol=1e-8)


def test_rays_project_back_onto_their_pixels(device):
    pixels = LENS.project(LENS.rays(device) * 2.5).cpu()
    grid = torch.stack(torch.meshgrid(*[torch.arange(256.0)] * 2, indexing="xy"), dim=-1)
    # max_radius falls about 128 pixels from the centre, so the corners have no rays.
    radius = (grid - torch.tensor([LENS.cx, LENS.cy])).norm(dim=-1)
    assert pixels[radius < 125].isfinite().all()
    assert pixels[radius > 132].isnan().all()
    assert (pixels - grid).nan_to_num().abs().max() < 1e-3


def test_points_behind_the_lens_or_past_the_fold_have_no_pixel():
    folding = Intrinsics(500, 500, 320, 240, 640, 480, (-0.3, 0, 0, 0))
    pixels = folding.project(torch.tensor([[0, 0, -1], [1.8, 0, 1], [0.5, 0, 1]]))
    assert pixels.isnan().all(1).tolist() == [True, True, False]


def test_a_resized_lens_keeps_the_picture_edges():
    lens = Intrinsics(100, 100, 49.5, 24.5, 100, 50).resized(50, 25)
    assert lens.project(torch.tensor([0.5, -0.25, 1])).tolist() == [49.5, -0.5]
