"""Time the descriptor ops beside their peers, on the same simulated crops and the same cores.

    python scripts/benchmark_descriptors.py [--cores N] [--only WORD]

A peer gets a process per core, started and handed its crops before the clock runs. One core is
timed by CPU time, which other work on the machine disturbs less, and more cores by the wall clock.
"""

import argparse
import math
import multiprocessing
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from skimage.feature import hog as skimage_hog
from skimage.feature import local_binary_pattern
from skimage.filters.rank import entropy as skimage_entropy

from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.entropy import local_entropy
from rgbd_face.ops.gabor import REACH, SPREAD, gabor_magnitudes
from rgbd_face.ops.hog import hog
from rgbd_face.ops.intensity import to_unit_range
from rgbd_face.ops.lbp import lbp
from rgbd_face.recognition.recognizer import FACES_PER_PASS
from rgbd_face.simulation.dataset import SimulatedFaces

cv2.setNumThreads(1)
warnings.filterwarnings("ignore", "Applying `local_binary_pattern`")

BATCHES = (1, 32, 2048)
REPEATS = 5
CHECKED_CROPS, TOLERANCE = 64, 1e-4
WAVELENGTHS, ORIENTATIONS = (4, 5.7, 8, 11.3, 16), 8


def gabor_kernels(wavelength, angle):
    """Complex row and column kernels."""
    reach = math.ceil(REACH * SPREAD * wavelength)
    envelope = cv2.getGaussianKernel(2 * reach + 1, SPREAD * wavelength).ravel()
    phase = math.tau / wavelength * np.arange(-reach, reach + 1)
    return [envelope * np.exp(1j * phase * share) for share in (np.cos(angle), np.sin(angle))]


def parts(kernel):
    return kernel.real.astype(np.float32), kernel.imag.astype(np.float32)


ANGLES = np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS
BANK = [gabor_kernels(wavelength, angle) for wavelength in WAVELENGTHS for angle in ANGLES]
SEPARATE_KERNELS = [(parts(row), parts(column)) for row, column in BANK]


def opencv_gabor(crop, stride=1):
    """sepFilter2D, which is faster here than filter2D with getGaborKernel's kernels."""
    maps, kept = [], slice(stride // 2, None, stride)
    for rows, columns in SEPARATE_KERNELS:
        cos_cos, cos_sin, sin_cos, sin_sin = (
            cv2.sepFilter2D(crop, -1, row, column, borderType=cv2.BORDER_REPLICATE)[kept, kept]
            for row in rows
            for column in columns
        )
        maps.append(cv2.magnitude(cos_cos - sin_sin, cos_sin + sin_cos))
    return maps


class Case(NamedTuple):
    """Our op on (N, 1, 64, 64), and each peer's on one (64, 64) array.

    dithered: the crops are float32 with noise of one grey level, and not uint8.
    may_differ: share of the values that may be further apart than `TOLERANCE`.
    """

    ours: Callable
    peers: dict[str, Callable]
    dithered: bool = False
    may_differ: float = 0


CASES = {
    "entropy, 11x11": Case(
        lambda crops: local_entropy(crops, 11),
        {"scikit-image": lambda crop: skimage_entropy(crop, np.ones((11, 11), bool))},
    ),
    "HOG, 3x3 cells": Case(
        lambda crops: hog(crops, 21, 3),
        {"scikit-image": lambda crop: skimage_hog(crop, 9, (21, 21), (3, 3))},
    ),
    "HOG, 8x8 cells": Case(
        lambda crops: hog(crops, 8, 2),
        {"scikit-image": lambda crop: skimage_hog(crop, 9, (8, 8), (2, 2))},
    ),
    # Rounding decides a near tie, so dither makes those rare. The borders are padded differently.
    "LBP codes": Case(
        lambda crops: lbp(crops, 2)[:, 2:-2, 2:-2],
        {"scikit-image": lambda crop: local_binary_pattern(crop, 8, 2)[2:-2, 2:-2]},
        dithered=True,
        may_differ=1e-4,
    ),
    **{
        f"Gabor, 40 maps of {64 // stride}x{64 // stride}": Case(
            partial(
                gabor_magnitudes, wavelengths=WAVELENGTHS, orientations=ORIENTATIONS, stride=stride
            ),
            {"OpenCV": partial(opencv_gabor, stride=stride)},
            dithered=True,
        )
        for stride in (1, 4)
    },
}


def best_time(op, pieces, cores):
    """The fastest of a few runs over all the pieces, in seconds. Outputs are not kept."""
    clock, times = time.process_time if cores == 1 else time.perf_counter, []
    for _ in range(REPEATS):
        start = clock()
        for piece in pieces:
            op(piece)
        times.append(clock() - start)
    return min(times)


def time_peer(name, peer, cores, crops):
    return best_time(CASES[name].peers[peer], crops, cores)


def check(name, crops):
    case = CASES[name]
    output = case.ours(crops).flatten(1).numpy()
    for peer, op in case.peers.items():
        reference = np.array([op(crop) for crop in crops[:, 0].numpy()]).reshape(output.shape)
        differing = 1 - (np.abs(output - reference) <= TOLERANCE).mean()
        if differing > case.may_differ:
            raise SystemExit(f"{name} differs from {peer} in {differing:.3%} of its values")


def compare(name, crops, pool, cores):
    """Table rows for one op on one batch."""
    our_time = best_time(CASES[name].ours, crops.split(FACES_PER_PASS), cores)
    for peer in CASES[name].peers:
        shares = np.array_split(crops[:, 0].numpy(), cores)
        peer_time = max(pool.map(partial(time_peer, name, peer, cores), shares))
        each = 1e6 / len(crops)
        yield (
            f"| {name} | {len(crops)} | {our_time * each:.0f} | {peer} {peer_time * each:.0f} "
            f"| {peer_time / our_time:.1f}x |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=torch.get_num_threads())
    parser.add_argument("--only", default="", help="the cases whose name holds this word")
    arguments = parser.parse_args()
    cores = arguments.cores
    torch.set_num_threads(cores)
    torch.manual_seed(0)
    faces = SimulatedFaces(subjects=64, frames=16, seed=7).load(Cropper(), torch.device("cpu"))
    grey = (to_unit_range(faces.rgb, "rgb") * 255).round().byte()
    dithered = (grey + torch.rand(grey.shape)) / 256
    print(f"{cores} cores\n\n| Op | Crops | Ours, µs a crop | Peer, µs a crop | Speed-up |")
    print("|---|---|---|---|---|")
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        for name in (name for name in CASES if arguments.only.lower() in name.lower()):
            crops = dithered if CASES[name].dithered else grey
            check(name, crops[:: len(crops) // CHECKED_CROPS])
            for count in BATCHES:
                print(*compare(name, crops[:count], pool, cores), sep="\n", flush=True)


if __name__ == "__main__":
    main()
