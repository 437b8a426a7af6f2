"""An epoch of `model=network`, beside a plain torch loop on the same backbone and faces."""

import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import torch
from pytorch_lightning import Trainer

import rgbd_face
from rgbd_face.datasets.store import FaceStore
from rgbd_face.devices import has_bfloat16
from rgbd_face.ops.relief import resize
from rgbd_face.structures import Faces
from rgbd_face.training.fitting import Fitting
from scripts.speed.bench import Bench, Timing
from scripts.speed.training import many_faces

_PEOPLE = 16


def ours(bench: Bench, faces: Faces, batch: int) -> float:
    """Seconds in Lightning's `fit`: reading, augmenting, stepping and the checkpoint."""
    network = rgbd_face.Network(rgbd_face.TimmBackbone("resnet18"))
    model = rgbd_face.Recognizer(network, rgbd_face.Matcher()).to(bench.device)
    learn = rgbd_face.Phase(1, 4e-3, batch_size=batch)
    schedule = rgbd_face.Schedule(learn=learn, validation_share=0.01, most_enrolled=_PEOPLE)
    split, fit, seconds = rgbd_face.CrossSession().split(faces.labels, 0), Trainer.fit, []

    def timed_fit(*arguments, **keys) -> None:
        seconds.append(bench.seconds(lambda: fit(*arguments, **keys)))

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(Trainer, "fit", timed_fit),
        redirect_stdout(StringIO()),
        redirect_stderr(StringIO()),
    ):
        settings = schedule, network.augmenter(None), None, 0, Path(folder)
        Fitting(model, FaceStore.of(faces), split, *settings).run()
    return seconds[0]


def plain(bench: Bench, rgb: torch.Tensor, batch: int) -> float:
    """In the same precision and memory format, with no augmenting and no checkpoint."""
    backbone = rgbd_face.TimmBackbone("resnet18")
    network = torch.nn.Sequential(backbone, torch.nn.Linear(512, _PEOPLE))
    network.to(bench.device, memory_format=torch.channels_last)
    optimizer, kind = torch.optim.AdamW(network.parameters(), fused=True), bench.device.type
    rgb, people = rgb.to(bench.device), torch.arange(len(rgb), device=bench.device) % _PEOPLE

    def epoch() -> None:
        for rows in torch.randperm(len(rgb)).split(batch):
            with torch.autocast(kind, torch.bfloat16, has_bfloat16(kind)):
                loss = torch.nn.functional.cross_entropy(network(rgb[rows] / 255), people[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return bench.seconds(epoch)


def run(bench: Bench) -> None:
    side, count, batch = (112, 32_768, 512) if bench.on_gpu else (64, 3200, 64)
    faces = many_faces(_PEOPLE, count, bench.device)
    rgb = torch.cat([resize(part.float(), side).byte() for part in faces.rgb.split(1024)])
    faces = Faces(rgb=rgb, labels=faces.labels)
    rounds = [(ours(bench, faces, batch), plain(bench, rgb[:count], batch)) for _ in range(2)]
    own, peer = (Timing(first, 0, [later]) for first, later in zip(*rounds, strict=True))
    given = f"{count:,} faces of {side} px"
    bench.show("`model=network`, ResNet-18", given, count, own, {"plain torch": peer})
