"""A neural classifier, trained in the classify phase."""

from types import MappingProxyType
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rgbd_face.ops.pca import MOST_SAMPLES, pca_whitening
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Classifier, Labelled
from rgbd_face.recognition.phase import Phase
from rgbd_face.recognition.task import Group, Task

Share = Annotated[float, Field(ge=0, lt=1)]


class NeuralClassifier(Classifier):
    """One hidden layer on the features' principal components.

    Reconstructions of different people differ in directions of very small variance. A fixed
    linear map, which the first layer could absorb, scales those up so that training finds them.

    Args:
        components: principal components kept. None takes the features as they are.
        whitening: 0 leaves their variances as they are, and 1 makes them equal.
        hidden: units in the hidden layer.
        dropout: share of the components dropped in training.
        smoothing: share of each label spread over the other people.
    """

    phases = MappingProxyType({"classify": Phase(20, learning_rate=3e-3)})
    images_per_person = 250
    mean: Tensor
    projection: Tensor

    @checked
    def __init__(
        self,
        components: PositiveInt | None = 128,
        whitening: Annotated[float, Field(ge=0, le=1)] = 0.5,
        hidden: PositiveInt = 512,
        dropout: Share = 0.1,
        smoothing: Share = 0.1,
    ) -> None:
        super().__init__()
        self.components, self.whitening, self.hidden = components, whitening, hidden
        self.dropout, self.smoothing = dropout, smoothing
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("projection", torch.empty(0))
        self.layers = self._new_layers(1, 1)

    def _new_layers(self, inputs: int, subjects: int) -> nn.Sequential:
        return nn.Sequential(
            nn.Dropout(self.dropout),
            nn.Linear(inputs, self.hidden),
            nn.ReLU(),
            nn.Linear(self.hidden, subjects),
        )

    def fit(self, training: Labelled, validation: Labelled) -> dict[str, float]:
        """Find the components and size the layers, which the classify phase then trains."""
        sample = training.features[torch.randperm(len(training.features))[:MOST_SAMPLES]]
        if self.components:
            self.mean, axes = pca_whitening(sample, self.components, self.whitening)
            self.projection = axes / ((sample - self.mean) @ axes).std().clamp(min=1e-12)
        inputs, subjects = self.project(sample[:1]).shape[1], int(training.subjects.max()) + 1
        self.layers = self._new_layers(inputs, subjects).to(sample.device)
        return {}

    def task(self, phase: str) -> Task:
        return Classification(self)

    def project(self, features: Tensor) -> Tensor:
        if not self.components:
            return features
        return torch.cat([(part - self.mean) @ self.projection for part in features.split(1024)])

    def forward(self, features: Tensor) -> Tensor:
        """Log probabilities."""
        return self.layers(self.project(features)).log_softmax(1)


class Classification(Task):
    """Cross-entropy on the gallery's people."""

    def __init__(self, classifier: NeuralClassifier) -> None:
        self.classifier = classifier

    def preprocess(self, features: Tensor) -> Tensor:
        return self.classifier.project(features)

    def parameter_groups(self) -> list[Group]:
        return [(self.classifier.layers.parameters(), 1)]

    def loss(self, inputs: Tensor, subjects: Tensor) -> dict[str, Tensor]:
        logits = self.classifier.layers(inputs)
        return {
            "loss": cross_entropy(logits, subjects, label_smoothing=self.classifier.smoothing),
            "accuracy": (logits.argmax(1) == subjects).float().mean(),
        }
