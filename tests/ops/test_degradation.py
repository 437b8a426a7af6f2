import torch

from rgbd_face.ops.degradation import Draws, degrade_colour, degrade_depth
from rgbd_face.ops.head_crops import expose
from rgbd_face.ops.regions import crop_grid
from rgbd_face.ops.turning import imagine_views, turn_heads
from rgbd_face.structures import Faces


def draws(count, device):
    return Draws(count, torch.Generator(device).manual_seed(0))


def test_colour_comes_dark_or_blurred_or_fair(device):
    stripes = (100 + 60 * (torch.arange(64, device=device) // 2 % 2)).float().expand(200, 3, 64, 64)
    degraded = degrade_colour(stripes, draws(200, device))
    level = degraded.mean((1, 2, 3))
    contrast = degraded.mean((1, 2)).std(1) / level
    dark, blurred = level < 20, contrast < 0.05
    for kind in (dark, blurred, ~dark & ~blurred):
        assert 20 < kind.sum() < 150
    assert degraded.equal(degrade_colour(stripes, draws(200, device)))


def test_holes_are_not_blended_into_depth(device):
    depth = torch.full((50, 1, 64, 64), 1.05, device=device)
    depth[..., 32:] = 0
    degraded = degrade_depth(depth, draws(50, device))
    assert (degraded[degraded > 0] - 1.05).abs().max() < 0.02
    assert (degraded[..., :24] > 0).float().mean() > 0.99
    assert (degraded[..., 40:] > 0).float().mean() < 0.01


def test_exposure_undoes_a_gain(device):
    rgb = torch.rand(2, 3, 32, 32, device=device) * 200
    torch.testing.assert_close(expose(rgb * 0.05), expose(rgb))
    assert not expose(rgb * 0).any()


def test_a_turn_moves_what_is_near_against_what_is_far(device):
    radius = crop_grid(128, device).norm(dim=2)[None, None]
    nose, ring = radius < 0.1, (radius > 0.3) & (radius < 0.4)
    marks, depth = torch.cat([nose, ring], dim=1).float(), 1 - 0.03 * nose.float()

    def parallax(depth, yaw):
        turned, _ = turn_heads(marks, depth, torch.tensor([[0, yaw, 0.0]], device=device))
        places = (turned * crop_grid(64, device)[..., 0]).sum((0, 2, 3)) / turned.sum((0, 2, 3))
        return float(places[0] - places[1])

    assert parallax(depth, 0.5) < -0.1 < 0.1 < parallax(depth, -0.5)
    assert abs(parallax(depth, 0.0)) < 0.01
    assert abs(parallax(depth * 0, 0.5)) < 0.02


def test_views_invent_no_modality(faces, device):
    some = faces[:2].to(device)
    lacking = Faces(
        some.rgb * torch.tensor([0, 1], device=device).byte().view(2, 1, 1, 1), some.depth
    )
    views = imagine_views(lacking, torch.Generator(), draws(2, device))
    assert views.modalities == ("rgb", "depth")
    assert views.rgb.flatten(1).any(1).tolist() == [False, True]
