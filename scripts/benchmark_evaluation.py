"""Peak memory and time of scoring at KaspAROV's size, on random features. Linux and macOS.

python scripts/benchmark_evaluation.py [--metric cosine] [--length 4096]
"""

import argparse
import resource
import sys
import time

import numpy as np
import torch

from rgbd_face.metrics.scores import Scores
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.pixels import Pixels
from rgbd_face.recognition.recognizer import Recognizer

PROBES, GALLERY, PEOPLE = 31_060, 16_000, 108


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--metric", default="cosine")
    parser.add_argument("--length", type=int, default=4096)
    arguments = parser.parse_args()
    probes, gallery = (torch.rand(count, arguments.length) for count in (PROBES, GALLERY))
    before, start = peak_megabytes(), time.process_time()

    model = Recognizer(Pixels(), NearestNeighbour(arguments.metric))
    enrolled = Labelled(gallery, torch.arange(GALLERY) % PEOPLE)
    model.classifier.fit(enrolled, enrolled)
    names = np.arange(PEOPLE).astype(str)
    Scores(model.classify(probes).numpy(), names, names[np.arange(PROBES) % PEOPLE]).summary()
    print(
        f"{PROBES} probes against {GALLERY} frames of {arguments.length} values, "
        f"{arguments.metric}: {peak_megabytes() - before:.0f} MB beyond the features, "
        f"{time.process_time() - start:.0f} s of CPU"
    )


if __name__ == "__main__":
    main()
