"""The peer of `predict`: PyAV, then YuNet-n and the embedder in onnxruntime, on every frame."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import onnxruntime
import pandas as pd
from sklearn.preprocessing import normalize

from rgbd_face.enrolment.store import open_gallery
from rgbd_face.files.boxes import BOX_COLUMNS
from scripts.speed.bench import Bench
from scripts.speed.inputs import EMBEDDER

Network = Callable[[np.ndarray], list[np.ndarray]]

_STRIDES, _MIN_SCORE = (8, 16, 32), 0.6
_TEMPLATE = np.array([(38.3, 51.7), (73.5, 51.5), (56.0, 71.7), (41.5, 92.4), (70.7, 92.2)])


def network(bench: Bench, name: str = "yunet_n_dynamic.onnx") -> Network:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = bench.cores
    # Otherwise the idle network's threads would take the cores from the busy one.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(bench.shared / "weights" / name, options)
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})


def find_faces(yunet: Network, bgr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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


class Namer:
    """Gives a face the name of the nearest mean. There is no threshold, and no stranger."""

    def __init__(self, bench: Bench, gallery: Path) -> None:
        with open_gallery(gallery, "read") as file:
            known = file.templates()
        means = pd.DataFrame(known.features.numpy()).groupby(known.labels["subject"].values).mean()
        self.names, self.features = means.index.tolist(), normalize(means.to_numpy())
        self.embedder = network(bench, EMBEDDER)

    def __call__(self, bgr: np.ndarray, points: np.ndarray) -> str:
        warp = cv2.estimateAffinePartial2D(points, _TEMPLATE, method=cv2.LMEDS)[0]
        crop = cv2.warpAffine(bgr, warp, (112, 112))
        pixels = cv2.dnn.blobFromImage(crop, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)
        return self.names[(self.features @ self.embedder(pixels)[0][0]).argmax()]


def name_faces(bench: Bench, paths: list[Path], gallery: Path, frames: int | None) -> pd.DataFrame:
    yunet, name, rows = network(bench), Namer(bench, gallery), []
    for path in paths:
        with av.open(path) as video:
            for number, frame in enumerate(islice(video.decode(video=0), frames)):
                bgr = frame.to_ndarray(format="bgr24")
                for (x, y, width, height), points in zip(*find_faces(yunet, bgr), strict=True):
                    rows.append((path.stem, number, x, y, x + width, y + height, name(bgr, points)))
    return pd.DataFrame(rows, columns=["recording", "frame", *BOX_COLUMNS, "subject"])
