"""Time every stage and command beside its peer, and check that their outputs agree. Linux only.

    python scripts/benchmark.py [SUITE ...] [--device cuda] [--cores N] [--scratch DIR] [--profile]

It needs the dev extra, and the tests' data and weights in the folder that RGBD_FACE_SHARED names.
"""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

import cv2
import torch

import rgbd_face  # noqa: F401  It turns off the reports of the peers' onnxruntime too.

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # Some peers are the tests' references.

from scripts.speed.bench import COLUMNS, Bench, print_row  # noqa: E402

SUITES = [
    "predict",
    "photos",
    "detectors",
    "registration",
    "depth_chain",
    "descriptors",
    "training",
]
SUITES += ["network", "cleanup", "gallery", "commands"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=", ".join(SUITES))
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--scratch", type=Path, help="keep the simulated inputs here")
    parser.add_argument("--profile", action="store_true", help="show where our time goes")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    torch.set_num_threads(arguments.cores)
    os.environ["OMP_NUM_THREADS"] = str(arguments.cores)
    cv2.setNumThreads(arguments.cores)
    shared = Path(os.environ.get("RGBD_FACE_SHARED", ROOT.parent / "shared")).resolve()
    os.environ.setdefault("RGBD_FACE_WEIGHTS", str(shared / "weights"))

    with tempfile.TemporaryDirectory() as folder:
        os.environ["RGBD_FACE_CACHE"] = f"{folder}/cache"
        scratch = (arguments.scratch or Path(folder)).resolve()
        bench = Bench(arguments.device, arguments.cores, shared, scratch, arguments.profile)
        card = f", {torch.cuda.get_device_name(bench.device)}" if bench.on_gpu else ""
        print(f"torch {torch.__version__}, {bench.cores} cores{card}\n")
        columns = COLUMNS + ["Floor"] * bench.on_gpu
        print_row(*columns)
        print_row(*["---"] * len(columns))
        for name in arguments.suites:
            importlib.import_module(f"scripts.speed.{name}").run(bench)


if __name__ == "__main__":
    main()
