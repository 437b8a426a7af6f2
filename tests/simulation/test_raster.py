import numpy as np
import torch
from matplotlib.path import Path as Polygon

from rgbd_face.simulation.raster import rasterise


def square(x1, y1, x2, y2, nearness, tag):
    corners = [(x1, y1), (x1, y2), (x2, y2), (x2, y1)]
    return [(x, y, nearness, tag) for x, y in corners]


SQUARE = torch.tensor([[0, 1, 2], [0, 2, 3]])


def test_triangles_cover_the_pixels_inside_them_and_interpolate(device):
    corners = np.random.default_rng(0).uniform(-8, 40, (60, 3, 2)).astype(np.float32)
    (ax, ay), (bx, by) = (corners[:, 1] - corners[:, 0]).T, (corners[:, 2] - corners[:, 0]).T
    front = ax * by < ay * bx
    xy = torch.from_numpy(corners).to(device)
    vertices = torch.cat([xy, torch.ones_like(xy[..., :1]), xy], dim=-1)
    nearness = torch.zeros(60, 24, 32, device=device)

    pixel, values = rasterise(vertices, torch.tensor([[0, 1, 2]], device=device), nearness)

    centres = np.stack(np.meshgrid(np.arange(32), np.arange(24)), axis=-1).reshape(-1, 2)
    inside = np.array([Polygon(triangle).contains_points(centres) for triangle in corners])
    assert 20 < front.sum() < 40
    assert np.array_equal(nearness.flatten(1).cpu().numpy() > 0, inside & front[:, None])
    assert np.allclose(values.cpu(), centres[pixel.cpu() % (24 * 32)], atol=1e-3)


def test_a_shared_edge_through_pixel_centres_is_drawn_exactly_once(device):
    vertices = torch.tensor([square(1.0, 1, 7, 7, 1, 0)], device=device)
    pixel, _ = rasterise(vertices, SQUARE.to(device), torch.zeros(1, 8, 8, device=device))
    assert sorted(pixel.tolist()) == [8 * y + x for y in range(1, 7) for x in range(1, 7)]


def test_the_nearest_wins_within_a_call_and_across_calls(device):
    nearness = torch.zeros(1, 1, 8, device=device)
    nearness[..., 0] = 5
    vertices = torch.tensor([square(-1.0, -1, 4, 2, 2, 7) + square(-1, -1, 6, 2, 1, 9)])
    triangles = torch.cat([SQUARE, SQUARE + 4])
    pixel, tags = rasterise(vertices.to(device), triangles.to(device), nearness)
    assert dict(zip(pixel.tolist(), tags[:, 0].tolist(), strict=True)) == (
        dict.fromkeys((1, 2, 3), 7) | dict.fromkeys((4, 5), 9)
    )


def test_a_triangle_with_a_nan_corner_is_dropped(device):
    vertices = torch.tensor([square(1.0, 1, 7, 7, 1, 0)], device=device)
    vertices[0, 0, :2] = torch.nan
    pixel, _ = rasterise(vertices, SQUARE.to(device), torch.zeros(1, 8, 8, device=device))
    assert len(pixel) == 0
