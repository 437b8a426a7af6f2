"""A random forest that scikit-learn grows and that predicts as tensors."""

import warnings
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from tqdm import tqdm

from rgbd_face.parts import checked
from rgbd_face.recognition.base import Classifier, Labelled

# scikit-learn keeps a count per node and person, gigabytes for a whole forest.
_TREES_AT_ONCE = 16
# How far down every tree to go before setting aside the walks that have reached a leaf.
_LEVELS_PER_PASS = 8

Tree = dict[str, np.ndarray]


class RandomForest(Classifier):
    """Scores are shares of the trees' votes. Every pair of settings is tried on validation data.

    Args:
        trees: tree counts to try.
        bag_fractions: shares of the training images, drawn with replacement for each tree, to try.
        split_features: features drawn for each split. Few make unlike trees, and grow them fast.
            "sqrt" is the usual number, the root of how many there are.
    """

    images_per_person = 20
    roots: Tensor
    feature: Tensor
    threshold: Tensor
    branches: Tensor
    vote: Tensor
    subject_count: Tensor

    @checked
    def __init__(
        self,
        trees: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (300, 600),
        bag_fractions: Annotated[
            tuple[Annotated[float, Field(gt=0, le=1)], ...], Field(min_length=1)
        ] = (0.5, 1.0),
        split_features: PositiveInt | Literal["sqrt"] = 2,
    ) -> None:
        super().__init__()
        self.trees, self.bag_fractions, self.split_features = trees, bag_fractions, split_features
        for name in ("roots", "feature", "branches", "vote", "subject_count"):
            self.register_buffer(name, torch.empty(0, dtype=torch.int32))
        self.register_buffer("threshold", torch.empty(0))

    def fit(self, training: Labelled, validation: Labelled) -> dict[str, float]:
        subjects, device = int(training.subjects.max()) + 1, training.features.device
        trials = []
        for fraction in self.bag_fractions:
            grown = _grow(training, max(self.trees), fraction, self.split_features)
            # A smaller forest is the first trees of the largest, so it costs nothing to try.
            for count in self.trees:
                self.adopt(grown[:count], subjects, device)
                right = self(validation.features).argmax(1) == validation.subjects
                trials.append((float(right.float().mean()), count, fraction, grown[:count]))
        accuracy, count, fraction, best = max(trials, key=lambda trial: trial[:3])
        self.adopt(best, subjects, device)
        return {"trees": count, "bag_fraction": fraction, "validation_rank1": accuracy}

    def adopt(self, trees: list[Tree], subjects: int, device: torch.device) -> None:
        """Lay the trees' nodes end to end."""
        sizes = np.array([len(tree["vote"]) for tree in trees])
        starts = sizes.cumsum() - sizes
        arrays = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
        arrays["branches"] = arrays["branches"] + starts.repeat(sizes)[:, None]
        for name, array in {**arrays, "roots": starts, "subject_count": subjects}.items():
            setattr(self, name, torch.tensor(array).to(device, getattr(self, name).dtype))

    def forward(self, features: Tensor) -> Tensor:
        count, width = features.shape
        values, branches = features.flatten(), self.branches.flatten()
        row = torch.arange(count, device=features.device, dtype=torch.int32)
        row, node = row.repeat_interleave(len(self.roots)), self.roots.repeat(count)
        votes = features.new_zeros(count, int(self.subject_count))
        while len(node):
            for _ in range(_LEVELS_PER_PASS):
                value = values.index_select(0, row * width + self.feature.index_select(0, node))
                node = branches.index_select(
                    0, 2 * node + (value > self.threshold.index_select(0, node))
                )
            vote = self.vote.index_select(0, node)
            arrived = vote >= 0
            votes.index_put_((row[arrived], vote[arrived]), votes.new_ones(()), accumulate=True)
            row, node = row[~arrived], node[~arrived]
        return votes / len(self.roots)


def _grow(training: Labelled, count: int, fraction: float, split_features: int | str) -> list[Tree]:
    from sklearn.ensemble import RandomForestClassifier

    features, subjects = np.asfortranarray(training.features.cpu()), training.subjects.cpu().numpy()
    trees: list[Tree] = []
    progress = tqdm(total=count, desc=f"forest, bag {fraction:g}", unit="tree", leave=False)
    with progress, warnings.catch_warnings():
        # One image a person looks to scikit-learn like a regression problem.
        warnings.filterwarnings("ignore", "The number of unique classes")
        while len(trees) < count:
            forest = RandomForestClassifier(
                min(_TREES_AT_ONCE, count - len(trees)),
                max_samples=max(1, round(fraction * len(subjects))),
                max_features=split_features,
                n_jobs=torch.get_num_threads(),
                random_state=int(torch.randint(2**31, ())),
            ).fit(features, subjects)
            trees += [flatten_tree(estimator.tree_) for estimator in forest.estimators_]
            progress.update(len(forest))
    return trees


def flatten_tree(tree: Any) -> Tree:
    """scikit-learn's tree as arrays by node. A leaf leads to itself; other nodes vote -1."""
    leaf = tree.children_left < 0
    branches = np.stack([tree.children_left, tree.children_right], axis=1)
    # Rounding down keeps `value > threshold` the same for every float32 value.
    threshold = tree.threshold.astype(np.float32)
    threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
    return {
        "feature": np.where(leaf, 0, tree.feature),
        "threshold": threshold,
        "branches": np.where(leaf[:, None], np.arange(len(leaf))[:, None], branches),
        "vote": np.where(leaf, tree.value[:, 0].argmax(1), -1),
    }
