"""A world with known answers: a face is a patterned square that stands out in depth."""

import numpy as np
import pandas as pd
import torch
import yaml
from PIL import Image

from rgbd_face.bundle import Bundle
from rgbd_face.datasets.manifest import Manifest
from rgbd_face.detection.base import Detector, require
from rgbd_face.ops.cropping import Cropper
from rgbd_face.recognition.mapping import CrossModalMapping
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.structures import Detections

SIDE, LANE, FPS = 24, 60, 5
# A head that faces away is a little further off, in millimetres.
FACING, AWAY, WALL = 1500, 1520, 4000


class Squares(Detector):
    def __init__(self, shift: float = 0.0, backwards: bool = False):
        super().__init__()
        self.shift, self.backwards = shift, backwards

    def forward(self, frames):
        depth = require(frames, "depth", "squares")[:, 0]
        near = (depth > 0) & (depth < 2)
        frame, y, x = (near & ~near.roll(1, 1) & ~near.roll(1, 2)).nonzero().T
        boxes = torch.stack([x, y, x + SIDE, y + SIDE], dim=1) + self.shift
        facing = (depth[frame, y, x] < 1.51).float()
        found = Detections(frame, boxes, None, torch.ones_like(facing), facing=facing)
        return found[(frame * 1000 - x).argsort()] if self.backwards else found


def face(person):
    blocks = np.random.default_rng(person).integers(30, 226, (8, 8, 1))
    return blocks.repeat(3, 0).repeat(3, 1).repeat(3, 2)


def record(folder, people, frames=6, away=(), simulated=False, seen=None):
    """Each of `people`, a number, has a lane. `seen` gives the frames in which some of them are."""
    noise = np.random.default_rng(list(f"{folder.parent.name}/{folder.name}".encode()))
    for name in ("color", "depth"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for frame in range(frames):
        rgb = np.full((60, LANE * max(1, len(people)), 3), 128.0)
        depth = np.full(rgb.shape[:2], WALL, np.uint16)
        for lane, person in enumerate(people):
            if frame in (seen or {}).get(person, range(frames)):
                left = lane * LANE + 15 + frame % 4
                square = np.s_[18 : 18 + SIDE, left : left + SIDE]
                rgb[square], depth[square] = face(person), AWAY if person in away else FACING
        rgb = (rgb + noise.normal(0, 3, rgb.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(rgb).save(folder / "color" / f"{frame}.png", compress_level=0)
        Image.fromarray(depth).save(folder / "depth" / f"{frame}.png")
    lens = {"fx": 180, "fy": 180, "cx": rgb.shape[1] / 2, "cy": 30}
    keys = {"depth_scale": 1000, "registered": True, "fps": FPS, "color": lens}
    (folder / "camera.yaml").write_text(yaml.safe_dump(keys | {"simulated": simulated}))
    return folder


def untrained(seed=0, source="rgb"):
    """A random projection of the pixels, which tells the patterns apart."""
    torch.manual_seed(seed)
    mapping = CrossModalMapping(source, size=16, hidden=256, features="hidden")
    return Bundle(Cropper(16), Recognizer(mapping, NearestNeighbour()), simulated=False)


def photographs(folder, names, simulated=False):
    """A manifest with a picture of each of `names`, a dict from a person's number."""
    folder.mkdir(parents=True, exist_ok=True)
    for person in names:
        Image.fromarray(face(person).astype(np.uint8)).save(folder / f"{person}.png")
    table = pd.DataFrame({"subject": names.values(), "rgb": [f"{n}.png" for n in names]})
    table.assign(simulated=str(simulated)).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def type_in(out, **columns):
    table(out / "names.csv").assign(**columns).to_csv(out / "names.csv", index=False)


def who_is_where(out):
    """Each subject of the manifest, and the person whose pattern their crops show."""
    faces = Manifest(out / "manifest.csv").load(Cropper(SIDE), "cpu")
    patterns = torch.stack([torch.from_numpy(face(n)[..., 0]) for n in range(60)]).float()
    people = torch.cdist(faces.rgb[:, 0].flatten(1).float(), patterns.flatten(1)).argmin(1)
    return set(zip(faces.labels["subject"], people.tolist(), strict=True))


def forbid_reading(monkeypatch):
    def refuse(*_):
        raise AssertionError("a recording was opened")

    monkeypatch.setattr("rgbd_face.sources.Recording.open", refuse)


def files(folder):
    """The bytes of everything that a user sees in a folder."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(p): (folder / p).read_bytes() for p in paths if "/." not in f"/{p.as_posix()}"}
