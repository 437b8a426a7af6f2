"""The files that the examples speak of, made small from simulated people."""

import shutil
from pathlib import Path

import pandas as pd
import torch

import rgbd_face
from rgbd_face.detection.bodies import untrained_ssdlite
from tests.docs.shrinking import BRIEF_TRAINING
from tests.recognition.stand_in import save_stand_in
from tests.sources import writers

# What is made here, and the other names that examples give it.
ALIASES = {
    "sim": ("walks", "recordings", "tuesday"),
    "faces.csv": ("newcomers.csv", "others.csv", "faces/manifest.csv", "rap3df/manifest.csv"),
    "run": ("RUN", "sweeps/table1", "sweeps/controls"),
    "photos": ("people",),
    "labels.csv": ("sdk.csv",),
    "empty": ("KaspAROV", "EURECOM", "IIITD"),
}
# Their names for what the shared folder holds.
REAL = {
    "ict-facekit": "ict-facekit",
    "head.npz": "ict-facekit/head.npz",
    "london-faces": "london-faces",
    "portraits": "london-faces",
    "monday.jpg": "london-faces/001_neutral.jpg",
    "tuesday.jpg": "london-faces/001_smiling.jpg",
    "calib": "kinect-v2-calibration/196605135147",
}


class StandIns:
    def __init__(self, folder, shared):
        self.folder = folder
        _write_recordings(folder)
        _write_faces(folder)
        (folder / "empty").mkdir()
        save_stand_in(folder / "net.onnx")
        torch.save(untrained_ssdlite().state_dict(), folder / "ssdlite.pt")
        data, run = rgbd_face.Manifest(folder / "faces.csv"), folder / "run"
        rgbd_face.train(
            data=data, model=rgbd_face.VaNaND(), method="vanand", out=run, **BRIEF_TRAINING
        )
        rgbd_face.enroll(folder / "faces.csv", bundle=run / "bundle", gallery=folder / "people.db")

        self.paths = {path.name: path for path in folder.iterdir()}
        self.paths |= {alias: folder / name for name in ALIASES for alias in ALIASES[name]}
        self.paths |= {name: shared / "data" / path for name, path in REAL.items()}

    def supply(self, values):
        """Copy here each stand-in that a value names or lies within, and give their names."""
        copies = set()
        for name, original in self.paths.items():
            copy = Path(name)
            if not copy.exists() and any(Path(value).is_relative_to(copy) for value in values):
                copy.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if original.is_dir() else shutil.copy)(original, copy)
                copies.add(name)
        return copies


def _write_recordings(folder):
    alone = {"subjects": 1, "walkers": 1, "bystanders": 0, "frames": 2, "dark_spells": False}
    rgbd_face.simulate(folder / "sim", resolution=540, **alone)
    shutil.copy(folder / "sim/truth/faces.csv", folder / "labels.csv")
    walk, _ = rgbd_face.simulate(folder / "azure", format="azure", resolution=720, **alone)
    walk.rename(folder / "walk.mkv")
    writers.write_video(folder / "phone.mp4", [writers.color(n) for n in range(2)])
    writers.write_folder(folder / "frames", keys=None)
    writers.save(folder / "kinect2/color/0.png", writers.color(0, (1920, 1080)))
    writers.save(folder / "kinect2/depth/0.png", writers.depth(1, (512, 424)))


def _write_faces(folder):
    """photos/SUBJECT/SESSION/N.png, their depth, and faces.csv. The first person is 007."""
    faces = rgbd_face.SimulatedFaces(subjects=4, frames=4).load(
        rgbd_face.Cropper(), torch.device("cpu")
    )
    rows = []
    for number, face in enumerate(faces.labels.itertuples()):
        subject = f"{int(face.subject[-3:]) + 6:03d}"
        rgb = folder / f"photos/{subject}/{face.session}/{number}.png"
        depth = folder / f"depths/{number}.png"
        writers.save(rgb, faces.rgb[number].permute(1, 2, 0).numpy())
        writers.save(depth, (1000 * faces.depth[number, 0]).numpy().astype("uint16"))
        role = "gallery" if face.session == "1" else "probe"
        rows.append((subject, face.session, face.recording, role, rgb, depth, number % 2))
    columns = ["subject", "session", "recording", "role", "rgb", "depth", "pose"]
    table = pd.DataFrame(rows, columns=columns)
    table = table.assign(group=table["pose"], half=table["pose"], simulated="true")
    table.to_csv(folder / "faces.csv", index=False)
    files = table["rgb"].map(lambda path: path.relative_to(folder))
    pairs = pd.DataFrame({"first": files[:20], "second": files.shift(-4)[:20]})
    pairs.to_csv(folder / "pairs.csv", index=False)
