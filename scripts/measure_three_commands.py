"""Run prepare, enroll and predict on a scene of make_crowded_scenes.py, and score each.

    python scripts/measure_three_commands.py SCENE OUT --embedder NET.onnx

Both recordings are grouped. The truth then stands in for the user, and types one name into each
group but the strangers'. The people are enrolled from `enrol` alone, and named in `name`.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from measure_hiding import measure
from score_tracks import misplaced, score, with_truth

import rgbd_face
from rgbd_face.inference.identification import load_identifier


def name_groups(folder: Path, truth: pd.DataFrame) -> dict[str, float]:
    names = pd.read_csv(folder / "names.csv", dtype={"group": "Int64"})
    faces = with_truth(pd.read_csv(folder / "faces.csv"), truth).dropna(subset="true")
    grouped = faces.merge(names[["recording", "track", "group"]].dropna())
    people = grouped.groupby("group")["true"].agg(lambda who: who.mode()[0])
    people = people[~people.str.startswith("bystander")]
    typed = names["group"].drop_duplicates().map(people)
    names.assign(subject=typed).to_csv(folder / "names.csv", index=False)
    return {
        "groups": names["group"].nunique(),
        "names_typed": len(people),
        "grouped": round(len(grouped) / len(faces), 4),
        "in_anothers_group": round(misplaced(grouped, ["group"]), 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--embedder", type=Path, help="with ArcFace's preprocessing; else SFace")
    asked = parser.parse_args()
    faces, gallery, named = (asked.out / name for name in ("faces", "people.db", "named"))
    truth, source = pd.read_csv(asked.scene / "truth.csv"), asked.scene / "name"
    rgbd_face.prepare(asked.scene, faces, embedder=asked.embedder)
    figures = name_groups(faces, truth)
    rgbd_face.enroll(faces, gallery=gallery, embedder=asked.embedder, session="enrol")
    rgbd_face.predict(source, named, gallery=gallery, video=True, boxes=False, captions=False)
    figures |= score(pd.read_csv(named / "faces.csv"), truth)
    print(json.dumps(figures | measure(source, named, truth, load_identifier(gallery))))


if __name__ == "__main__":
    main()
