"""Choosing where tensors live."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rgbd_face.errors import UserError


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is the GPU when there is one; anything else must be `cpu`, `cuda` or `cuda:N`."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "auto":
        return torch.device(gpus[0] if gpus else "cpu")
    choices = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if str(name) not in choices:
        raise UserError(f"device={name} is not on this machine. Use auto, {', '.join(choices)}.")
    return torch.device(name)


@contextmanager
def deterministic(device: torch.device) -> Iterator[None]:
    """Make a GPU's sums add up in a fixed order, as a CPU's do, so that a seed fixes the result."""
    if device.type == "cpu" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
