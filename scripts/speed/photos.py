"""Real photos to names and to embeddings, through each function that takes them."""

import shutil
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch

import rgbd_face
from rgbd_face.files.cache import uncached
from scripts.speed.bench import Bench
from scripts.speed.inputs import EMBEDDER, lfw_gallery, lfw_probes
from scripts.speed.onnx_pipeline import Namer

_MIDDLE = 125


def ours(bench: Bench, folder: Path) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        rgbd_face.predict(folder, out, gallery=lfw_gallery(bench), device=bench.device)
        return pd.read_csv(Path(out, "faces.csv"))


def peer(bench: Bench, folder: Path) -> pd.DataFrame:
    """OpenCV's YuNet-n, then the embedder in onnxruntime. It has no threshold."""
    yunet = cv2.FaceDetectorYN.create(
        str(bench.shared / "weights/yunet_n_dynamic.onnx"), "", (1, 1), 0.7
    )
    name, rows = Namer(bench, lfw_gallery(bench)), []
    for path in sorted(folder.iterdir()):
        bgr = cv2.imread(str(path))
        yunet.setInputSize(bgr.shape[1::-1])
        found = yunet.detect(bgr)[1]
        for x, y, width, height, *points, _ in () if found is None else found:
            subject = name(bgr, np.reshape(points, (5, 2)))
            rows.append((path.stem, x, y, x + width, y + height, subject))
    return pd.DataFrame(rows, columns=["recording", "x1", "y1", "x2", "y2", "subject"])


def right(faces: pd.DataFrame, photos: int) -> str:
    """The named person is the one in the middle."""
    central = faces.query(f"x1 < {_MIDDLE} < x2 and y1 < {_MIDDLE} < y2")
    is_right = central["recording"].str.rpartition("_")[0] == central["subject"]
    return f"{central['recording'][is_right].nunique() / photos:.1%}"


def functions(bench: Bench) -> None:
    files = sorted(lfw_probes(bench, 64).iterdir())
    embedder = rgbd_face.recognition.embedder.as_embedder(EMBEDDER).to(bench.device)
    detector = rgbd_face.FaceDetector().to(bench.device)
    keys = {"embedder": embedder, "device": bench.device}
    bench.compare("`verify`", "two photos", 1, partial(rgbd_face.verify, *files[:2], **keys))
    for size in (1, 64):
        given = f"{size} photos"
        bench.compare("`FaceDetector()`", given, size, partial(detector, files[:size]))
        bench.compare(
            "`embed`", given, size, uncached()(partial(rgbd_face.embed, files[:size], **keys))
        )

    people, number = bench.shared / "data/lfw/photos", count()
    with tempfile.TemporaryDirectory() as name:
        for person in sorted(people.iterdir())[-100:]:
            shutil.copytree(person, Path(name, "people", person.name))

        def enrol() -> None:
            rgbd_face.enroll(Path(name, "people"), gallery=Path(name, f"{next(number)}.db"), **keys)

        bench.compare("`enroll`", "400 photos", 400, enrol, rounds=1)


@torch.no_grad()
def run(bench: Bench) -> None:
    for photos in (16, 1218):
        folder = lfw_probes(bench, photos)
        own, theirs = partial(ours, bench, folder), partial(peer, bench, folder)
        outputs = f"named rightly {right(own(), photos)} (peer {right(theirs(), photos)})"
        peers = None if bench.on_gpu else {"OpenCV and onnxruntime": theirs}
        bench.compare("`predict`", f"{photos:,} photos", photos, own, peers, outputs, rounds=2)
    functions(bench)
