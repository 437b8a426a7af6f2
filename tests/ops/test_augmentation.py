import torch

from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.structures.faces import FACE_DISTANCE


def test_no_change_asked_for_leaves_the_middle_of_the_face_alone(faces):
    still = Augmenter(yaw=0, pitch=0, roll=0, shift=0, zoom=0, light=0, mirror=False)
    copies = still(faces, torch.Generator())
    middle = (..., slice(16, 48), slice(16, 48))
    for name, crops in faces.tensors().items():
        torch.testing.assert_close(copies.tensors()[name][middle], crops[middle], atol=1e-3, rtol=0)


def test_copies_follow_the_seed_and_keep_holes_apart(faces, device):
    first, again, other = (
        Augmenter()(faces.to(device), torch.Generator().manual_seed(seed)) for seed in (0, 0, 1)
    )
    assert torch.equal(first.rgb, again.rgb)
    assert not torch.equal(first.rgb, other.rgb)
    assert (first.depth[first.depth > 0] - FACE_DISTANCE).abs().max() < 0.25
