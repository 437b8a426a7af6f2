"""VaNaND's idea with a convolutional encoder, a depth decoder and a margin loss."""

from collections.abc import Callable
from dataclasses import replace
from types import MappingProxyType

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import interpolate

from rgbd_face.ops.relief import resize_depth
from rgbd_face.parts import checked
from rgbd_face.recognition.losses import ArcFace
from rgbd_face.recognition.mapping import as_goal, reconstruction_error, source_among
from rgbd_face.recognition.network import Identification, Network
from rgbd_face.recognition.phase import Phase
from rgbd_face.recognition.task import Group, Task
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

_DEPTH_SIDE, _UPSCALE = 32, 4


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class ConvolutionalMapping(Network):
    """One encoder serves both an embedding and a decoder of depth. Only training needs depth.

    Args:
        source: the modality that goes in.
        width: channels in the encoder's first layer.
        features, loss: as for `Network`.
        depth_weight: of depth's squared error, beside 1 for the margin loss. 0 learns no depth.
        shuffle_targets: train on other faces' depth, as a control.
    """

    phases = MappingProxyType(
        dict.fromkeys(("pretrain", "finetune"), Phase(4, 4e-3, weight_decay=0.05, batch_size=64))
    )

    @checked
    def __init__(
        self,
        source: Modality = "rgb",
        width: PositiveInt = 16,
        features: PositiveInt = 256,
        loss: Callable[..., nn.Module] = ArcFace,
        depth_weight: NonNegativeFloat = 100,
        shuffle_targets: bool = False,
    ) -> None:
        steps = (3, width, 2), (width, 2 * width, 2), (2 * width, 2 * width, 1)
        encoder = nn.Sequential(*(_block(*step) for step in steps), _block(2 * width, 4 * width, 2))
        super().__init__(encoder.append(_block(4 * width, 4 * width)), (source,), features, loss)
        self.width, self.depth_weight, self.shuffle_targets = width, depth_weight, shuffle_targets
        cells = nn.Conv2d(4 * width, _UPSCALE**2, 3, padding=1)
        self.decoder = nn.Sequential(_block(4 * width, 4 * width), cells, nn.PixelShuffle(_UPSCALE))

    @property
    def source(self) -> Modality:
        return self.modalities[0]

    def task(self, phase: str) -> Task:
        return DepthAndIdentity(self, "pretraining" if phase == "pretrain" else "train")

    def decode(self, outputs: Tensor) -> Tensor:
        """The encoder's flat (N, D) maps -> (N, `_DEPTH_SIDE`^2) nearness, from 0 to 1."""
        side = round((outputs.shape[1] / (4 * self.width)) ** 0.5)
        depth = self.decoder(outputs.unflatten(1, (-1, side, side))).float()
        return interpolate(depth, _DEPTH_SIDE, mode="bilinear").sigmoid().flatten(1)


class DepthAndIdentity(Identification):
    """The margin loss, and the squared error of the decoded depth."""

    network: ConvolutionalMapping

    def __init__(self, network: ConvolutionalMapping, data: str) -> None:
        super().__init__(network)
        self.data, self.source = data, network.source

    def needs(self, available: tuple[Modality, ...]) -> tuple[Modality, ...]:
        self.source = source_among(self.source, available, self.data)
        return (self.source, "depth") if self.network.depth_weight else (self.source,)

    def as_input(self, faces: Faces) -> Faces:
        if self.source == self.network.source:
            return faces
        return replace(faces, ir=faces.require("rgb", "pretrain").float().mean(1, True) / 128)

    def parameter_groups(self) -> list[Group]:
        learns_depth = bool(self.network.depth_weight)
        self.network.decoder.requires_grad_(learns_depth)
        return [*super().parameter_groups(), (self.network.decoder.parameters(), 1)]

    def loss(self, inputs: Faces, subjects: Tensor) -> dict[str, Tensor]:
        network = self.network
        outputs = network.outputs(self.as_input(inputs))
        figures = self.identify(network.neck(outputs).float(), subjects)
        if not network.depth_weight:
            return figures
        with torch.autocast(outputs.device.type, enabled=False):  # bfloat16 loses millimetres.
            goal = as_goal(resize_depth(inputs.require("depth", "training"), _DEPTH_SIDE), "depth")
        error = reconstruction_error(network.decode(outputs), goal, network.shuffle_targets)
        return figures | {"loss": figures["loss"] + network.depth_weight * error, "depth": error}
