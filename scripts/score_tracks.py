"""Score what `predict` or `prepare` wrote against the truth of make_crowded_scenes.py.

    python scripts/score_tracks.py SCENE/truth.csv OUT

A true face counts if 70% of it shows and it is turned by at most 90 degrees. Subjects called
bystander are strangers, whose right name is none.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from rgbd_face.files.boxes import BOX_COLUMNS


def read_faces(out: Path) -> pd.DataFrame:
    faces = pd.read_csv(out / "faces.csv")
    if (names := out / "names.csv").exists():
        groups = pd.read_csv(names)[["recording", "track", "group"]]
        faces = faces.merge(groups, "left", on=["recording", "track"])
    faces["recording"] = faces["recording"].str.rpartition("/")[2]
    return faces


def with_truth(faces: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """`faces` with who each is (`true`) and their row of the truth, both NaN for nobody's."""
    heads = truth.rename(columns={"subject": "true"}).query("unoccluded > 0.1")
    pairs = faces.reset_index(names="face").merge(
        heads.reset_index(names="row"), on=["recording", "frame"], suffixes=("", "_true")
    )
    seen, true = (pairs[[c + end for c in BOX_COLUMNS]].to_numpy() for end in ("", "_true"))
    apart = np.linalg.norm((seen - true).reshape(-1, 2, 2).mean(1), axis=1)
    apart /= true[:, 3] - true[:, 1]
    # Of two heads in one place, a box is on the one that shows.
    cost = apart + 0.5 * (1 - pairs["unoccluded"]) + 0.3 * (pairs["yaw"].abs() > 110)
    nearest = pairs.assign(cost=cost)[apart < 0.5].sort_values("cost").drop_duplicates("face")
    return faces.join(nearest.set_index("face")[["true", "row"]])


def misplaced(faces: pd.DataFrame, by: list[str]) -> float:
    """The share of faces that are not of the commonest person in their track or group."""
    counts = faces.groupby([*by, "true"]).size()
    return float(1 - counts.groupby(by).max().sum() / counts.sum())


def score(faces: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    truth = truth[truth["recording"].isin(faces["recording"])]
    counted = truth[(truth["unoccluded"] >= 0.7) & (truth["yaw"].abs() <= 90)]
    faces = with_truth(faces, truth)
    people = faces.dropna(subset="true")
    figures = {
        "faces": len(faces),
        "tracks": len(faces.drop_duplicates(["recording", "track"])),
        "found": counted.index.isin(faces["row"]).mean(),
        "in_anothers_track": misplaced(people, ["recording", "track"]),
    }
    if "group" in faces:
        figures |= {"groups": faces["group"].nunique()}
        figures |= {"in_anothers_group": misplaced(people, ["group"])}
    if "subject" in faces:
        right = faces["subject"] == faces["true"]
        enrolled = counted[~counted["subject"].str.startswith("bystander")]
        figures |= {
            "right_of_true_faces": enrolled.index.isin(faces["row"][right]).mean(),
            "right_of_found_faces": right[faces["true"].isin(enrolled["subject"])].mean(),
            "wrong": (faces["subject"].notna() & ~right)[people.index].mean(),
        }
    return {name: round(float(value), 4) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    parser.add_argument("out", type=Path, help="the folder that predict or prepare wrote")
    asked = parser.parse_args()
    print(json.dumps(score(read_faces(asked.out), pd.read_csv(asked.truth)), indent=1))


if __name__ == "__main__":
    main()
