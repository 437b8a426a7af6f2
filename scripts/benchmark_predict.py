"""`predict` from file to names, beside PyAV, YuNet-n and the same embedder on every frame.

    OMP_NUM_THREADS=1 python scripts/benchmark_predict.py SIM BUNDLE GALLERY WEIGHTS

SIM is from `simulate format=azure`, BUNDLE from `train model=embedder embedder=dlib`, and GALLERY
holds the first session. WEIGHTS has yunet_n_dynamic.onnx and dlib_face_resnet.onnx. Times are CPU
time in this process, over all its threads, and include loading the networks but not the imports.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import onnxruntime
import pandas as pd
import torch

from rgbd_face import Bundle, predict
from rgbd_face.detection.depth import DepthDetector
from rgbd_face.detection.guided import GuidedDetector
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.gallery.store import open_gallery
from rgbd_face.sources import SourceSettings, find_recordings

_STRIDES, _MIN_SCORE = (8, 16, 32), 0.6


def network(path: Path) -> Callable[[np.ndarray], list[np.ndarray]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})


def find_faces(yunet: Callable, bgr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(K, 4) x, y, width, height, and (K, 5, 2) landmarks."""
    padded = cv2.copyMakeBorder(bgr, 0, -bgr.shape[0] % 32, 0, -bgr.shape[1] % 32, 0)
    outputs, boxes, points, scores = yunet(cv2.dnn.blobFromImage(padded)), [], [], []
    for level, stride in enumerate(_STRIDES):
        kind, sure, box, marks = (output[0] for output in outputs[level::3])
        score = np.sqrt(kind * sure)[:, 0]
        kept = np.flatnonzero(score >= _MIN_SCORE)
        cell = np.stack(np.divmod(kept, padded.shape[1] // stride)[::-1], axis=1)
        size = np.exp(box[kept, 2:]) * stride
        boxes.append(np.hstack([(cell + box[kept, :2]) * stride - size / 2, size]))
        points.append((cell[:, None] + marks[kept].reshape(-1, 5, 2)) * stride)
        scores.append(score[kept])
    boxes, points, scores = map(np.concatenate, (boxes, points, scores))
    best = list(cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), _MIN_SCORE, 0.3))
    return boxes[best], points[best]


def peer(paths: argparse.Namespace, source: Path, frames: int | None) -> pd.DataFrame:
    """Every face gets its nearest template's name: there is no threshold, and no stranger."""
    yunet = network(paths.weights / "yunet_n_dynamic.onnx")
    embedder = network(paths.weights / "dlib_face_resnet.onnx")
    with open_gallery(paths.gallery, "read") as gallery:
        known = gallery.templates()
    rows = []
    for recording in find_recordings(source):
        with av.open(recording.location) as video:
            for number, frame in enumerate(islice(video.decode(video=0), frames)):
                bgr = frame.to_ndarray(format="bgr24")
                for (x, y, width, height), points in zip(*find_faces(yunet, bgr), strict=True):
                    warp = cv2.estimateAffinePartial2D(points, paths.template, method=cv2.LMEDS)[0]
                    crop = cv2.dnn.blobFromImage(cv2.warpAffine(bgr, warp, (150, 150)), swapRB=True)
                    nearest = (known.features.numpy() @ embedder(crop)[0][0]).argmax()
                    name = known.labels["subject"][nearest]
                    rows.append((recording.name, number, x, y, x + width, y + height, name))
    return pd.DataFrame(rows, columns=["recording", "frame", *BOX_COLUMNS, "subject"])


def ours(kind: type, paths: argparse.Namespace, source: Path, frames: int | None) -> pd.DataFrame:
    keys = {"bundle": paths.bundle, "gallery": paths.gallery, "device": "cpu"}
    with tempfile.TemporaryDirectory() as out:
        predict(source, out, detector=kind(), settings=SourceSettings(max_frames=frames), **keys)
        return pd.read_csv(Path(out, "faces.csv"))


def accuracy(found: pd.DataFrame, truth: pd.DataFrame) -> str:
    pairs = truth.reset_index().merge(found, on=["recording", "frame"], suffixes=("", "_found"))
    x, y = ((pairs[f"{axis}1_found"] + pairs[f"{axis}2_found"]) / 2 for axis in "xy")
    hits = pairs[x.between(pairs["x1"], pairs["x2"]) & y.between(pairs["y1"], pairs["y2"])]
    right = hits["subject"] == hits["subject_found"]
    shares = (
        rows["index"].nunique() / len(truth)
        for rows in (hits, hits[right], hits[~right].dropna(subset="subject_found"))
    )
    return "found {:.1%}, named rightly {:.1%}, wrongly {:.1%}".format(*shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("sim", "bundle", "gallery", "weights"):
        parser.add_argument(name, type=Path)
    paths = parser.parse_args()
    paths.template = np.array(Bundle.load(paths.bundle, "cpu").cropper.template)
    truth, folder = pd.read_csv(paths.sim / "truth/faces.csv"), paths.sim / "session2"
    runners = {
        "peer": peer,
        "guided": partial(ours, GuidedDetector),
        "depth": partial(ours, DepthDetector),
    }
    for source, frames in ((find_recordings(folder)[0].location, 15), (folder, None)):
        names = [recording.name for recording in find_recordings(source)]
        seen = truth[truth["recording"].isin(names) & (truth["frame"] < (frames or np.inf))]
        count = seen.groupby(["recording", "frame"]).ngroups
        for name, run in runners.items():
            start = time.process_time()
            found = run(paths, source, frames)
            cost = (time.process_time() - start) / count
            verdict = accuracy(found, seen[seen["visible"] == 1])
            print(f"{count} frames, {name}: {1000 * cost:.0f} ms a frame; {verdict}", flush=True)


if __name__ == "__main__":
    main()
