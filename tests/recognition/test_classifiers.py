import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier

from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.forest import RandomForest, flatten_tree
from rgbd_face.recognition.nearest import NearestNeighbour


def clusters(count, seed):
    subjects = torch.arange(count) % 5
    noise = torch.randn(count, 8, generator=torch.Generator().manual_seed(seed))
    return Labelled(noise + 2 * torch.eye(8)[subjects], subjects)


def test_the_forest_votes_as_scikit_learn_does(device):
    training = clusters(400, 0)
    grown = RandomForestClassifier(15, random_state=0).fit(*training)
    forest = RandomForest()
    forest.adopt([flatten_tree(tree.tree_) for tree in grown.estimators_], 5, device)
    # Values that sit right on a threshold are where rounding would show.
    edges = torch.tensor(grown.estimators_[0].tree_.threshold).float()[:, None].expand(-1, 8)
    probes = torch.cat([clusters(100, 1).features, edges])
    np.testing.assert_allclose(forest(probes.to(device)).cpu(), grown.predict_proba(probes), 1e-6)


def test_the_grid_search_keeps_what_validates_best():
    torch.manual_seed(0)
    forest, validation = RandomForest(trees=(40, 1), bag_fractions=(1, 0.01)), clusters(300, 1)
    chosen = forest.fit(clusters(400, 0), validation)
    assert (chosen["trees"], chosen["bag_fraction"]) == (40, 1)
    right = forest(validation.features).argmax(1) == validation.subjects
    assert right.float().mean() == pytest.approx(chosen["validation_rank1"])


def test_nearest_neighbour_scores_a_person_by_their_best_image(device):
    features = torch.tensor([[0.0], [10], [4]], device=device)
    subjects = torch.tensor([0, 0, 1], device=device)
    nearest = NearestNeighbour("euclidean")
    nearest.fit(Labelled(features, subjects), Labelled(features[:0], subjects[:0]))
    scores = nearest(torch.tensor([[9.0], [3]], device=device))
    np.testing.assert_allclose(scores.cpu(), [[-1, -5], [-3, -1]], atol=1e-5)
