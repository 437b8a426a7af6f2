"""Time the descriptor ops beside their peers, on the same simulated crops and the same cores.

    python scripts/benchmark_descriptors.py [--cores N]

A peer gets a process per core, started and handed its crops before the clock runs.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from skimage.feature import hog as skimage_hog
from skimage.filters.rank import entropy as skimage_entropy

from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.entropy import local_entropy
from rgbd_face.ops.hog import hog
from rgbd_face.ops.intensity import to_unit_range
from rgbd_face.recognition.recognizer import FACES_PER_PASS
from rgbd_face.simulation.dataset import SimulatedFaces

# Name: our op on (N, 1, 64, 64) uint8, and each peer's on one (64, 64) array.
CASES = {
    "entropy, 11x11": (
        lambda crops: local_entropy(crops, 11),
        {"scikit-image": lambda crop: skimage_entropy(crop, np.ones((11, 11), bool))},
    ),
    "HOG, 3x3 cells": (
        lambda crops: hog(crops, 21, 3),
        {"scikit-image": lambda crop: skimage_hog(crop, 9, (21, 21), (3, 3))},
    ),
}
BATCHES = (32, 2048)
REPEATS = 5


def best_time(work):
    """The fastest of a few runs, in seconds, and the result."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def time_peer(case, peer, crops):
    function = CASES[case][1][peer]
    return best_time(lambda: [function(crop) for crop in crops])


def compare(case, crops, pool, cores):
    """Table rows for one op on one batch."""
    ours, peers = CASES[case]
    our_time, output = best_time(lambda: [ours(part) for part in crops.split(FACES_PER_PASS)])
    output = torch.cat(output).flatten(1).numpy()
    for peer in peers:
        shares = np.array_split(crops[:, 0].numpy(), cores)
        timed = list(pool.map(time_peer, [case] * cores, [peer] * cores, shares))
        peer_time = max(seconds for seconds, _ in timed)
        reference = np.concatenate([result for _, result in timed]).reshape(len(crops), -1)
        difference = np.abs(output - reference).max()
        if difference > 1e-4:
            raise SystemExit(f"{case} differs from {peer} by {difference:g}")
        each = 1e6 / len(crops)
        yield (
            f"| {case} | {len(crops)} | {our_time * each:.0f} | {peer} {peer_time * each:.0f} "
            f"| {peer_time / our_time:.1f}x |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=torch.get_num_threads())
    cores = parser.parse_args().cores
    torch.set_num_threads(cores)
    faces = SimulatedFaces(subjects=64, frames=16, seed=7).load(Cropper(), torch.device("cpu"))
    crops = (to_unit_range(faces.rgb, "rgb") * 255).round().byte()
    print(f"{cores} cores\n\n| Op | Crops | Ours, µs a crop | Peer, µs a crop | Speed-up |")
    print("|---|---|---|---|---|")
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        for case in CASES:
            for count in BATCHES:
                print(*compare(case, crops[:count], pool, cores), sep="\n", flush=True)


if __name__ == "__main__":
    main()
