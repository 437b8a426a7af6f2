"""Nearest neighbour."""

import torch
from torch import Tensor

from rgbd_face.ops.distance import Metric, similarity
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Classifier, Labelled


class NearestNeighbour(Classifier):
    """A person's score is that of their most similar gallery image."""

    templates: Tensor
    subjects: Tensor

    @checked
    def __init__(self, metric: Metric = "cosine") -> None:
        super().__init__()
        self.metric = metric
        self.register_buffer("templates", torch.empty(0))
        self.register_buffer("subjects", torch.empty(0, dtype=torch.int64))

    def fit(self, training: Labelled, validation: Labelled) -> dict[str, float]:
        # There is nothing to choose, so the validation images are enrolled too.
        self.templates = torch.cat([training.features, validation.features])
        self.subjects = torch.cat([training.subjects, validation.subjects])
        return {}

    def forward(self, features: Tensor) -> Tensor:
        pairs = similarity(features, self.templates, self.metric)
        best = pairs.new_full((len(pairs), int(self.subjects.max()) + 1), -torch.inf)
        return best.scatter_reduce_(1, self.subjects.expand_as(pairs), pairs, "amax")
