import math

import cv2
import numpy as np
import pytest
import torch

from rgbd_face.ops import gabor
from rgbd_face.ops.gabor import gabor_magnitudes

IMAGES = torch.rand(3, 1, 21, 34, generator=torch.Generator().manual_seed(0))


def opencv_magnitude(image, wavelength, angle):
    deviation = 0.56 * wavelength
    size = (2 * math.ceil(3 * deviation) + 1,) * 2
    total = cv2.getGaborKernel(size, deviation, 0, 1e9, 1, 0).sum()
    kernels = [cv2.getGaborKernel(size, deviation, angle, wavelength, 1, p) for p in (0, np.pi / 2)]
    parts = [cv2.filter2D(image, -1, k / total, borderType=cv2.BORDER_REPLICATE) for k in kernels]
    return np.hypot(*parts)


@pytest.mark.parametrize("orientations", [1, 2, 5, 8])
@pytest.mark.parametrize("stride", [1, 4])
def test_equals_opencv(device, orientations, stride, monkeypatch):
    monkeypatch.setattr(gabor, "_CPU_CHUNK", 3000)  # Two passes, of unequal size.
    angles = np.arange(orientations) * np.pi / orientations
    expected = [
        [opencv_magnitude(image, length, angle) for length in (4, 11.3) for angle in angles]
        for image in IMAGES[:, 0].numpy()
    ]
    ours = gabor_magnitudes(IMAGES.to(device), (4, 11.3), orientations, stride).cpu()
    kept = slice(stride // 2, None, stride)
    np.testing.assert_allclose(ours, np.array(expected)[..., kept, kept], atol=1e-5)
