import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate
from torch.profiler import ProfilerActivity, profile

from rgbd_face.ops import rank_filters
from rgbd_face.ops.binary import PackedMasks
from rgbd_face.ops.depth_mask import nearer_than, outlined_depth
from rgbd_face.ops.edges import canny
from rgbd_face.ops.rank_filters import median
from rgbd_face.sources import find_recordings

cv2 = pytest.importorskip("cv2")
from tests.detection.opencv_chain import depth_mask, disk  # noqa: E402


# These heights pack into 1, 2, 4 and 8 strips, the last as low as a strip may be.
@pytest.fixture(scope="module", params=[67, 58, 60, 56])
def clouds(request):
    torch.manual_seed(0)
    smooth = interpolate(torch.rand(2, 1, 9, 12), (request.param, 90), mode="bicubic")[:, 0]
    return (smooth * 255 + torch.randn_like(smooth) * 6).clamp(0, 255).byte()


@pytest.fixture(scope="module")
def real_1080p(shared):
    """Real depth with its holes, stretched to 1080p."""
    scenes = (shared / "data/people-frames" / name for name in ("five-backs", "robot"))
    depths = [next(find_recordings(scene)[0].open().batches(1)).depth for scene in scenes]
    return interpolate(torch.cat(depths), (1080, 1920), mode="nearest-exact")


def test_edges_equal_opencv(clouds, device):
    edges = canny(clouds.to(device), 50, 150).cpu()
    for picture, edge in zip(clouds.numpy(), edges, strict=True):
        assert np.array_equal(edge, cv2.Canny(picture, 50, 150) > 0)
    assert canny(clouds, 150, 150).sum() < edges.sum() < canny(clouds, 50, 50).sum()


@pytest.mark.parametrize("size", [3, 5, 7])
def test_medians_equal_opencv_across_bands(clouds, size, device, monkeypatch):
    monkeypatch.setattr(rank_filters, "_CPU_BAND", 4000)
    pictures = torch.cat([clouds, torch.randint_like(clouds, 256)])
    for picture, ours in zip(pictures, median(pictures.to(device), size).cpu(), strict=True):
        assert np.array_equal(ours, cv2.medianBlur(picture.numpy(), size))


@pytest.mark.parametrize("rows", [None, 3])
@pytest.mark.parametrize("radius", [1, 4, 7])
def test_mask_filters_equal_opencv(clouds, radius, rows, device):
    mask = clouds[:, :rows] > 128
    picture, size = mask[1].byte().numpy(), 2 * radius + 1
    packed = PackedMasks.of(mask.to(device))
    for ours, expected in [
        (packed, picture),
        (packed.dilate(radius), cv2.dilate(picture, disk(radius))),
        (packed.erode(radius), cv2.erode(picture, disk(radius))),
        (packed.closing(radius), cv2.morphologyEx(picture, cv2.MORPH_CLOSE, disk(radius))),
        (packed.opening(radius), cv2.morphologyEx(picture, cv2.MORPH_OPEN, disk(radius))),
        (packed.majority(size), cv2.medianBlur(picture, size)),
    ]:
        assert np.array_equal(ours.unpack()[1].cpu(), expected)


def test_a_filter_wider_than_a_strip_is_refused(clouds):
    with pytest.raises(ValueError, match="at most 7 pixels"):
        PackedMasks.of(clouds > 128).dilate(8)


@pytest.mark.parametrize("pitch", [1, 3])
def test_the_chain_equals_opencv_on_blobs_with_holes(clouds, pitch, device):
    depth = interpolate((clouds[:, None] / 40).where(clouds[:, None] > 60, 0), scale_factor=4)
    cuts = torch.tensor([2.4, 3.0], device=device)
    masks = nearer_than(outlined_depth(depth.to(device), pitch), cuts).cpu()
    for mask, frame, cut in zip(masks, depth, cuts.tolist(), strict=True):
        assert 0.1 < mask.float().mean() < 0.9
        assert np.array_equal(mask, depth_mask(frame[0].numpy(), cut, pitch))
    assert nearer_than(outlined_depth(depth[:0], pitch), torch.empty(0)).shape == masks[:0].shape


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
