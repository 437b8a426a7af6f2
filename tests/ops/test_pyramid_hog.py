import numpy as np
import torch

from rgbd_face.ops.hog import pyramid_hog


def test_equals_numpy_histograms_of_each_level(device):
    images = torch.rand(2, 1, 32, 48, generator=torch.Generator().manual_seed(0))
    dy, dx = np.gradient(images[1, 0].double().numpy())
    dy[[0, -1]], dx[:, [0, -1]] = 0, 0
    places = np.stack([*np.indices(dy.shape), np.arctan2(dy, dx) % np.pi], -1).reshape(-1, 3)
    extent, weights = [(0, 32), (0, 48), (0, np.pi)], np.hypot(dy, dx).ravel()
    levels = [np.histogramdd(places, (n, n, 8), extent, weights=weights)[0] for n in (1, 2, 4, 8)]
    expected = np.concatenate([level.ravel() for level in levels])
    ours = pyramid_hog(images.to(device))[1].cpu()
    np.testing.assert_allclose(ours, expected / expected.sum(), atol=1e-6)
