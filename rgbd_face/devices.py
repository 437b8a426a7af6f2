"""Choosing where tensors live."""

import ctypes
import platform
import warnings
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


def can_antialias(pictures: torch.Tensor) -> bool:
    """CUDA's antialiased resizing fails on an empty batch."""
    return not (pictures.is_cuda and pictures.shape[0] == 0)


@contextmanager
def deterministic(device: torch.device) -> Iterator[None]:
    """Make a GPU's sums add up in a fixed order, as a CPU's do, so that a seed fixes the result."""
    if device.type == "cpu" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with warnings.catch_warnings():
            # Only a median's position can vary, and none is used.
            warnings.filterwarnings("ignore", "median CUDA with indices")
            yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextmanager
def full_precision() -> Iterator[None]:
    """Keep a GPU's convolutions in float32. By default they round their inputs to 10 bits."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Let the calling thread's tensor ops use this many cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """Have glibc keep the memory of one batch of frames for the next.

    By default it hands large blocks back at once, and faulting them in again takes a sixth of the
    time of a pass over a recording.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, mebibytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, mebibytes * 2**20)


def has_bfloat16(kind: str) -> bool:
    """Whether `cpu` or `cuda` computes in it, which about halves the time. Emulating is slower."""
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
