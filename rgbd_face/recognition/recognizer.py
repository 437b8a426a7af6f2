"""A descriptor and a classifier."""

from collections.abc import Iterable
from itertools import chain

import torch
from torch import Tensor, nn

from rgbd_face.recognition.base import Classifier, Descriptor, Trainable
from rgbd_face.recognition.mapping import CrossModalMapping
from rgbd_face.recognition.neural import NeuralClassifier
from rgbd_face.structures import Faces

FACES_PER_PASS = 256
# On a GPU, a light descriptor's small pass would take less time than starting its kernels.
_GPU_PIXELS_PER_PASS = 2**23


def stack_rows(parts: Iterable[Tensor], count: int) -> Tensor:
    """`torch.cat` of `count` rows in all, which never holds them twice."""
    rest = iter(parts)
    first = next(rest)
    whole, start = first.new_empty(count, *first.shape[1:]), 0
    for part in chain([first], rest):
        whole[start : start + len(part)] = part
        start += len(part)
    return whole


class Recognizer(nn.Module):
    """Faces in, a score per person out. Only parts with a loss bring phases, and need a Trainer."""

    def __init__(self, descriptor: Descriptor, classifier: Classifier) -> None:
        super().__init__()
        self.descriptor, self.classifier = descriptor, classifier
        classifier.adapt_to(descriptor)
        # Who each column of the scores is, once fitted.
        self.subjects: list[str] = []
        # Neither part need hold a tensor.
        self.register_buffer("_place", torch.zeros(()), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.get_buffer("_place").device

    @property
    def phases(self) -> dict[str, Trainable]:
        """Each phase, in order, and the part that it trains."""
        return {name: part for part in (self.descriptor, self.classifier) for name in part.phases}

    def faces_per_pass(self, side: int) -> int:
        """How many crops of this side to describe at once."""
        if not (self.device.type == "cuda" and self.descriptor.is_light):
            return FACES_PER_PASS
        return max(FACES_PER_PASS, _GPU_PIXELS_PER_PASS // side**2)

    @torch.no_grad()
    def features(self, faces: Faces) -> Tensor:
        """(N, D) features on this module's device. The faces may be anywhere."""
        self.descriptor.eval()  # Or dropout and batch statistics would change the features.
        side = max((crops.shape[-1] for crops in faces.tensors().values()), default=1)
        if not len(faces):  # Many networks cannot take an empty batch.
            blank = {name: c.new_zeros(1, *c.shape[1:]) for name, c in faces.tensors().items()}
            return self.descriptor(Faces(**blank).to(self.device))[:0]
        parts = faces.batches(self.faces_per_pass(side))
        return stack_rows((self.descriptor(part.to(self.device)) for part in parts), len(faces))

    @torch.no_grad()
    def classify(self, features: Tensor) -> Tensor:
        """(N, D) -> (N, subjects)."""
        self.classifier.eval()
        return stack_rows(map(self.classifier, features.split(FACES_PER_PASS)), len(features))

    def forward(self, faces: Faces) -> Tensor:
        """(N, subjects); higher is more alike."""
        return self.classify(self.features(faces))


class VaNaND(Recognizer):
    """The thesis's recogniser: pretrain and finetune a grey-to-depth mapping, then classify it."""

    def __init__(
        self, descriptor: Descriptor | None = None, classifier: Classifier | None = None
    ) -> None:
        super().__init__(descriptor or CrossModalMapping(), classifier or NeuralClassifier())
