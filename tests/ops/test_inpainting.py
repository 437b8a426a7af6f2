import torch

from rgbd_face.ops.inpainting import inpaint


def test_holes_follow_their_surroundings_whatever_they_held(device):
    ramp = torch.linspace(1, 2, 45, device=device).expand(1, 1, 37, 45)
    valid = torch.ones_like(ramp, dtype=torch.bool)
    valid[..., 10:19, 20:27] = valid[..., ::5, ::7] = False
    filled = inpaint(ramp.where(valid, torch.nan), valid)
    assert torch.equal(filled[valid], ramp[valid])
    assert (filled - ramp).abs().max() < 3 / 44  # What the ramp climbs in three pixels.


def test_one_pixel_fills_its_own_picture_only(device):
    images = torch.zeros(2, 1, 9, 13, device=device)
    images[0, 0, -1, -1] = 5
    filled = inpaint(images, images > 0)
    torch.testing.assert_close(filled[0], torch.full_like(filled[0], 5))
    assert not filled[1].any()
