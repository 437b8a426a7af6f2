import numpy as np
import pytest
import torch
from skimage.filters.rank import entropy

from rgbd_face.ops.entropy import local_entropy


def noise(*shape, levels=256):
    return torch.randint(levels, shape, generator=torch.Generator().manual_seed(0)).byte()


@pytest.mark.parametrize(
    ("window", "size"), [(9, (48, 48)), (3, (5, 17)), (11, (4, 3)), (1, (4, 4))]
)
@pytest.mark.parametrize("levels", [3, 256])
@pytest.mark.parametrize("holes", [False, True])
def test_equals_scikit_image(window, size, levels, holes, device):
    images = noise(20, 1, *size, levels=levels)  # At 48x48, more than one pass.
    valid = noise(20, 1, *size).flip(0) > (80 if holes else -0.5)
    ours = local_entropy(images.to(device), window, valid.to(device) if holes else None).cpu()
    for image, mask, result in zip(images.numpy(), valid.numpy(), ours.numpy(), strict=True):
        expected = entropy(image[0], np.ones((window, window), bool), mask=mask[0])
        np.testing.assert_allclose(result[0], expected, atol=1e-5)


def test_a_flat_region_is_exactly_zero():
    images = noise(2, 1, 32, 32)
    images[..., 16:, :] = 7
    assert local_entropy(images)[..., 20:, :].count_nonzero() == 0


def test_empty_batch():
    assert local_entropy(noise(0, 1, 8, 8)).shape == (0, 1, 8, 8)
