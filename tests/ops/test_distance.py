import numpy as np
import pytest
import torch
from sklearn.metrics import pairwise

from rgbd_face.ops.distance import similarity

REFERENCES = {
    "cosine": pairwise.cosine_similarity,
    "euclidean": lambda a, b: -pairwise.euclidean_distances(a, b),
    "chi_square": lambda a, b: pairwise.additive_chi2_kernel(a, b) / 2,
}


@pytest.mark.parametrize("metric", REFERENCES)
def test_equals_scikit_learn(metric, device):
    rng = np.random.default_rng(0)
    # Large enough for several blocks, with empty bins as histograms have.
    probes, gallery = (rng.random((n, 405)) * (rng.random((n, 405)) > 0.3) for n in (7, 700))
    ours = similarity(*(torch.tensor(x).float().to(device) for x in (probes, gallery)), metric)
    np.testing.assert_allclose(ours.cpu(), REFERENCES[metric](probes, gallery), rtol=1e-4)


def test_a_large_gallery_gets_the_cosines_of_its_parts():
    probes, gallery = torch.randn(7, 20), torch.randn(5000, 20)
    parts = [similarity(probes, part, "cosine") for part in gallery.split(1000)]
    torch.testing.assert_close(similarity(probes, gallery, "cosine"), torch.cat(parts, dim=1))
