"""Tensors kept on disk under a hash of everything that they were computed from."""

import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
import torch
import xxhash
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from rgbd_face.files.atomic import replacing


def cache_folder() -> Path:
    return Path(os.environ.get("RGBD_FACE_CACHE") or platformdirs.user_cache_dir("rgbd_face"))


def fingerprint(*inputs: Any) -> str:
    """A hash of JSON values, in which tensors and paths stand for their content."""

    def content(value: Tensor | Path) -> str:
        if isinstance(value, Path):
            return xxhash.xxh3_128_hexdigest(value.read_bytes())
        raw = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        return f"{value.dtype}{tuple(value.shape)}{xxhash.xxh3_128_hexdigest(raw.data)}"

    return xxhash.xxh3_128_hexdigest(json.dumps(inputs, default=content, sort_keys=True).encode())


@cache
def code_fingerprint() -> str:
    """A hash of the package's source, so that an upgrade or an edit never meets stale results."""
    return fingerprint(sorted(Path(__file__).parents[1].rglob("*.py")))


def cached(kind: str, inputs: Any, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """What `compute` gives, on the CPU. It runs only if `inputs` are new to the cache."""
    path = cache_folder() / kind / f"{fingerprint(inputs, code_fingerprint())}.safetensors"
    try:
        return load_file(path)
    except (FileNotFoundError, SafetensorError):
        tensors = {name: value.cpu().contiguous() for name, value in compute().items()}
    with replacing(path) as scratch:
        save_file(tensors, scratch)
    return tensors


def erase_cached() -> int:
    """Delete all that `cached` has kept, half-written files included, and count it.

    Nothing in the cache says whose faces a file holds, so erasing one person means erasing all.
    """
    names = ("[0-9a-f]" * 32, ".partial-*")
    paths = [path for name in names for path in cache_folder().glob(f"*/{name}.safetensors")]
    for path in paths:
        path.unlink(missing_ok=True)
    return len(paths)
