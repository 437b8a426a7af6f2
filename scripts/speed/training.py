"""Training VaNaND, scoring probes, and preparing data that an earlier job has prepared."""

import os
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from sklearn.preprocessing import normalize
from torch import Tensor

from rgbd_face.datasets.face_set import FaceSet
from rgbd_face.datasets.manifest import Manifest
from rgbd_face.datasets.protocols import CrossSession
from rgbd_face.datasets.store import FaceStore
from rgbd_face.devices import deterministic
from rgbd_face.files.images import millimetres, write_picture
from rgbd_face.metrics.scores import Scores
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.pixels import Pixels
from rgbd_face.recognition.recognizer import Recognizer, VaNaND
from rgbd_face.simulation.dataset import SimulatedFaces
from rgbd_face.structures import Faces
from rgbd_face.training.fitting import Fitting
from rgbd_face.training.schedule import Schedule
from scripts.speed.bench import Bench, require

# KaspAROV's size. The thesis trains on half of its faces and tests on the other half.
PEOPLE, HALF, GALLERY = 108, 31_060, 16_000
SEED, CPU = 41, torch.device("cpu")


def many_faces(people: int, count: int, device: torch.device) -> Faces:
    """`count` faces in each of two sessions: slightly moved copies, as rendering takes minutes."""
    few = SimulatedFaces(subjects=people, frames=4, seed=SEED).load(Cropper(), CPU)
    first = torch.tensor((few.labels["session"] == "1").to_numpy())
    rows = torch.cat([s.nonzero()[torch.arange(count) % s.sum(), 0] for s in (first, ~first)])
    crops, draws = Faces(few.rgb, few.depth).to(device), torch.Generator().manual_seed(SEED)
    move = Augmenter(yaw=10, pitch=5, mirror=False)
    copies = Faces.cat([move(crops[part], draws).to(CPU) for part in rows.split(1024)])
    return Faces(copies.rgb, copies.depth, labels=few.labels.iloc[rows].reset_index(drop=True))


def vanand(bench: Bench, faces: Faces, pretraining: Faces) -> None:
    """From crops on the host to the last checkpoint, at default settings."""
    split, model = CrossSession().split(faces.labels, 0), VaNaND().to(bench.device)
    settings = (Schedule(), Augmenter(), FaceStore.of(pretraining), 0)
    with tempfile.TemporaryDirectory() as folder, deterministic(bench.device):
        fitting = Fitting(model, FaceStore.of(faces), split, *settings, Path(folder))
        with redirect_stdout(StringIO()):  # The progress bars would break up the table.
            timing = bench.time_once(fitting.run)
    # These are copies of the faces that it trained on, so this shows only that it learns.
    accuracy = fitting.histories["classify"][-1]["val_accuracy"]
    require(accuracy, 0.9, "VaNaND")
    given = f"{len(split.train):,} faces of {len(model.subjects)} people"
    outputs = f"names {accuracy:.1%} of held-out copies"
    least_bytes = sum(crops.nbytes for crops in faces[split.train].tensors().values())
    bench.show("VaNaND, three phases", given, 1, timing, None, outputs, least_bytes)


def scoring(bench: Bench, count: int, length: int, timed_peer: bool) -> None:
    """From random features to every metric, by each person's nearest gallery face."""
    draws = torch.Generator(bench.device).manual_seed(SEED)
    probes, gallery = (
        torch.rand(rows, length, generator=draws, device=bench.device) for rows in (count, GALLERY)
    )
    people, names = np.sort(np.arange(GALLERY) % PEOPLE), np.arange(PEOPLE).astype(str)
    model = Recognizer(Pixels(), NearestNeighbour())
    enrolled = Labelled(gallery, torch.tensor(people, device=bench.device))
    model.classifier.fit(enrolled, enrolled)

    def ours(features: Tensor) -> np.ndarray:
        return model.classify(features).cpu().numpy()

    def peer(features: Tensor) -> np.ndarray:
        unit, starts = normalize(gallery.cpu().numpy()), np.searchsorted(people, range(PEOPLE))
        blocks = (normalize(block.numpy()) @ unit.T for block in features.cpu().split(1024))
        return np.concatenate([np.maximum.reduceat(block, starts, 1) for block in blocks])

    def summary(side: Callable[[Tensor], np.ndarray]) -> Callable[[], object]:
        return lambda: Scores(side(probes), names, names[np.arange(count) % PEOPLE]).summary()

    near = np.abs(ours(probes[:256]) - peer(probes[:256])) <= 1e-5
    bench.compare(
        "scoring and metrics",
        f"{count:,} probes, {GALLERY:,} templates of {length:,}",
        1,
        summary(ours),
        {"numpy": summary(peer)} if timed_peer else None,
        f"{require(near.mean(), 1, 'scoring')} within 0.00001",
        probes.nbytes + gallery.nbytes + 4 * count * PEOPLE,
        rounds=1 if timed_peer or bench.on_gpu else 0,
    )


def write_manifest(faces: Faces, folder: Path) -> Manifest:
    table = faces.labels[["subject", "session"]].copy()
    for name, crops in (("rgb", faces.rgb), ("depth", millimetres(faces.depth))):
        table[name] = [f"{name}/{row}.png" for row in range(len(faces))]
        for path, crop in zip(table[name], crops, strict=True):
            write_picture(folder / path, crop)
    table.to_csv(folder / "manifest.csv", index=False)
    return Manifest(folder / "manifest.csv")


def second_job(bench: Bench, data: FaceSet, given: str) -> None:
    def load() -> Faces:
        return data.load(Cropper(), bench.device)

    def first_job() -> Faces:
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, RGBD_FACE_CACHE=empty):
            return load()

    first, second = load().tensors(), load().tensors()
    same = np.mean([torch.equal(first[name], second[name]) for name in first])
    outputs, peers = require(same, 1, "cached crops"), {"first job": first_job}
    bench.compare("data preparation, second job", given, 1, load, peers, outputs, rounds=1)


def run(bench: Bench) -> None:
    pretraining = SimulatedFaces("eurecom").load(Cropper(), CPU)
    # Ten times the people, each with as many faces, so that neither gets augmented copies.
    for people in (11, PEOPLE) if bench.on_gpu else (3, 30):
        faces = many_faces(people, round(HALF * people / PEOPLE), bench.device)
        vanand(bench, faces, pretraining)

    for count in (HALF // 10, HALF):
        scoring(bench, count, 405, timed_peer=not bench.on_gpu)
    scoring(bench, HALF if bench.on_gpu else HALF // 10, 4096, timed_peer=False)

    second_job(bench, SimulatedFaces(subjects=2, frames=30, seed=SEED), "120 simulated faces")
    for count in (200, 2000):
        with tempfile.TemporaryDirectory() as folder:
            data = write_manifest(faces[:count], Path(folder))
            second_job(bench, data, f"{count:,} faces as 64x64 PNG files")
