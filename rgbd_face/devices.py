"""Choosing where tensors live."""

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
