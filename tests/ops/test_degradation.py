import pytest
import torch

from rgbd_face import Cropper, Manifest
from rgbd_face.ops.degradation import Draws, degrade_colour, degrade_depth
from rgbd_face.ops.exposure import darkness_and_blur, expose
from rgbd_face.ops.relief import resize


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


def test_darkness_and_blur_are_told_apart_on_real_faces(shared, device):
    table = Manifest(shared / "data/lfw/manifest.csv")
    rgb = table.open(Cropper(112, scale=1.2), device, table.table()[:40])[:].rgb.to(device).float()
    noise = 3 * torch.randn(rgb.shape, generator=torch.Generator().manual_seed(0)).to(device)
    kinds = {
        (0, 0): rgb,
        (0, 1): resize(resize(rgb, 18), 112),
        (1, 0): (rgb * 0.08 + noise).clamp(min=0),
    }
    kinds[1, 0] = torch.cat([kinds[1, 0], 12 * kinds[1, 0]])  # A camera's gain does not help.
    for expected, pictures in kinds.items():
        found = [value.mean().item() for value in darkness_and_blur(pictures)]
        assert found == pytest.approx(expected, abs=0.15)
