from dataclasses import replace

import pytest
import torch
from pytorch_lightning import Callback

from rgbd_face.datasets.protocols import CrossSession
from rgbd_face.datasets.store import FaceStore
from rgbd_face.devices import deterministic
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.recognition.mapping import CrossModalMapping
from rgbd_face.recognition.phase import Phase
from rgbd_face.recognition.recognizer import VaNaND
from rgbd_face.training import checkpoints
from rgbd_face.training.examples import choose_examples
from rgbd_face.training.fitting import Fitting
from rgbd_face.training.schedule import Schedule
from rgbd_face.training.trainer import trainer_options

BRIEF = Phase(epochs=3, learning_rate=3e-3, batch_size=16)
SCHEDULE = Schedule(BRIEF, BRIEF, BRIEF, most_copies=66)


class Cut(Exception):
    pass


class Cutting(Callback):
    def __init__(self, phase):
        self.phase = phase

    def on_train_epoch_start(self, trainer, learner):
        if (learner.label, trainer.current_epoch) == (self.phase, 2) and not trainer.ckpt_path:
            raise Cut


def fit(faces, folder, device, cut=None, schedule=SCHEDULE, noise=0.2):
    model = VaNaND(CrossModalMapping(hidden=32, noise=noise)).to(device)
    store, split = FaceStore.of(faces), CrossSession().split(faces.labels, 0)
    trainer = trainer_options({"callbacks": [Cutting(cut)]}, device, 1)
    folder.mkdir(exist_ok=True)
    fitting = Fitting(model, store, split, schedule, Augmenter(), store, 0, folder, trainer)
    with deterministic(device):
        fitting.run()
    return fitting


@pytest.mark.parametrize("phase", ["finetune", "classify"])
def test_a_resumed_fit_equals_an_unbroken_one(faces, tmp_path, monkeypatch, device, phase):
    whole = fit(faces, tmp_path / "whole", device)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(Cut):
        fit(faces, tmp_path / "cut", device, cut=phase)
    resumed = fit(faces, tmp_path / "cut", device, cut=phase)
    assert resumed.model.device.type == device.type
    assert resumed.histories == whole.histories
    assert torch.equal(resumed.model(faces), whole.model(faces))


def test_an_epochs_figures_are_means_over_faces(faces, tmp_path, device):
    # A step this small learns nothing, and the last batch of the 102 faces is a short one.
    still = replace(SCHEDULE, classify=replace(BRIEF, learning_rate=1e-12))
    fitting = fit(faces, tmp_path, device, schedule=still)
    model, rows = fitting.model, fitting.split.gallery
    people = torch.tensor([model.subjects.index(name) for name in faces.labels["subject"]])
    held = choose_examples(rows, people[rows], 250, still, seed=0)[1]
    components = model.classifier.project(fitting.features(held))
    expected = model.classifier.task("classify").loss(components, people[held.rows].to(device))
    last = fitting.histories["classify"][-1]
    assert last["val_loss"] == pytest.approx(expected["loss"].item(), rel=1e-5)
    assert last["val_accuracy"] == pytest.approx(expected["accuracy"].item())
    assert last["train_accuracy"] * 102 == pytest.approx(round(last["train_accuracy"] * 102))


@pytest.mark.cuda
def test_a_gpu_learns_the_mapping_that_a_cpu_does(faces, tmp_path):
    cpu, gpu = (fit(faces, tmp_path / n, torch.device(n), noise=0) for n in ("cpu", "cuda"))
    for phase in ("pretrain", "finetune"):
        assert gpu.histories[phase][-1] == pytest.approx(cpu.histories[phase][-1], rel=0.01)
