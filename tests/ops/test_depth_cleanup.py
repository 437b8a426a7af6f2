"""The median and morphology, and what every option of the `depth` group promises."""

import pytest
import torch
from hydra.utils import instantiate
from kornia.filters import median_blur
from omegaconf import OmegaConf
from pydantic import ValidationError

from rgbd_face.cli.main import config_folder
from rgbd_face.ops.depth_cleanup import MedianCleanup, fill_holes, median, remove_specks
from rgbd_face.parts import describe, rebuild

OPTIONS = sorted((config_folder() / "depth").glob("*.yaml"))


@pytest.fixture(params=OPTIONS, ids=lambda path: path.stem)
def cleanup(request):
    return instantiate(OmegaConf.load(request.param))


def noisy(*shape):
    torch.manual_seed(0)
    count, height, width = shape
    depth = 2 + 0.005 * torch.randn(count, 1, height, width)
    guide = torch.randint(100, 140, (count, 3, height, width), dtype=torch.uint8)
    return depth * (torch.rand_like(depth) > 0.2), guide


def test_config_and_constructor_agree_and_survive_a_bundle(cleanup):
    assert describe(rebuild(describe(cleanup))) == describe(type(cleanup)())


@pytest.mark.parametrize("guided", [True, False])
def test_a_hole_is_never_averaged_in(cleanup, guided, device):
    depth, guide = noisy(2, 40, 40)
    depth = depth.sign() * 2
    depth[0, :, 10:30, 10:30] = 0
    depth[1] = 0
    result = cleanup(depth.to(device), guide.to(device) if guided else None).cpu()
    assert (result[depth > 0] > 0).all()
    assert (result[result != 0] - 2).abs().max() < 1e-4
    assert not result[0, :, 10:30, 10:30].any()
    assert not result[1].any()


def test_an_image_does_not_depend_on_its_batch(cleanup, device):
    depth, guide = (images.to(device) for images in noisy(20, 64, 64))
    torch.testing.assert_close(cleanup(depth, guide)[17:18], cleanup(depth[17:18], guide[17:18]))
    assert cleanup(depth[:0], guide[:0]).shape == (0, 1, 64, 64)


def test_strips_leave_no_seam(cleanup):
    depth, guide = noisy(1, 300, 512)
    narrow = cleanup(depth[..., :100], guide[..., :100])  # Small enough to be done in one piece.
    torch.testing.assert_close(cleanup(depth, guide)[..., :60], narrow[..., :60])


def test_every_tensor_is_made_on_the_input_device(cleanup):
    depth, guide = (images.to("meta") for images in noisy(2, 16, 16))
    assert cleanup(depth, guide).device.type == "meta"


def test_median_is_kornias_away_from_holes():
    depth = 1 + torch.rand(1, 1, 20, 20)
    assert torch.equal(median(depth, 5)[..., 2:-2, 2:-2], median_blur(depth, 5)[..., 2:-2, 2:-2])


def test_filling_closes_narrow_holes_and_changes_nothing_else():
    depth = 1 + torch.rand(1, 1, 30, 30)
    depth[..., 3:7, 3:7] = depth[..., 15:20, 15:20] = depth[..., -1] = 0
    changed = fill_holes(depth, 4) != depth
    assert changed[..., 3:7, 3:7].all()
    assert changed.sum() == 16


def test_specks_go_and_surfaces_stay():
    surface = torch.zeros(1, 1, 12, 12)
    surface[..., 5:, 5:] = 2
    speckled = surface.clone()
    speckled[..., 1, 1:3] = 3
    assert torch.equal(remove_specks(speckled, 3), surface)
    assert torch.equal(MedianCleanup(speck=3)(speckled), surface)


def test_an_even_window_is_refused():
    with pytest.raises(ValidationError, match="odd"):
        MedianCleanup(size=4)
