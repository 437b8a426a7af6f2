"""How many tracks `predict` named rightly in simulated recordings.

    python scripts/measure_naming.py SIM NAMED

SIM is the folder that `simulate` wrote, and NAMED that of `predict`, with the walkers enrolled.
"""

import argparse
from pathlib import Path

import pandas as pd

# A shorter track is a glimpse, and is counted apart.
_LEAST_VISIBLE_FRAMES = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("sim", "named"):
        parser.add_argument(name, type=Path)
    paths = parser.parse_args()
    truth, found = (
        pd.read_csv(paths.sim / "truth/faces.csv"),
        pd.read_csv(paths.named / "faces.csv"),
    )
    pairs = found.merge(truth, on=["recording", "frame"], suffixes=("", "_true"))
    for axis in "xy":
        centre = (pairs[f"{axis}1"] + pairs[f"{axis}2"]) / 2
        pairs = pairs[centre.between(pairs[f"{axis}1_true"], pairs[f"{axis}2_true"])]
    tracks = (
        pairs[pairs["visible"] == 1]
        .fillna({"subject": ""})
        .groupby(["recording", "track"])
        .agg(
            given=("subject", "first"),
            person=("subject_true", lambda people: people.mode()[0]),
            frames=("frame", "nunique"),
        )
    )
    tracks["verdict"] = "wrong"
    tracks.loc[tracks["given"] == tracks["person"], "verdict"] = "right"
    tracks.loc[tracks["given"] == "", "verdict"] = "unnamed"
    kind = tracks["person"].str.rstrip("0123456789")
    length = (tracks["frames"] >= _LEAST_VISIBLE_FRAMES).map({True: "track", False: "glimpse"})
    print(pd.crosstab([kind, length], tracks["verdict"], margins=True))


if __name__ == "__main__":
    main()
