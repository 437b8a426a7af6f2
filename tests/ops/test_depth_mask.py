import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate
from torch.profiler import ProfilerActivity, profile

from rgbd_face.ops.binary import dilate, erode, majority, median_bytes
from rgbd_face.ops.depth_mask import nearer_than, outlined_depth
from rgbd_face.ops.edges import canny
from rgbd_face.sources import find_recordings

cv2 = pytest.importorskip("cv2")
from tests.detection.opencv_chain import depth_mask, disk  # noqa: E402


@pytest.fixture(scope="module")
def clouds():
    torch.manual_seed(0)
    smooth = interpolate(torch.rand(2, 1, 9, 12), (67, 90), mode="bicubic")[:, 0]
    return (smooth * 255 + torch.randn(2, 67, 90) * 6).clamp(0, 255).byte()


@pytest.fixture(scope="module")
def real_1080p(shared):
    """Real depth with its holes, stretched to 1080p."""
    scenes = (shared / "data/people-frames" / name for name in ("five-backs", "robot"))
    depths = [next(find_recordings(scene)[0].open().batches(1)).depth for scene in scenes]
    return interpolate(torch.cat(depths), (1080, 1920), mode="nearest-exact")


def test_grey_filters_equal_opencv(clouds, device):
    edges, medians = canny(clouds.to(device), 50, 150), median_bytes(clouds.to(device), 5)
    for picture, edge, median in zip(clouds.numpy(), edges.cpu(), medians.cpu(), strict=True):
        assert np.array_equal(edge, cv2.Canny(picture, 50, 150) > 0)
        assert np.array_equal(median, cv2.medianBlur(picture, 5))
    assert canny(clouds, 150, 150).sum() < edges.sum() < canny(clouds, 50, 50).sum()


@pytest.mark.parametrize("radius", [1, 4, 7])
def test_mask_filters_equal_opencv(clouds, radius, device):
    mask = (clouds > 128).to(device)
    picture, size = mask[1].cpu().byte().numpy(), 2 * radius + 1
    assert np.array_equal(dilate(mask, radius)[1].cpu(), cv2.dilate(picture, disk(radius)))
    assert np.array_equal(erode(mask, radius)[1].cpu(), cv2.erode(picture, disk(radius)))
    assert np.array_equal(majority(mask, size)[1].cpu(), cv2.medianBlur(picture, size))


@pytest.mark.parametrize("pitch", [1, 3])
def test_the_chain_equals_opencv_line_by_line(real_1080p, pitch, device):
    cuts = torch.tensor([2.6, 3.1])
    masks = nearer_than(outlined_depth(real_1080p.to(device), pitch), cuts.to(device)).cpu()
    for mask, depth, cut in zip(masks, real_1080p, cuts.tolist(), strict=True):
        assert 0.1 < mask.float().mean() < 0.9
        assert np.array_equal(mask, depth_mask(depth[0].numpy(), cut, pitch))


def test_the_chain_needs_under_300_mb_for_a_1080p_frame(real_1080p):
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as run:
        nearer_than(outlined_depth(real_1080p[:1], 3), torch.tensor([2.6]))
    events = sorted(run.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    peak = np.cumsum([event.nbytes() for event in events if event.name() == "[memory]"]).max()
    print(f"peak {peak / 1e6:.0f} MB")
    assert 1080 * 1920 < peak < 300e6
