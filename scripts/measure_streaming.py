"""Peak memory of opening, splitting and reading a manifest of tiny pictures.

Usage: python scripts/measure_streaming.py FOLDER COUNT. The pictures are made in FOLDER and kept.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import torch

from rgbd_face.datasets.manifest import Manifest
from rgbd_face.datasets.protocols import Auto
from rgbd_face.datasets.validation import Part
from rgbd_face.ops.cropping import Cropper

_FACES_EACH, _SIDE = 100, 8


def write_manifest(folder: Path, count: int) -> Path:
    manifest = folder / f"{count}.csv"
    if not manifest.exists():
        rng = np.random.default_rng(0)
        folder.mkdir(parents=True, exist_ok=True)
        with manifest.open("w") as file:
            file.write("subject,session,rgb\n")
            for row in range(count):
                person, number = divmod(row, _FACES_EACH)
                (picture := folder / f"{person}/{number}.ppm").parent.mkdir(exist_ok=True)
                picture.write_bytes(b"P6 %d %d 255\n" % (_SIDE, _SIDE) + rng.bytes(3 * _SIDE**2))
                file.write(f"{person},{1 + (number == 0)},{person}/{number}.ppm\n")
    return manifest


def report(step: str) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # As Linux counts it.
    print(f"{step:<10} peak {peak:5.0f} MB, {time.process_time():5.0f} s of CPU", flush=True)


if __name__ == "__main__":
    data = Manifest(write_manifest(Path(sys.argv[1]), int(sys.argv[2])))
    report("imports")
    store = data.open(Cropper(16), torch.device("cpu"))
    report("open")
    split = Part().split(Auto(), store.labels, 0)
    report("split")
    for rows in split.train[torch.randperm(len(split.train))].split(256):
        store.read(rows)
    report("one epoch")
