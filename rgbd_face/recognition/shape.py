"""An embedding of a face's depth, learnt from synthetic identities."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rgbd_face.ops.degradation import Draws, degrade_depth, misalignment
from rgbd_face.ops.pca import principal_axes
from rgbd_face.ops.regions import resample
from rgbd_face.ops.relief import relief_maps, resize_depth
from rgbd_face.recognition.losses import Softmax
from rgbd_face.recognition.task import Group, Sampler, Task
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

SIDE, FEATURES = 48, 128


class SmallNetwork(nn.Sequential):
    """(N, channels, `SIDE`, `SIDE`) -> (N, `FEATURES`) of unit length. A CPU trains it quickly."""

    def __init__(self, channels: int, width: int) -> None:
        layers: list[nn.Module] = []
        for multiple, kernel, stride in ((1, 4, 2), (2, 3, 2), (2, 3, 1), (4, 3, 2), (4, 3, 1)):
            convolution = nn.Conv2d(channels, width * multiple, kernel, stride, 1, bias=False)
            channels = width * multiple
            layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        output = nn.Linear(channels * (SIDE // 8) ** 2, FEATURES, bias=False)
        super().__init__(*layers, nn.Flatten(), output, nn.BatchNorm1d(FEATURES))

    def forward(self, maps: Tensor) -> Tensor:
        output = super().forward(maps.contiguous(memory_format=torch.channels_last))
        return normalize(output.float())


class Wccn(nn.Module):
    """Within-class covariance normalisation (Hatch, Kajarekar and Stolcke 2006), after centring.

    It learns how faces vary and nothing of who is who, so it serves new people as well.
    """

    centre: Tensor
    transform: Tensor

    def __init__(self, size: int = 0) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("transform", torch.eye(size))

    def fit(self, vectors: Tensor, prior: int = 0) -> None:
        """From (faces, views, D). The origin counts for `prior` faces in the centre."""
        self.centre = vectors.mean(1).sum(0) / (len(vectors) + prior)
        axes, spread = principal_axes((vectors - vectors.mean(1, keepdim=True)).flatten(0, 1))
        # With the mean variance added to each, quiet directions are not blown up.
        variance = spread.square() * vectors.shape[2] / spread.square().sum()
        identity = torch.eye(vectors.shape[2], device=vectors.device)
        self.transform = identity - axes * (1 - (1 + variance).rsqrt()) @ axes.T

    def forward(self, vectors: Tensor) -> Tensor:
        """(N, D) -> (N, D) of unit length."""
        return normalize((vectors - self.centre) @ self.transform)


def both_ways(network: nn.Module, pictures: Tensor) -> Tensor:
    """The mean direction of what `network` gives for pictures and for their mirror images."""
    return normalize(normalize(network(pictures)) + normalize(network(pictures.flip(3))))


def present(crops: Tensor) -> Tensor:
    """(N, ...) -> (N, 1) bool. A modality that a face lacks is all 0."""
    return crops.abs().flatten(1).amax(1, keepdim=True) > 0


def sensed_relief(depth: Tensor, draws: Draws) -> Tensor:
    """(N, 1, S, S) depth -> (N, 3, `SIDE`, `SIDE`), misaligned and as a sensor gives it."""
    depth = resize_depth(depth, 64)
    depth = degrade_depth(resample(depth, misalignment(64, draws), depth > 0), draws)
    return relief_maps(resize_depth(depth, SIDE))


class ShapeIdentification(Task):
    """Naming synthetic identities by their depth, with a normalised softmax."""

    mixed_precision = True

    def __init__(self, network: SmallNetwork, identities: Any) -> None:
        self.network, self.reusable, self.data = network, network, identities

    def needs(self, available: tuple[Modality, ...]) -> tuple[Modality, ...]:
        return ("depth",)

    def prepare(self, people: int, sample: Sampler) -> None:
        self.head = Softmax(people, FEATURES)

    def parameter_groups(self) -> list[Group]:
        return [(self.network.parameters(), 1), (self.head.parameters(), 1)]

    def loss(self, inputs: Faces, subjects: Tensor) -> dict[str, Tensor]:
        assert inputs.depth is not None
        exactly = torch.autocast(subjects.device.type, enabled=False)
        with exactly:  # Millimetres are lost in bfloat16.
            relief = sensed_relief(inputs.depth, Draws.seeded(len(subjects), subjects.device))
        embeddings = self.network(relief)
        with exactly:
            return {"loss": self.head(embeddings, subjects)}
