"""`model=fusion embedder=dlib` on RAP3DF: what each part adds, the controls, and strangers.

    RGBD_FACE_WEIGHTS=SHARED/weights python scripts/measure_fusion.py SHARED [TABLE ...]

SHARED is the tests' data folder. Figures are in percent, and intervals resample people.
"""

import argparse
import copy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from hydra.utils import instantiate
from omegaconf import OmegaConf
from rgbd_face.gallery.calibration import calibrate
from rgbd_face.gallery.matching import Matcher
from torch import Tensor

from rgbd_face import Manifest, Recognizer, Scores, fusion
from rgbd_face.cli.main import config_folder
from rgbd_face.datasets.geometry import read_geometry
from rgbd_face.detection.base import Detector
from rgbd_face.detection.depth import DepthDetector
from rgbd_face.detection.guided import GuidedDetector
from rgbd_face.enrolment.templates import Templates
from rgbd_face.files.images import read_map, read_rgb
from rgbd_face.metrics.identification import subject_interval
from rgbd_face.ops.cropping import Cropper, face_median, usual_landmarks
from rgbd_face.ops.regions import box_regions
from rgbd_face.ops.turning import HeadTurner
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.embedder import Embedding
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.soft_nearest import SoftNearest
from rgbd_face.structures import Detections, Faces, Frames, Intrinsics
from rgbd_face.training.examples import choose_examples
from rgbd_face.training.schedule import Schedule

MANIFESTS = {"As captured": "manifest", "Far": "manifest_far", "Dark": "manifest_dark"}
DETECTORS = {"guided": GuidedDetector, "depth": DepthDetector}
LENS = Intrinsics(366, 366, 59, 74, 119, 149)
COLOUR, BARE = {"modalities": ("rgb",)}, {"views": 0, "full_trust": 0, "copies": False}
MODELS = {"embedder": None, "fusion": {}}
# Each step adds one part to the step before. None is `model=embedder`.
STEPS = {
    "`model=embedder`": None,
    "Even exposure, whitening from the simulator": COLOUR
    | BARE
    | {"weights": {"adapted": 0, "appearance": 0}},
    "+ the adapted embedder": COLOUR | BARE | {"weights": {"appearance": 0}},
    "+ the appearance network, on colour": COLOUR | BARE,
    "+ depth": BARE,
    "+ whitening from the gallery": {"full_trust": 0, "copies": False},
    "+ fading by quality: what `predict` uses": {"copies": False},
    "+ turned views of the gallery: `model=fusion`": {},
}


class Bench:
    def __init__(self, shared: Path) -> None:
        self.data = shared / "data"
        self.embedder = instantiate(OmegaConf.load(config_folder() / "embedder" / "dlib.yaml"))
        self.table = Manifest(self.data / "rap3df" / "manifest.csv").table()
        self.is_probe = (self.table["role"] == "probe").to_numpy()
        self.people = torch.tensor(pd.factorize(self.table["subject"][self.is_probe])[0])
        self.is_test = torch.tensor((self.table["half"][self.is_probe] == "test").to_numpy())
        self.scenes = cache(self._scenes)
        self._hits: dict[str, dict[str, Tensor]] = {}

    def _scenes(self, manifest: str, control: str = "") -> tuple[Frames, Detections]:
        table = Manifest(self.data / "rap3df" / f"{manifest}.csv").table()
        rgb = torch.stack([read_rgb(Path(path)) for path in table["rgb"]])
        depth = torch.stack([read_map(Path(path)) for path in table["depth"]]) / 1000
        scene = Frames(rgb, depth, intrinsics=LENS), read_geometry(table)
        if control in DETECTORS:
            return detect(DETECTORS[control](), *scene)
        return blank(*scene) if control else scene

    def model(self, settings: dict | None, rows: np.ndarray, control: str = "") -> Recognizer:
        """Fitted on the gallery captures among `rows`."""
        if settings is None:
            return Recognizer(Embedding(copy.deepcopy(self.embedder)), NearestNeighbour())
        real = {
            "head_model": self.data / "ict-facekit/head.npz",
            "photos": self.data / "london-faces",
        }
        settings = real | settings
        classifier = SoftNearest() if settings.pop("copies", True) else NearestNeighbour()
        model = Recognizer(fusion(self.embedder, **settings), classifier)
        torch.manual_seed(0)
        model.descriptor.fit(self.faces(model, "manifest", rows & ~self.is_probe, control))
        return model

    def faces(self, model: Recognizer, manifest: str, rows: np.ndarray, control: str = ""):
        frames, found = self.scenes(manifest, control)
        cropper, chosen = model.descriptor.cropper(Cropper()), np.flatnonzero(rows)
        crops = [cropper(frames, part) for part in found[chosen].batches(32)]
        faces = replace(crops[0].cat(crops), labels=self.table[rows].reset_index(drop=True))
        if found.scores is not None:  # A face that was missed has no pixels.
            for images in faces.tensors().values():
                images[found.scores[chosen] == 0] = 0
        return faces

    def hits(self, settings: dict | None, control: str = "") -> dict[str, Tensor]:
        """For each manifest, (probes,) 1 where the true person ranks first."""
        if (key := repr((settings, control))) not in self._hits:
            model = self.model(settings, ~self.is_probe, control)
            enrol(model, self.faces(model, "manifest", ~self.is_probe, control))
            self._hits[key] = {}
            for name, manifest in MANIFESTS.items():
                scores = model(self.faces(model, manifest, self.is_probe, control))
                right = self.scores(scores, model.subjects).ranks == 1
                if (sure := self.scenes(manifest, control)[1].scores) is not None:
                    right &= sure[torch.tensor(self.is_probe)] > 0
                self._hits[key][name] = right.double()
        return self._hits[key]

    def scores(self, cosines: Tensor, subjects: list[str]) -> Scores:
        names = self.table["subject"].to_numpy(dtype=str)
        return Scores(cosines.numpy(), np.array(subjects), names[self.is_probe])

    def span(self, values: Tensor, sign: str = "") -> str:
        low, high = subject_interval(values, self.people)
        return f"{100 * values.mean():{sign}.1f} ({100 * low:{sign}.1f} to {100 * high:{sign}.1f})"

    def compare(self, name: str, hits: dict[str, Tensor], base: dict[str, Tensor] | None) -> None:
        cells = [
            f"{100 * h.mean():.1f}" + (f", {self.span(h - base[m], '+')}" if base else "")
            for m, h in hits.items()
        ]
        row(name, *cells, " / ".join(f"{100 * h[self.is_test].mean():.1f}" for h in hits.values()))


def enrol(model: Recognizer, gallery: Faces) -> None:
    """Fit the classifier as `train` does, on one capture of each person."""
    subjects, names = pd.factorize(gallery.labels["subject"], sort=True)
    model.subjects, subjects = list(names), torch.tensor(subjects)
    wanted = model.classifier.images_per_person if isinstance(model.classifier, SoftNearest) else 0
    examples, _ = choose_examples(
        torch.arange(len(gallery)), subjects, wanted, Schedule(), 0, False
    )
    views = examples.stream(gallery, HeadTurner(yaw=60, pitch=40, roll=8), model.device)
    features = Labelled(
        torch.cat([model.features(part) for part in views]), subjects[examples.rows]
    )
    model.classifier.fit(features, features)


def blank(frames: Frames, found: Detections) -> tuple[Frames, Detections]:
    """Each face box becomes a plain card, as bright and as far as the face was."""
    x1, y1, x2, y2 = found.boxes.T[..., None, None, None]
    y, x = (torch.arange(side) + 0.5 for side in frames.rgb.shape[2:])
    inside = (x > x1) & (x < x2) & (y[:, None] > y1) & (y[:, None] < y2)
    level, distance = (
        face_median(maps, found.frame, box_regions(found.boxes))[:, None, None, None]
        for maps in (frames.rgb.float().mean(1, keepdim=True), frames.depth)
    )
    rgb, depth = frames.rgb.where(~inside, level.byte()), frames.depth.where(~inside, distance)
    return replace(frames, rgb=rgb, depth=depth), found


@torch.no_grad()
def detect(detector: Detector, frames: Frames, given: Detections) -> tuple[Frames, Detections]:
    """The best face in each picture alone. A miss has a score of 0."""
    faces = []
    for number in range(len(frames)):
        detector.reset()
        found = detector(frames[number])
        best = found[int(found.scores.argmax())] if len(found) else given[number]
        score = best.scores if len(found) else torch.zeros(1)
        landmarks = usual_landmarks(best.boxes) if best.landmarks is None else best.landmarks
        faces.append(Detections(torch.tensor([number]), best.boxes, landmarks, score))
    return frames, Detections.merge(faces)


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def headline(bench: Bench) -> None:
    for name, settings in MODELS.items():
        hits = bench.hits(settings).values()
        row(name, *map(bench.span, hits))
        for half, rows in (("tune", ~bench.is_test), ("test", bench.is_test)):
            row(f"{name}, `half={half}`", *(f"{100 * h[rows].mean():.1f}" for h in hits))
    bench.compare("Fusion, against the embedder", bench.hits({}), bench.hits(None))


def ablation(bench: Bench) -> None:
    before = None
    for name, settings in STEPS.items():
        bench.compare(name, bench.hits(settings), before)
        before = bench.hits(settings)
    bench.compare("Without depth", bench.hits(COLOUR), before)
    bench.compare("Depth alone", bench.hits({"modalities": ("depth",)}), before)


def built_in(bench: Bench) -> None:
    plain = bench.hits({"head_model": None, "photos": None})
    bench.compare("Built-in heads, against real ones", plain, bench.hits({}))
    bench.compare("Built-in heads, against the embedder", plain, bench.hits(None))


def blanked(bench: Bench) -> None:
    for name, settings in MODELS.items():
        bench.compare(name, bench.hits(settings, "blanked"), None)


def detected(bench: Bench) -> None:
    for detector in DETECTORS:
        found = (bench.scenes(m, detector)[1].scores.numpy() > 0 for m in MANIFESTS.values())
        row(f"Found by {detector}", *(f"{100 * seen[bench.is_probe].mean():.1f}" for seen in found))
        for name, settings in MODELS.items():
            bench.compare(f"{detector}, {name}", bench.hits(settings, detector), None)


def strangers(bench: Bench) -> None:
    """Each half is enrolled in turn. The model and the threshold see nothing of the other half."""
    for name, settings in MODELS.items():
        for half in ("tune", "test"):
            ours = (bench.table["half"] == half).to_numpy()
            model, enrolled = bench.model(settings, ours), ours & ~bench.is_probe
            faces = bench.faces(model, "manifest", enrolled)
            people = Templates.of(model.features(faces), faces.labels)
            whiten = model.descriptor.needs_whitening
            matcher, stranger = Matcher(people, whiten=whiten), ~ours[bench.is_probe]
            for title, manifest in MANIFESTS.items():
                probes = model.features(bench.faces(model, manifest, bench.is_probe))
                cosines = matcher.scores(probes, torch.arange(len(probes)))
                scores = bench.scores(cosines, matcher.subjects)
                summary, cells = scores.summary(), []
                for rate in (0.01, 0.05, 0.1):
                    named = cosines.amax(1).numpy() > calibrate(people, None, rate, whiten)
                    right = named[~stranger] & (scores.ranks == 1).numpy()
                    cells.append(f"{100 * named[stranger].mean():.1f} / {100 * right.mean():.1f}")
                cells += [f"{100 * summary[f'dir_at_fpir_{rate}']:.1f}" for rate in (0.01, 0.1)]
                row(f"{name}, {half} enrolled", title, *cells)


def main() -> None:
    tables = {
        table.__name__: table
        for table in (headline, ablation, blanked, detected, strangers, built_in)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("tables", nargs="*", default=list(tables), help=", ".join(tables))
    arguments = parser.parse_args()
    bench = Bench(arguments.shared)
    for name in arguments.tables:
        print(f"\n{name}")
        tables[name](bench)


if __name__ == "__main__":
    main()
