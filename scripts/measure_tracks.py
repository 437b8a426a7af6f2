"""Take scenes of make_crowded_scenes.py through prepare, enroll and predict, and score the result.

    python scripts/measure_tracks.py OUT SCENE... -- embedder=arcface embedder.path=net.onnx

The truth stands in for the user, who types one name for each person's largest group in `enrol`.
What follows `--` is given to prepare and enroll.
"""

import sys
from pathlib import Path

import pandas as pd
from score_tracks import read_faces, score, with_truth

from rgbd_face.cli.main import main as command


def type_names(folder: Path, truth: pd.DataFrame) -> None:
    faces = with_truth(read_faces(folder), truth)
    counts = faces.groupby(["group", "true"]).size().sort_values(ascending=False).reset_index()
    typed = counts.drop_duplicates("group").drop_duplicates("true").set_index("group")["true"]
    names = pd.read_csv(folder / "names.csv")
    names.assign(subject=names["group"].map(typed)).to_csv(folder / "names.csv", index=False)


def measure(scene: Path, out: Path, keys: list[str]) -> dict[str, float]:
    truth, gallery = pd.read_csv(scene / "truth.csv"), f"gallery={out / 'people.db'}"
    command(["prepare", f"source={scene / 'enrol'}", f"out={out / 'faces'}", *keys])
    prepared = score(read_faces(out / "faces"), truth)
    type_names(out / "faces", truth)
    command(["enroll", f"source={out / 'faces'}", gallery, f"out={out / 'log'}", *keys])
    command(["predict", f"source={scene / 'name'}", gallery, f"out={out / 'named'}"])
    groups = {name: prepared[name] for name in ("groups", "in_anothers_group")}
    return groups | score(read_faces(out / "named"), truth)


if __name__ == "__main__":
    split = [*sys.argv, "--"].index("--")
    (out, *scenes), keys = map(Path, sys.argv[1:split]), sys.argv[split + 1 :]
    figures = {scene.name: measure(scene, out / scene.name, keys) for scene in scenes}
    print(pd.DataFrame(figures).to_string())
