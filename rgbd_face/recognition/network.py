"""Any backbone, trained to tell people apart."""

import copy
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

from rgbd_face.devices import full_precision
from rgbd_face.errors import UserError, gist
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.intensity import standardise, to_unit_range
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.embedder import Embedder, Embedding
from rgbd_face.recognition.losses import ArcFace, Softmax, build_loss
from rgbd_face.recognition.phase import Phase
from rgbd_face.recognition.pictures import Modalities
from rgbd_face.recognition.task import Group, Sampler, Task, relative_rates
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

# Class centres start from up to this many faces of each person.
_FACES_TO_IMPRINT = 4
# A face network's share of the learning rate: it has little to learn, and much to lose.
_EMBEDDER_RATE = 0.15


class Network(Descriptor):
    """A copy of `backbone` for each modality, and one linear layer that joins their outputs.

    Args:
        backbone: takes (N, 3, S, S), each picture with mean 0 and deviation 1, and gives (N, ...).
            Depth and infrared are repeated in the three channels. An `Embedder` gets the crops
            that it was trained on, and on one modality its own output is the embedding.
        features: the length of the embedding.
        loss: builds the loss. It is given `num_classes` and `embedding_size` if it takes them.
    """

    phases: Mapping[str, Phase] = MappingProxyType({"learn": Phase(10, 4e-3, 0.05, 64)})
    unsaved = ("loss",)
    needs_whitening, learns_identities, most_fit_faces = False, True, 2
    crop_scale = 0.8  # Given hair, a network learns it, and hair changes from day to day.

    @checked
    def __init__(
        self,
        backbone: nn.Module,
        modalities: Modalities = ("rgb",),
        features: PositiveInt = 256,
        loss: Callable[..., nn.Module] = ArcFace,
    ) -> None:
        super().__init__()
        if isinstance(loss, nn.Module):
            raise UserError("loss= takes a class, or a functools.partial of one, not an instance.")
        self.modalities, self.features, self.loss = modalities, features, loss
        self.streams = nn.ModuleList(copy.deepcopy(backbone) for _ in modalities)
        self.streams.to(memory_format=torch.channels_last)
        self.neck = self._new_neck(1)

    @property
    def backbone(self) -> nn.Module:
        return self.streams[0]

    @property
    def inputs(self) -> tuple[Modality, ...]:
        return tuple(dict.fromkeys(self.modalities))

    def use_infrared_for_colour(self) -> None:
        self.modalities = tuple("ir" if name == "rgb" else name for name in self.modalities)

    def cropper(self, asked: Cropper) -> Cropper:
        is_embedder = isinstance(self.backbone, Embedder)
        return Embedding(self.backbone).cropper(asked) if is_embedder else asked  # type: ignore[arg-type]

    def augmenter(self, asked: Augmenter | None) -> Augmenter:
        return asked or Augmenter(yaw=10, pitch=5, light=0.3, colour=0.1, blur=2.5)

    def _new_neck(self, width: int) -> nn.Module:
        if isinstance(self.backbone, Embedder) and len(self.streams) == 1:
            return nn.Identity()
        joining = nn.Linear(width, self.features, bias=False)
        return nn.Sequential(nn.BatchNorm1d(width), joining, nn.BatchNorm1d(self.features))

    @torch.no_grad()
    def fit(self, faces: Faces) -> None:
        """Size the joining layer by what the backbone gives."""
        device = next(self.parameters()).device
        try:
            width = self.eval().outputs(faces.to(device)).shape[1]
        except (RuntimeError, AssertionError, AttributeError, TypeError, ValueError) as error:
            side = next(iter(faces.tensors().values())).shape[-1]
            raise UserError(
                f"The backbone must turn (N, 3, {side}, {side}) into one tensor, and does not "
                f"({gist(error)}). crop.size sets that side."
            ) from error
        self.neck = self._new_neck(width).to(device).eval()

    def task(self, phase: str) -> Task:
        return Identification(self)

    def outputs(self, faces: Faces) -> Tensor:
        """(N, D) what the backbones give, end to end."""
        outputs = []
        for stream, modality in zip(self.streams, self.modalities, strict=True):
            crops = faces.require(modality, "model=network")
            pictures = crops / 255 if modality == "rgb" else to_unit_range(crops, modality)
            pictures = 255 * pictures if isinstance(stream, Embedder) else standardise(pictures)
            outputs.append(stream(pictures.expand(-1, 3, -1, -1).contiguous()).flatten(1))
        return torch.cat(outputs, dim=1)

    def embed(self, faces: Faces) -> Tensor:
        """(N, D) before it is scaled to unit length."""
        return self.neck(self.outputs(faces)).float()

    def forward(self, faces: Faces) -> Tensor:
        with full_precision():
            return normalize(self.embed(faces))


class Identification(Task):
    """Naming the training people from augmented faces."""

    augment_all = mixed_precision = True

    def __init__(self, network: Network) -> None:
        self.network = network

    def needs(self, available: tuple[Modality, ...]) -> tuple[Modality, ...]:
        return self.network.inputs

    def as_input(self, faces: Faces) -> Faces:
        """The faces of `needs`, as the network reads them."""
        return faces

    @torch.no_grad()
    def prepare(self, people: int, sample: Sampler) -> None:
        embeddings = self.network.embed(self.as_input(next(sample(1))[0]))
        self.head = build_loss(
            self.network.loss, num_classes=people, embedding_size=embeddings.shape[1]
        ).to(embeddings.device)
        if isinstance(self.head, Softmax) and isinstance(self.network.neck, nn.Identity):
            # Random centres would first undo what a pretrained embedder knows.
            centres = torch.zeros_like(self.head.centres)
            for faces, subjects in sample(people * _FACES_TO_IMPRINT):
                centres.index_put_((subjects,), self.network(faces), accumulate=True)
            self.head.centres.copy_(normalize(centres + self.head.centres))

    def parameter_groups(self) -> list[Group]:
        streams: list[Group] = [(self.network.streams.parameters(), 1)]
        if isinstance(self.network.backbone, Embedder):
            streams = relative_rates(self.network.streams, _EMBEDDER_RATE)
        return [*streams, (self.network.neck.parameters(), 1), (self.head.parameters(), 1)]

    def loss(self, inputs: Any, subjects: Tensor) -> dict[str, Tensor]:
        return self.identify(self.network.embed(inputs), subjects)

    def identify(self, embeddings: Tensor, subjects: Tensor) -> dict[str, Tensor]:
        # A margin is lost in bfloat16's three digits.
        with torch.autocast(embeddings.device.type, enabled=False):
            figures = {"loss": self.head(embeddings, subjects)}
            if isinstance(self.head, Softmax):
                named = self.head.cosines(embeddings.detach()).argmax(1)
                figures["accuracy"] = (named == subjects).float().mean()
        return figures
