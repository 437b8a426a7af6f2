"""Nearest neighbour."""

from typing import Any

import torch
from torch import Tensor

from rgbd_face.ops.distance import Metric, similarity
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Classifier, Labelled, without_subject
from rgbd_face.structures.split import Fusion

_REDUCTIONS = {"best": "amax", "mean": "mean", "worst": "amin"}


class NearestNeighbour(Classifier):
    """A person's score is the best, the mean or the worst of those of their gallery images."""

    validates = False
    templates: Tensor
    subjects: Tensor

    @checked
    def __init__(self, metric: Metric = "cosine", fusion: Fusion = "best") -> None:
        super().__init__()
        self.metric, self.fusion = metric, fusion
        self.register_buffer("templates", torch.empty(0))
        self.register_buffer("subjects", torch.empty(0, dtype=torch.int64))

    @property
    def images_per_person(self) -> int:  # type: ignore[override]
        """Augmented copies would drag a mean down, and be the worst of any gallery."""
        return Classifier.images_per_person if self.fusion == "best" else 0

    def fit(self, training: Labelled, validation: Labelled) -> dict[str, float]:
        self.templates, self.subjects = training
        return {}

    def forget(self, subject: int) -> bool:
        kept, self.subjects = without_subject(self.subjects, subject)
        self.templates = self.templates[kept]
        return True

    def forward(self, features: Tensor) -> Tensor:
        pairs = similarity(features, self.templates, self.metric)
        # `len` and `int` would fix these sizes when the model is exported.
        count: Any = self.subjects.max().item()
        # Whole rows at a time are far quicker to scatter.
        rows, scores = pairs.T.contiguous(), pairs.new_zeros(count + 1, pairs.shape[0])
        people = self.subjects[:, None].expand_as(rows)
        scores.scatter_reduce_(0, people, rows, _REDUCTIONS[self.fusion], include_self=False)
        return scores.T.contiguous()
