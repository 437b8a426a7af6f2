import numpy as np
import pytest
import torch
from skimage.feature import hog as skimage_hog

from rgbd_face.ops.hog import hog


@pytest.mark.parametrize(
    ("size", "cell", "block"), [((48, 48), 16, 3), ((32, 32), 10, 3), ((40, 64), 8, 2)]
)
@pytest.mark.parametrize("levels", [4, 256])  # Few levels give many level and upright gradients.
def test_equals_scikit_image(size, cell, block, levels, device):
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(levels, (3, 1, *size), generator=generator).float()
    expected = [skimage_hog(i[0], 9, (cell, cell), (block, block)) for i in images.double().numpy()]
    np.testing.assert_allclose(hog(images.to(device), cell, block).cpu(), expected, atol=1e-5)


def test_a_flat_image_gives_zeros():
    assert hog(torch.ones(1, 1, 30, 30), 10, 3).tolist() == [[0] * 81]
