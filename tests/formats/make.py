"""Write the fixtures of a new format version: `python -m tests.formats.make tests/formats/v2`.

Those of an earlier version are never written again.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from rgbd_face import Bundle, Recognizer, SimulatedFaces, VaNaND, train
from rgbd_face.enrolment.store import open_gallery
from rgbd_face.inference.gallery_model import store_model, watchlist_of
from rgbd_face.inference.identification import load_identifier
from rgbd_face.ops.cropping import Cropper
from rgbd_face.recognition.forest import RandomForest
from rgbd_face.recognition.mapping import CrossModalMapping
from rgbd_face.recognition.neural import NeuralClassifier
from rgbd_face.recognition.rise import Rise
from rgbd_face.structures import Detections, Frames
from rgbd_face.training.schedule import Schedule


def answers(folder, pictures):
    """What a fixture's bundle and gallery make of `pictures`, each of which is one face."""
    bundle = Bundle.load(folder / "bundle", "cpu")
    frames = Frames(torch.tensor(pictures["rgb"]), torch.tensor(pictures["depth"]))
    rows = torch.arange(len(frames))
    boxes = torch.tensor([1.0, 1.0, 31.0, 31.0]).expand(len(rows), 4)
    features = bundle.model.features(bundle.cropper(frames, Detections(rows, boxes)))
    known = load_identifier(folder / "people.db", device="cpu")
    return {
        "features": features.numpy(),
        "scores": bundle.model.classify(features).numpy(),
        "similarities": known.watchlist.similarities(features, rows).numpy(),
        "threshold": np.array(known.threshold),
    }


def make(folder, model, size):
    data = SimulatedFaces(subjects=4, frames=2)
    with tempfile.TemporaryDirectory() as run:
        schedule, cropper = Schedule(most_copies=64), Cropper(size)
        train(data=data, pretraining=data, model=model, cropper=cropper, schedule=schedule, out=run)
        shutil.copytree(Path(run, "bundle"), folder / "bundle")
    bundle = Bundle.load(folder / "bundle", "cpu")
    # Not through `enroll`, which would record this machine's paths.
    with open_gallery(folder / "people.db", "create") as gallery:
        store_model(gallery, bundle)
        gallery.set(bundles='["bundle"]', simulated=True, false_alarm=0.05)
        labels = bundle.people.labels.assign(stranger=0, origin="simulated")
        labels["provenance"] = [json.dumps({"subject": name}) for name in labels["subject"]]
        gallery.add(replace(bundle.people, labels=labels))
        gallery.set(threshold=watchlist_of(gallery, bundle, ()).threshold)
    pictures = data.load(Cropper(32), torch.device("cpu"))[3::4].tensors()
    pictures = {name: pictures[name].numpy() for name in ("rgb", "depth")}
    np.savez_compressed(folder / "expected.npz", **pictures, **answers(folder, pictures))


if __name__ == "__main__":
    vanand = VaNaND(CrossModalMapping(size=16, hidden=4), NeuralClassifier(4, hidden=8))
    make(Path(sys.argv[1], "vanand"), vanand, 16)
    make(Path(sys.argv[1], "rise"), Recognizer(Rise(cells=2), RandomForest((5,), (1.0,))), 32)
