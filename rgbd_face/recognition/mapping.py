"""VaNaND's network: one modality in, another out (Chowdhury 2016, section 3.2)."""

import logging
from typing import Annotated, Literal, cast

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import dropout

from rgbd_face.ops.intensity import standardise, to_unit_range
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.phase import Phase
from rgbd_face.recognition.task import Group, Sampler, Task
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

log = logging.getLogger(__name__)

_FACES_IN_MEAN = 2048
# The first weights are small, so that what is learnt soon outweighs them.
_START = 0.17


class CrossModalMapping(Descriptor):
    """Sigmoid hidden layers and a sigmoid reconstruction. Only training needs the target.

    Args:
        source: the modality that goes in; rgb goes in as grey.
        target: the modality that is reconstructed.
        size: side of the crops, in pixels.
        hidden: units in each hidden layer.
        layers: hidden layers. The thesis has one.
        features: what describes a face: the reconstruction, or the last hidden layer.
        encoder_rate: the hidden layers' share of the learning rate. The first has many correlated
            inputs, so a step there moves a unit far.
        noise: share of the input's pixels blanked in training, as in a denoising autoencoder.
        shuffle_targets: train on other faces' targets, as a control.
    """

    phases = dict.fromkeys(("pretrain", "finetune"), Phase(4, learning_rate=3e-3))
    is_light, most_fit_faces = True, 1

    @checked
    def __init__(
        self,
        source: Modality = "rgb",
        target: Modality = "depth",
        size: PositiveInt = 64,
        hidden: PositiveInt = 512,
        layers: Annotated[int, Field(ge=1, le=64)] = 1,
        features: Literal["reconstruction", "hidden"] = "reconstruction",
        encoder_rate: PositiveFloat = 0.1,
        noise: Annotated[float, Field(ge=0, lt=1)] = 0,
        shuffle_targets: bool = False,
    ) -> None:
        super().__init__()
        self.source, self.target, self.size = source, target, size
        self.hidden, self.features, self.encoder_rate = hidden, features, encoder_rate
        self.layers, self.noise, self.shuffle_targets = layers, noise, shuffle_targets
        widths = [size**2, *[hidden] * (layers - 1)]
        self.encoder = nn.ModuleList(nn.Linear(width, hidden) for width in widths)
        self.decoder = nn.Linear(hidden, size**2)

    @property
    def inputs(self) -> tuple[Modality, ...]:
        return (self.source,)

    def use_infrared_for_colour(self) -> None:
        self.source = "ir" if self.source == "rgb" else self.source

    def task(self, phase: str) -> Task:
        return Reconstruction(self, "pretraining" if phase == "pretrain" else "share")

    @torch.no_grad()
    def fit(self, faces: Faces) -> None:
        """Draw the first weights, on the CPU, so that a seed starts every device alike."""
        device = self.input_weights.device
        self.cpu()
        first, *inner = cast(list[nn.Linear], list(self.encoder))
        for layer in (first, self.decoder):
            nn.init.normal_(layer.weight, std=_START / layer.in_features**0.5)
        for layer in inner:
            nn.init.orthogonal_(layer.weight, gain=4)  # It undoes a sigmoid's slope of 1/4.
        for layer in (first, *inner, self.decoder):
            layer.bias.zero_()
        self.to(device)

    @property
    def input_weights(self) -> Tensor:
        """(hidden, size^2)."""
        return cast(nn.Linear, self.encoder[0]).weight

    def pixels(self, faces: Faces, source: Modality | None = None) -> Tensor:
        """(N, size^2), each of mean 0 and deviation 1, so that exposure is no feature."""
        source = source or self.source
        return standardise(to_unit_range(faces.require(source, "VaNaND"), source)).flatten(1)

    def goal(self, faces: Faces) -> Tensor:
        """(N, size^2) in 0 to 1: what the network should give. A hole is NaN."""
        return as_goal(faces.require(self.target, "training VaNaND"), self.target)

    def encode(self, pixels: Tensor) -> Tensor:
        """The last hidden layer, less 1/2. The next layer's bias could absorb that shift, but
        without it training saturates the units, and identity is lost.
        """
        for layer in self.encoder:
            pixels = layer(pixels).sigmoid() - 0.5
        return pixels

    def reconstruct(self, pixels: Tensor) -> Tensor:
        return self.decoder(self.encode(pixels)).sigmoid()

    def forward(self, faces: Faces) -> Tensor:
        pixels = self.pixels(faces)
        return self.encode(pixels) if self.features == "hidden" else self.reconstruct(pixels)


class LiteralMapping(CrossModalMapping):
    """As the thesis has it: pixels from 0 to 1 go in, and the hidden layer is not centred."""

    def pixels(self, faces: Faces, source: Modality | None = None) -> Tensor:
        source = source or self.source
        return to_unit_range(faces.require(source, "VaNaND"), source).flatten(1)

    def encode(self, pixels: Tensor) -> Tensor:
        for layer in self.encoder:
            pixels = layer(pixels).sigmoid()
        return pixels


def as_goal(crops: Tensor, modality: Modality) -> Tensor:
    """(N, C, S, S) -> (N, S^2) in 0 to 1. A hole is NaN."""
    picture = to_unit_range(crops, modality)
    return (picture if modality == "rgb" else picture.where(crops > 0, torch.nan)).flatten(1)


def reconstruction_error(reconstruction: Tensor, goal: Tensor, shuffle: bool) -> Tensor:
    """Mean squared error over the measured pixels; with `shuffle`, against other faces' goals."""
    goal = goal[torch.randperm(len(goal))] if shuffle else goal
    measured = ~goal.isnan()
    error = (reconstruction - goal.nan_to_num()) * measured
    return error.square().sum() / measured.sum().clamp(min=1)


def source_among(source: Modality, available: tuple[Modality, ...], data: str) -> Modality:
    """What a mapping reads in a phase that learns from `data`."""
    if data == "pretraining" and source == "ir" and "ir" not in available:
        log.info("The pretraining set has no infrared, so its grey stands in.")
        return "rgb"
    return source


class Reconstruction(Task):
    """Mean squared error between the reconstruction and the target. Holes teach nothing."""

    def __init__(self, mapping: CrossModalMapping, data: str) -> None:
        self.mapping, self.data, self.source = mapping, data, mapping.source

    def needs(self, available: tuple[Modality, ...]) -> tuple[Modality, ...]:
        self.source = source_among(self.source, available, self.data)
        return self.source, self.mapping.target

    @torch.no_grad()
    def prepare(self, people: int, sample: Sampler) -> None:
        """An untrained network starts from the mean target, which it would be slow to learn."""
        if not (bias := self.mapping.decoder.bias).any():
            goals = torch.cat([self.mapping.goal(faces) for faces, _ in sample(_FACES_IN_MEAN)])
            bias.copy_(goals.nanmean(0).nan_to_num(0.5).logit(eps=0.02))

    def parameter_groups(self) -> list[Group]:
        mapping = self.mapping
        encoder = (mapping.encoder.parameters(), mapping.encoder_rate)
        return [encoder, (mapping.decoder.parameters(), 1)]

    def loss(self, inputs: Faces, subjects: Tensor) -> dict[str, Tensor]:
        mapping = self.mapping
        pixels = dropout(mapping.pixels(inputs, self.source), mapping.noise, mapping.training)
        guess, goal = mapping.reconstruct(pixels), mapping.goal(inputs)
        return {"loss": reconstruction_error(guess, goal, mapping.shuffle_targets)}
