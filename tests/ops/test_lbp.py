import numpy as np
import pytest
import torch
from skimage.feature import local_binary_pattern

from rgbd_face.ops.lbp import four_patch_lbp, lbp, three_patch_lbp, uniform_labels

pytestmark = pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
IMAGES = torch.rand(2, 1, 23, 30, generator=torch.Generator().manual_seed(0))
# Rows down and columns right of the rings' patches, anticlockwise from the right.
RING_2 = [(0, 2), (-1, 1), (-2, 0), (-1, -1), (0, -2), (1, -1), (2, 0), (1, 1)]
RING_4 = [(0, 4), (-3, 3), (-4, 0), (-3, -3), (0, -4), (3, -3), (4, 0), (3, 3)]
RING_5 = [(0, 5), (-4, 4), (-5, 0), (-4, -4), (0, -5), (4, -4), (5, 0), (4, 4)]


@pytest.mark.parametrize("radius", [1, 2, 3])
def test_lbp_equals_scikit_image(device, radius):
    for image, codes in zip(IMAGES[:, 0], lbp(IMAGES.to(device), radius).cpu(), strict=True):
        expected = local_binary_pattern(np.pad(image, radius, "edge"), 8, radius)
        np.testing.assert_array_equal(codes, expected[radius:-radius, radius:-radius])


def test_uniform_labels_group_the_codes_as_scikit_image_does(device):
    noise = np.random.default_rng(0).random((100, 100))
    codes = torch.tensor(local_binary_pattern(noise, 8, 2)).byte()
    ours = uniform_labels(codes.to(device)).flatten().tolist()
    theirs = local_binary_pattern(noise, 8, 2, "nri_uniform").flatten()
    assert set(ours) == set(range(59))
    assert len(set(zip(ours, theirs, strict=True))) == len(set(theirs)) == 59


def by_definition(image, bits):
    """Codes pixel by pixel, from `bits(distance between the 3x3 patches at two offsets)`."""
    padded = np.pad(image.double(), 6, "edge")
    codes = np.zeros(image.shape, int)
    for y, x in np.ndindex(*image.shape):

        def distance(*offsets, y=y, x=x):
            a, b = (padded[y + dy + 5 :, x + dx + 5 :][:3, :3] for dy, dx in offsets)
            return ((a - b) ** 2).sum()

        codes[y, x] = sum(2**i for i, bit in enumerate(bits(distance)) if bit)
    return codes


def test_three_patch_codes_follow_their_definition(device):
    def bits(d):
        return [d(RING_2[i], (0, 0)) > d(RING_2[(i + 5) % 8], (0, 0)) for i in range(8)]

    codes = three_patch_lbp(IMAGES.to(device))[1].cpu()
    np.testing.assert_array_equal(codes, by_definition(IMAGES[1, 0], bits))


def test_four_patch_codes_follow_their_definition(device):
    def bits(d):
        return [
            d(RING_4[i], RING_5[i + 1]) > d(RING_4[i + 4], RING_5[(i + 5) % 8]) for i in range(4)
        ]

    codes = four_patch_lbp(IMAGES.to(device))[1].cpu()
    np.testing.assert_array_equal(codes, by_definition(IMAGES[1, 0], bits))


@pytest.mark.parametrize(("op", "code"), [(lbp, 255), (three_patch_lbp, 0), (four_patch_lbp, 0)])
def test_a_flat_picture_has_one_code_at_every_grey_level(device, op, code):
    flat = (torch.arange(256, device=device) / 255).view(-1, 1, 1, 1).expand(-1, 1, 4, 4)
    assert op(flat).unique().tolist() == [code]
