import numpy as np
import pytest
import torch
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import Lasso
from sklearn.preprocessing import normalize

from rgbd_face.recognition import sparse
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.sparse import SparseRepresentation


def fitted(gallery, subjects, **settings):
    classifier = SparseRepresentation(**settings).to(gallery.device)
    classifier.fit(Labelled(gallery, subjects), Labelled(gallery[:0], subjects[:0]))
    return classifier


@pytest.fixture
def people(device):
    """Five people in no order, with unequal numbers of images, and then probes."""
    generator = torch.Generator().manual_seed(0)
    subjects = torch.randint(5, (70,), generator=generator)
    centres = torch.randn(5, 40, generator=generator)
    features = (centres[subjects] + torch.randn(70, 40, generator=generator)).to(device)
    return features[:60], subjects[:60].to(device), features[60:]


@pytest.mark.parametrize(("settings", "tolerance"), [({"iterations": 1000}, 1e-3), ({}, 0.03)])
def test_scores_are_the_residuals_of_scikit_learns_lasso(people, settings, tolerance):
    scores = fitted(*people[:2], components=20, **settings)(people[2]).cpu()
    gallery, subjects, probes = (tensor.cpu().numpy() for tensor in people)
    subspace = TruncatedSVD(20, algorithm="arpack").fit(gallery.astype(float))
    atoms, probes = (normalize(subspace.transform(vectors)) for vectors in (gallery, probes))
    solver = Lasso(0.05 / 20, fit_intercept=False, tol=1e-10, max_iter=100_000)
    codes = solver.fit(atoms.T, probes.T).coef_
    residuals = [np.linalg.norm(probes - codes * (subjects == s) @ atoms, axis=1) for s in range(5)]
    np.testing.assert_allclose(scores, -np.array(residuals).T, atol=tolerance)


def test_a_mix_of_ones_own_images_beats_a_nearer_stranger(device):
    gallery = torch.tensor([[1, 0, 0], [0.6, 0.6, 0.53], [0, 1, 0], [0, 1, 0]], device=device)
    probe = torch.tensor([[1.0, 1, 0]], device=device)
    assert (probe @ gallery.T).argmax() == 1
    assert fitted(gallery, torch.tensor([0, 1, 0, 0], device=device))(probe).argmax() == 0


def test_a_batch_equals_blocks_of_one_and_may_be_empty(people, monkeypatch):
    classifier, probes = fitted(*people[:2]), people[2]
    together = classifier(probes)
    for name in ("_CPU_BLOCK", "_GPU_BLOCK"):
        monkeypatch.setattr(sparse, name, 1)
    torch.testing.assert_close(classifier(probes), together, atol=1e-4, rtol=0)
    assert classifier(probes[:0]).shape == (0, 5)


def test_blank_features_favour_nobody(people):
    gallery, subjects, probes = people
    assert not fitted(gallery, subjects)(0 * probes).any()
    assert not fitted(0 * gallery, subjects)(probes).any()
