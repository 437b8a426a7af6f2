"""How often a gallery's threshold names strangers, and how often it names the enrolled rightly.

    python scripts/measure_false_alarms.py MANIFEST.csv BUNDLE [BUNDLE ...] [--where half=test]

Each draw enrols a few people, from their rows whose role is gallery or whose session is session1,
and sets the threshold on them alone. Everyone else's probe tracks are then strangers.
"""

import argparse

import numpy as np
import pandas as pd
import torch

from rgbd_face import Bundle, Manifest
from rgbd_face.gallery.calibration import calibrate
from rgbd_face.gallery.matching import Matcher
from rgbd_face.gallery.templates import Templates


def sides(manifest: str, bundle: Bundle, where: str | None) -> tuple[Templates, Templates]:
    faces = Manifest(manifest).load(bundle.cropper, torch.device("cpu"))
    if where:
        column, value = where.split("=")
        faces = faces[np.flatnonzero(faces.labels[column] == value)]
    labels = faces.labels
    known = labels["role"] == "gallery" if "role" in labels else labels["session"] == "session1"
    if "track" not in labels:
        labels["track"] = labels["origin"]
    everyone = faces[np.flatnonzero(known)], faces[np.flatnonzero(~known)]
    gallery, probes = (Templates.of(bundle.model.features(f), f.labels) for f in everyone)
    return gallery, probes.best_faces()


def measure(
    gallery: Templates, probes: Templates, whiten: bool, size: int, rate: float, draws: int
) -> str:
    truth = probes.labels.groupby("track")["subject"].first().to_numpy()
    candidates = sorted(set(gallery.subjects) & set(probes.subjects))
    generator, results = np.random.default_rng(0), []
    for _ in range(draws):
        people = gallery.of_people(set(generator.choice(candidates, size, replace=False)))
        matcher = Matcher(people, whiten=whiten)
        best, who = matcher.scores(probes.features, probes.numbered("track"), probes.quality).max(1)
        named, enrolled = (
            (best > calibrate(people, None, rate, whiten)).numpy(),
            np.isin(truth, people.subjects),
        )
        right = named & (np.array(people.subjects)[who] == truth)
        results.append((named[~enrolled].mean(), right[enrolled].mean()))
    false, right = np.array(results).T
    return f"{false.mean():.1%} ({(false > rate).mean():.0%} over) / {right.mean():.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="with role, or with session1 and later sessions")
    parser.add_argument("bundles", nargs="+")
    parser.add_argument("--where", help="COLUMN=VALUE")
    parser.add_argument("--sizes", type=int, nargs="+", default=[3, 5, 10, 20])
    parser.add_argument("--rates", type=float, nargs="+", default=[0.05])
    parser.add_argument("--draws", type=int, default=30)
    arguments = parser.parse_args()
    rows = {}
    for path in arguments.bundles:
        bundle = Bundle.load(path, "cpu")
        whiten = bundle.model.descriptor.needs_whitening
        split = (*sides(arguments.manifest, bundle, arguments.where), whiten)
        for rate in arguments.rates:
            rows[path, rate] = [measure(*split, n, rate, arguments.draws) for n in arguments.sizes]
    print("Strangers named (draws over the stated rate) / enrolled named rightly, by gallery size")
    print(pd.DataFrame(rows, arguments.sizes).T.to_string())


if __name__ == "__main__":
    main()
