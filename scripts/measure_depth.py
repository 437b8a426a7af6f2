"""Each depth cleanup's error against noise-free simulated depth.

    python scripts/measure_depth.py [--seeds 100 101 102] [--frames 20]

Simulated Kinect v2 recordings are written, read back and registered. Whole frames are cleaned as
`inspect` does, and face crops as training does.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from rgbd_face.ops.cropping import HEAD_REACH
from rgbd_face.ops.depth_cleanup import KeepDepth, MedianCleanup
from rgbd_face.ops.depth_enhancement import LayeredBilateral, MarkovRandomField
from rgbd_face.ops.regions import box_regions
from rgbd_face.ops.roi import roi_align
from rgbd_face.simulation.recordings import simulate
from rgbd_face.sources import find_recordings

CLEANUPS: dict[str, nn.Module] = {
    "none": KeepDepth(),
    **{f"median {size}x{size}": MedianCleanup(size=size) for size in (3, 5, 9)},
    "mrf": MarkovRandomField(),
    "bilateral": LayeredBilateral(),
}
# An error beyond this, in metres, is a pixel given to the wrong surface.
GROSS = 0.05


def samples(seed: int, frames: int) -> Iterator[tuple[str, Tensor, Tensor, Tensor]]:
    """The kind of picture, then its colour, measured depth and true depth."""
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        simulate(out, subjects=2, frames=frames, fps=5, seed=seed, device="cpu")
        faces = pd.read_csv(out / "truth" / "faces.csv").query("visible == 1")
        for recording in find_recordings(out):
            take = Path(recording.name).name
            archive = np.load(out / "truth" / f"{take}.npz")
            for number, frame in enumerate(recording.open().batches(1)):
                assert frame.rgb is not None
                assert frame.depth is not None
                truth = torch.from_numpy(archive[f"{number:06d}"].astype("f4"))[None, None] / 1000
                if number == 0:
                    yield "frames", frame.rgb, frame.depth, truth
                seen = faces[(faces.recording == take) & (faces.frame == number)]
                columns = torch.tensor(seen[["x1", "y1", "x2", "y2", "distance_m"]].to_numpy("f4"))
                if len(seen):
                    where = torch.zeros(len(seen), dtype=torch.long), box_regions(columns[:, :4])
                    keep = columns[:, 4:] + torch.tensor([-HEAD_REACH, HEAD_REACH])
                    depths = (roi_align(d, *where, 64, keep) for d in (frame.depth, truth))
                    yield "faces", roi_align(frame.rgb, *where, 64).round().byte(), *depths


def measure(cleanup: nn.Module, rgb: Tensor, depth: Tensor, truth: Tensor) -> dict[str, float]:
    """Errors are over the pixels that the sensor measured, so that all options score the same."""
    cleaned = cleanup(depth, rgb)
    error = (cleaned - truth)[(depth > 0) & (truth > 0)].abs()
    return {
        "mean error (mm)": 1000 * float(error.mean()),
        "RMS error (mm)": 1000 * float(error.square().mean().sqrt()),
        "median error (mm)": 1000 * float(error.median()),
        "over 5 cm (%)": 100 * float((error > GROSS).float().mean()),
        "holes (%)": 100 * float((cleaned[truth > 0] == 0).float().mean()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    parser.add_argument("--frames", type=int, default=20)
    arguments = parser.parse_args()
    kinds = defaultdict(list)
    for seed in arguments.seeds:
        for kind, *images in samples(seed, arguments.frames):
            kinds[kind].append(images)
    for kind, rows in kinds.items():
        images = [torch.cat(column) for column in zip(*rows, strict=True)]
        table = {name: measure(cleanup, *images) for name, cleanup in CLEANUPS.items()}
        print(f"\n{len(images[0])} simulated {kind}\n{pd.DataFrame(table).T.round(2).to_string()}")


if __name__ == "__main__":
    main()
