"""Nearest neighbour, softened so that one lucky gallery image cannot name a person."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from rgbd_face.ops.distance import similarity
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Classifier, Labelled


class SoftNearest(Classifier):
    """A person's score is a soft maximum of the cosines of their gallery images.

    Args:
        softness: the gap in cosine at which an image counts e times less than the best.
    """

    images_per_person = 16
    validates = False
    templates: Tensor
    shares: Tensor

    @checked
    def __init__(self, softness: Annotated[float, Field(ge=0.025)] = 0.1) -> None:
        super().__init__()
        self.softness = softness
        self.register_buffer("templates", torch.empty(0))
        self.register_buffer("shares", torch.empty(0))

    def fit(self, training: Labelled, validation: Labelled) -> dict[str, float]:
        members = torch.nn.functional.one_hot(training.subjects).float()
        # A mean and not a sum, so that having more images is no advantage.
        self.templates, self.shares = training.features, members / members.sum(0)
        return {}

    def forget(self, subject: int) -> bool:
        kept = self.shares[:, subject] == 0
        others = [column for column in range(self.shares.shape[1]) if column != subject]
        self.templates, self.shares = self.templates[kept], self.shares[kept][:, others]
        return True

    def forward(self, features: Tensor) -> Tensor:
        nearness = (similarity(features, self.templates, "cosine") / self.softness).exp()
        return (nearness @ self.shares).log() * self.softness
