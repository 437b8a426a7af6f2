"""Teaching a copy of an embedder to give, for a poor picture, what it gives for the clear one."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from rgbd_face.ops.degradation import Draws, blend_faces, degrade_colour, misalignment, relight
from rgbd_face.ops.exposure import darkness_and_blur, expose
from rgbd_face.ops.regions import resample
from rgbd_face.recognition.embedder import Embedder
from rgbd_face.recognition.task import Group, Sampler, Task, relative_rates
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

_BANK = 512
# Of a batch, the share that is blended into new faces, so that more than a few people are learnt.
_BLENDED = 0.25
# The softmax takes cosines in deviations of impostors', times this; and the squared error's weight.
_SHARPNESS, _CLOSENESS = 1.8, 10


class Distillation(Task):
    """Knowledge distillation (Hinton, Vinyals and Dean 2015) on real faces. It needs no names."""

    mixed_precision = True
    bank: Tensor  # (B, D) clear faces' vectors, from which the student must tell each face.

    def __init__(self, teacher: Embedder, student: Embedder, data: Any) -> None:
        self.teacher, self.student, self.data = teacher, student, data

    def needs(self, available: tuple[Modality, ...]) -> tuple[Modality, ...]:
        return ("rgb",)

    @torch.no_grad()
    def prepare(self, people: int, sample: Sampler) -> None:
        self.mean, self.deviation = self.teacher.prior
        pictures = (faces.require("rgb", "adapting").float() for faces, _ in sample(_BANK))
        self.bank = torch.cat([normalize(self.teacher(rgb)) for rgb in pictures])[:_BANK]
        # The other layers' gradients would take half of the time, and add nothing.
        for weight in self.student.parameters():
            weight.requires_grad_(weight.ndim in (2, 4) and weight.shape[1] > 1)

    def parameter_groups(self) -> list[Group]:
        return relative_rates(self.student)

    def loss(self, inputs: Faces, subjects: Tensor) -> dict[str, Tensor]:
        assert inputs.rgb is not None
        draws = Draws.seeded(len(subjects), subjects.device)
        exactly = torch.autocast(subjects.device.type, enabled=False)
        with exactly:
            clear = inputs.rgb.float()
            clear = clear.where(draws.uniform() > _BLENDED, blend_faces(expose(clear), draws))
            moved = resample(expose(clear), misalignment(clear.shape[-1], draws))
            poor = expose(degrade_colour(relight(moved, draws), draws))
            # A face that is poor already has nothing to teach.
            worth = 1.01 - torch.maximum(*darkness_and_blur(inputs.rgb.float()))[:, 0]
        with torch.no_grad():
            goals = normalize(self.teacher(clear).float())
        vectors = normalize(self.student(poor).float())
        with exactly:
            bank, scale = torch.cat([self.bank.to(goals), goals]).T, _SHARPNESS / self.deviation
            shares = (scale * goals @ bank).softmax(1)
            confusion = cross_entropy(scale * vectors @ bank, shares, reduction="none")
            distance = (1 - (vectors * goals).sum(1)) / (1 - self.mean)
            return {"loss": (confusion + _CLOSENESS * distance) @ worth / worth.sum().clamp(min=1)}
