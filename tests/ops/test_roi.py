import pytest
import torch

from rgbd_face.ops.nms import batched_nms, rank_in_frame
from rgbd_face.ops.roi import box_distances, pick_grid, roi_align


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_picks_are_the_pixels_themselves_and_zero_outside(layout, device):
    images = torch.randint(1, 255, (4, 3, 12, 16), dtype=torch.uint8, device=device)
    images = images.contiguous(memory_format=layout)[1:, :, 2:]
    boxes = torch.tensor([[3.0, 2, 8, 6], [13, 8, 18, 12]], device=device)
    patches = pick_grid(images, torch.tensor([2, 0], device=device), boxes, 5, 4)
    assert patches[0].equal(images[2, :, 2:6, 3:8])
    assert patches[1, :, :2, :3].equal(images[0, :, 8:, 13:])
    assert patches[1].count_nonzero() == 3 * 2 * 3


@pytest.mark.parametrize(("side", "tolerance"), [(5.0, 1e-3), (16.0, 0.51), (50.0, 0.51)])
def test_smooth_patches_of_a_ramp_read_their_own_positions(side, tolerance, device):
    x = torch.arange(80.0, device=device) + 0.5
    images = torch.stack(torch.meshgrid(x, x, indexing="xy"))[None]
    box = torch.tensor([[10.3, 20.8, 10.3 + side, 20.8 + side]], device=device)
    patch = roi_align(images, torch.tensor([0], device=device), box, 16, antialias=False)[0]
    steps = (torch.arange(16, device=device) + 0.5) * side / 16
    torch.testing.assert_close(patch[0, 3], 10.3 + steps, atol=tolerance, rtol=0)
    torch.testing.assert_close(patch[1, :, 3], 20.8 + steps, atol=tolerance, rtol=0)


def test_distance_skips_holes_and_is_unknown_among_them(device):
    depth = torch.zeros(2, 1, 20, 20, device=device)
    depth[0, :, :, 11:], depth[1, :, 10, 10] = 2.5, 6.0
    boxes = torch.tensor([[0.0, 0, 20, 20]] * 2, device=device)
    assert box_distances(depth, torch.arange(2, device=device), boxes).tolist() == [2.5, 0]


def test_boxes_are_suppressed_within_a_frame_only(device):
    frame = torch.tensor([1, 0, 0, 0], device=device)
    boxes = torch.tensor([[0.0, 0, 9, 9], [0, 0, 9, 9], [1, 1, 10, 10], [20, 0, 29, 9]])
    rows = batched_nms(frame, boxes.to(device), torch.tensor([1, 0.5, 0.6, 0.7]).to(device), 0.3)
    assert rows.tolist() == [3, 2, 0]
    assert rank_in_frame(frame[rows]).tolist() == [0, 1, 0]
