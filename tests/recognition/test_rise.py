from dataclasses import replace

import numpy as np
import pytest
import torch
from skimage.feature import hog
from skimage.filters.rank import entropy

from rgbd_face.errors import UserError
from rgbd_face.recognition.rise import Rise


@pytest.mark.parametrize(
    ("settings", "length"),
    [
        ({}, 405),
        ({"modalities": ["rgb", "depth", "ir"]}, 567),
        ({"saliency": False}, 324),
        ({"modalities": ["rgb"], "entropy": False}, 243),
    ],
)
def test_length_and_batch_equals_loop(faces, settings, length, device):
    rise, some = Rise(**settings), faces[:3].to(device)
    features = rise(some)
    assert features.shape == (3, length)
    torch.testing.assert_close(features, torch.cat([rise(some[row]) for row in range(3)]))
    assert rise(some[:0]).shape == (0, length)


def test_the_large_grey_patch_equals_scikit_image(faces):
    grey = faces.rgb[:1, 1:2]
    features = Rise(window=9, levels=256)(replace(faces[0], rgb=grey.expand(-1, 3, -1, -1)))
    patch = grey[0, 0, 8:56, 8:56].numpy().copy()
    expected = hog(entropy(patch, np.ones((9, 9), bool)), 9, (16, 16), (3, 3))
    np.testing.assert_allclose(features[0, 81:162], expected, atol=1e-3)


def test_a_missing_modality_is_named(faces):
    with pytest.raises(UserError, match="RISE needs depth, but these faces have only rgb and ir"):
        Rise()(replace(faces, depth=None))
