"""Verification accuracy on listed pairs, by LFW's protocol (Huang et al. 2007)."""

from typing import Any

import torch
from torch import Tensor

from rgbd_face.metrics.tradeoff import Tradeoff
from rgbd_face.structures.split import FacePairs


def pair_accuracy(pairs: FacePairs, similarity: Tensor) -> dict[str, Any]:
    """Judge each fold at the threshold that is best on the others.

    Args:
        similarity: (P,) for each pair; higher is more alike.

    Returns:
        `accuracy`, the mean over the folds, with `accuracy_sd`, `fold_accuracies`, `n_pairs`,
        `pair_threshold` (the folds' mean) and `pair_auc`. A missed pair counts as a wrong answer.

    >>> rows = torch.arange(4)
    >>> pairs = FacePairs(rows, rows + 4, same=rows % 2 == 0, fold=rows // 2)
    >>> pair_accuracy(pairs, torch.tensor([0.9, 0.1, 0.6, 0.2]))["accuracy"]
    1.0
    """
    similarity = similarity.detach().cpu().double()
    accuracies, thresholds = [], []
    for fold in range(max(int(pairs.fold.max()) + 1, len(pairs.missed))):
        own = pairs.fold == fold
        thresholds.append(_best_threshold(similarity[~own], pairs.same[~own]))
        right = (similarity[own] >= thresholds[-1]) == pairs.same[own]
        accuracies.append(int(right.sum()) / (len(right) + sum(pairs.missed[fold : fold + 1])))
    trials = (similarity[pairs.same], similarity[~pairs.same])
    false, true = Tradeoff(*trials, pairs.first[pairs.same], pairs.first[~pairs.same]).curve
    return {
        "accuracy": sum(accuracies) / len(accuracies),
        "accuracy_sd": float(torch.tensor(accuracies).std()),
        "fold_accuracies": accuracies,
        "n_pairs": len(pairs) + sum(pairs.missed),
        "pair_threshold": sum(thresholds) / len(thresholds),
        "pair_auc": float(torch.trapezoid(true, false)),
    }


def _best_threshold(similarity: Tensor, same: Tensor) -> float:
    """Midway between two scores. Of equally good ones, the middle one."""
    scores, group = similarity.unique(return_inverse=True)
    if not len(scores):
        return 0.0
    # Rejecting a score gains its different pairs, and loses its same ones.
    gains = torch.bincount(group, 1 - 2 * same.double()).cumsum(0)
    gains = torch.nn.functional.pad(gains, (1, 0))
    edges = torch.cat([scores[:1], (scores[:-1] + scores[1:]) / 2, scores[-1:] + 1e-6])
    return float(edges[gains == gains.max()].median())
