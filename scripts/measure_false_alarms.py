"""How often a gallery names strangers (FPIR), and how often it names its own people rightly (TPIR).

    python scripts/measure_false_alarms.py MANIFEST.csv MODEL [MODEL ...] [--where half=test]

A MODEL is a bundle, an ONNX file for `embedder=arcface`, or `dlib` or `rise`. The rows whose role
is gallery go through `enroll`. The others' whole pictures go through `predict`'s pipeline, or with
--boxes are cropped as the manifest says. Each draw then keeps a few people in the gallery, and
everyone else's probes are strangers. A probe whose face is not found counts as unnamed.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml
from torchvision.ops import box_iou

import rgbd_face as rf
from rgbd_face.cli.main import config_folder
from rgbd_face.enrolment.store import open_gallery
from rgbd_face.enrolment.watchlist import Watchlist
from rgbd_face.files.boxes import BOX_COLUMNS, LANDMARK_COLUMNS
from rgbd_face.inference.identification import Identifier, load_identifier
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.structures.tracks import Shots


def model_keys(name: str) -> dict:
    if name == "rise":
        return {"model": rf.Recognizer(rf.Rise(), rf.NearestNeighbour())}
    if name == "dlib":
        settings = yaml.safe_load((config_folder() / "embedder/dlib.yaml").read_bytes())
        del settings["_target_"]
        return {"embedder": rf.load_embedder(**settings)}
    return {"embedder" if name.endswith(".onnx") else "bundle": name}


def found_faces(probes: pd.DataFrame, known: Identifier) -> Shots:
    """The face at each row's box, with the row's position as its track."""
    pipeline, found = Pipeline(rf.GuidedDetector(), None, None, None, "cpu"), []
    boxes = torch.tensor(probes[BOX_COLUMNS].to_numpy(float))
    for row, file in enumerate(probes["rgb"]):
        tracks = pipeline.run(pipeline.open(*rf.find_recordings(file)), known.describer)
        overlaps = box_iou(boxes[[row]], torch.tensor(tracks.faces[BOX_COLUMNS].to_numpy()))[0]
        if (overlaps > 0.3).any():
            own = tracks.shots[tracks.shots.track == tracks.faces["track"][int(overlaps.argmax())]]
            found += [Shots(own.track * 0 + row, own.frame, own.quality, own.features)] * len(own)
    return Shots.cat(found)


def given_faces(manifest: rf.Manifest, probes: pd.DataFrame, known: Identifier) -> Shots:
    faces = manifest.open(known.bundle.cropper, torch.device("cpu"), probes)[:]
    rows = torch.arange(len(faces))
    return Shots(rows, rows, torch.ones(len(faces)), known.bundle.model.features(faces))


def rates(known, everyone, probes: Shots, truth: np.ndarray, size: int, draws: int) -> str:
    generator, results = np.random.default_rng(0), []
    for _ in range(draws):
        people = generator.choice(sorted(set(everyone.subjects) & set(truth)), size, replace=False)
        watchlist = Watchlist(known.bundle.model.descriptor, everyone.of_people(set(people)))
        names = watchlist.name_tracks(probes.features, probes.quality, probes.track)["subject"]
        names, enrolled = names.reindex(range(len(truth)), fill_value=""), np.isin(truth, people)
        results.append(((names != "")[~enrolled].mean(), (names == truth)[enrolled].mean()))
    false, right = np.array(results).T
    return f"{false.mean():.1%} ({(false > 0.05).mean():.0%}) / {right.mean():.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="with the column role, and boxes")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--where", help="COLUMN=VALUE")
    parser.add_argument("--without", nargs="+", default=[], help="subjects to leave out")
    parser.add_argument("--boxes", action="store_true")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 3, 10, 100])
    parser.add_argument("--draws", type=int, default=200)
    arguments = parser.parse_args()
    manifest = rf.Manifest(Path(arguments.manifest).resolve())
    table = manifest.table().query("subject not in @arguments.without")
    if arguments.where:
        column, value = arguments.where.split("=")
        table = table[table[column] == value]
    probes, rows = table[table["role"] != "gallery"].reset_index(drop=True), {}
    unused = ["origin"] if arguments.boxes else ["origin", *BOX_COLUMNS, *LANDMARK_COLUMNS]
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            source, gallery = Path(folder, "faces.csv"), Path(folder, "people.db")
            table.drop(columns=unused, errors="ignore").to_csv(source, index=False)
            rf.enroll(source, gallery=gallery, device="cpu", **model_keys(name))
            known = load_identifier(gallery, device="cpu")
            with open_gallery(gallery, "read") as file:
                everyone = file.templates()
        shots = (
            given_faces(manifest, probes, known) if arguments.boxes else found_faces(probes, known)
        )
        split = known, everyone, shots, probes["subject"].to_numpy()
        rows[name] = [rates(*split, size, arguments.draws) for size in arguments.sizes]
    print("FPIR (galleries over 5%) / TPIR, by people enrolled")
    print(pd.DataFrame(rows, arguments.sizes).T.to_string())


if __name__ == "__main__":
    main()
