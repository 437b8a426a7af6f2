"""What `fusion` learns from a simulated crowd, each under a Lightning Trainer of its own."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from tqdm import tqdm

from rgbd_face.ops.degradation import Draws, degrade_colour, degrade_depth, misalignment, relight
from rgbd_face.ops.regions import resample
from rgbd_face.recognition.embedder import infrared_as_colour
from rgbd_face.recognition.streams import HEAD_FEATURES, FaceWindow, HeadNetworks
from rgbd_face.structures import Faces
from rgbd_face.training.trainers import quiet_trainer

# Each person of the crowd has this many faces in a row on each of two days, a frontal one first.
VIEWS_A_DAY = 3
VIEWS = 2 * VIEWS_A_DAY
# Shares of the examples: in infrared, with colour only where there is depth, and without depth.
_INFRARED, _CUT_OUT, _NO_DEPTH = 0.1, 0.5, 0.15
# Cosines are multiplied by this before the softmax over people.
_SHARPNESS = 16


def draw_examples(crowd: Faces, rows: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Degraded colour and depth of (n,) `rows`, on the device of `draws`."""
    faces = crowd[rows].to(draws.generator.device)
    assert faces.rgb is not None
    assert faces.depth is not None
    assert faces.ir is not None
    grid = misalignment(faces.rgb.shape[-1], draws)
    rgb, ir = resample(torch.cat([faces.rgb.float(), faces.ir.float()], 1), grid).split([3, 1], 1)
    depth = resample(faces.depth.float(), grid, faces.depth > 0)
    within_reach = (rgb > 0).any(1, keepdim=True)
    # Colour that was registered to the depth camera is black wherever depth is missing.
    rgb = rgb * ((depth > 0) | (draws.uniform() > _CUT_OUT))
    rgb = degrade_colour(relight(rgb, draws), draws)
    rgb = rgb.where(draws.uniform() > _INFRARED, infrared_as_colour(ir))
    return (rgb * within_reach).round(), degrade_depth(depth, draws)


class Lesson(LightningModule, ABC):
    """AdamW on random examples of `crowd`, which stays on the host."""

    title: str

    def __init__(self, crowd: Faces) -> None:
        super().__init__()
        self.crowd = crowd

    @abstractmethod
    def loss(self, rgb: Tensor, depth: Tensor, people: Tensor) -> Tensor: ...

    @abstractmethod
    def parameter_groups(self) -> list[dict[str, Any]]: ...

    def run(self, steps: int, batch_size: int, seed: int, device: torch.device) -> None:
        self.draws = Draws(batch_size, torch.Generator(device).manual_seed(seed))
        order = torch.Generator().manual_seed(seed)
        rows = torch.randint(len(self.crowd), (steps, batch_size), generator=order)
        with quiet_trainer(device, max_steps=steps, barebones=True) as trainer:
            batches = tqdm(rows.numpy(), self.title, leave=False, mininterval=2)
            trainer.fit(self.train(), iter(batches))
        self.to(device).eval().zero_grad()  # Lightning leaves it on the CPU.

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        rows = torch.from_numpy(batch)
        examples = draw_examples(self.crowd, rows, self.draws)
        return self.loss(*examples, rows.to(self.device) // VIEWS)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        groups = self.parameter_groups()
        optimizer = torch.optim.AdamW(groups, fused=True)
        # The schedule divides by zero when it has too few steps to warm up in.
        steps = max(self.trainer.max_steps, 20)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, [g["lr"] for g in groups], steps, pct_start=0.1, cycle_momentum=False
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def half_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it, which about halves the time. Elsewhere it is slower."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(False))
    return torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())


class TellingApart(Lesson):
    """The head networks learn to name the crowd's people."""

    title = "learning heads"

    def __init__(self, crowd: Faces, networks: HeadNetworks, learning_rate: float) -> None:
        super().__init__(crowd)
        self.networks, self.learning_rate = networks, learning_rate
        self.people = nn.Parameter(0.01 * torch.randn(2, len(crowd) // VIEWS, HEAD_FEATURES))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.parameters(), "lr": self.learning_rate, "weight_decay": 0.05}]

    def loss(self, rgb: Tensor, depth: Tensor, people: Tensor) -> Tensor:
        relief = self.networks.relief(depth)
        both = self.networks.with_colour(relief * (self.draws.uniform() > _NO_DEPTH), rgb)
        with half_precision(self.device):
            vectors = torch.stack([self.networks.appearance(both), self.networks.shape(relief)])
        cosines = vectors @ normalize(self.people, dim=2).mT
        return cross_entropy(_SHARPNESS * cosines.flatten(0, 1), people.repeat(2))


class Adapting(Lesson):
    """An embedder learns to give, for any view, what it first gave for the clear frontal ones."""

    title = "adapting the embedder"
    goals: Tensor

    def __init__(self, crowd: Faces, window: FaceWindow, learning_rate: float) -> None:
        super().__init__(crowd)
        self.window, self.learning_rate = window, learning_rate
        assert crowd.rgb is not None
        device = window.grid.device
        with torch.no_grad(), half_precision(device):
            frontal = [window(rgb.to(device).float()) for rgb in crowd.rgb[::VIEWS_A_DAY].split(32)]
        goals = torch.cat(frontal).unflatten(0, (-1, 2)).mean(1)
        self.register_buffer("goals", normalize(goals))

    def parameter_groups(self) -> list[dict[str, Any]]:
        # A step is a share of each layer's own size, so one rate suits networks of any scale.
        return [
            {"params": [p], "lr": self.learning_rate * size, "weight_decay": 0}
            for p in self.parameters()
            if (size := float(p.detach().square().mean().sqrt()))
        ]

    def loss(self, rgb: Tensor, depth: Tensor, people: Tensor) -> Tensor:
        with half_precision(self.device):
            vectors = self.window(rgb)
        return (vectors - self.goals[people]).square().mean() / self.goals.var(0).mean()
