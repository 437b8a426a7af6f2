"""The commands in the docs, as written, and what depends on real detectors."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from rgbd_face import predict
from rgbd_face.detection.depth import DepthDetector
from rgbd_face.detection.guided import GuidedDetector
from tests.inference import toy

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^<!-- walk-through -->\n+```sh\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    return BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))


def commands(script):
    lines = (line.partition("#")[0].strip() for line in script.splitlines())
    return tuple(filter(None, lines))


# A block that both pages have is run once.
(IN_THE_MANUAL,) = blocks("docs/inference.md")
SCRIPTS = {commands(script): script for script in [IN_THE_MANUAL, *blocks("README.md")]}


@pytest.fixture(scope="module", params=SCRIPTS.values(), ids=range(len(SCRIPTS)))
def done(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk-through")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "RGBD_FACE_WEIGHTS": ""}
    run = subprocess.run(
        ["sh", "-ec", request.param], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return folder


def test_the_walk_through_names_those_enrolled_and_not_the_bystanders(done):
    named = pd.read_csv(done / "named/faces.csv").dropna(subset="subject")
    named["recording"] = named["recording"].str.split("/").str[-1]
    truth = pd.read_csv(done / "sim/truth/faces.csv")
    pairs = named.merge(truth, on=["recording", "frame"], suffixes=("", "_true"))
    pairs["apart"] = sum((pairs[e] - pairs[f"{e}_true"]).abs() for e in ("x1", "y1", "x2", "y2"))
    nearest = pairs.sort_values("apart").drop_duplicates(["recording", "frame", "track"])
    tracks = nearest.groupby(["session", "recording", "track", "subject"])["subject_true"]
    given = tracks.agg(lambda people: people.mode()[0]).reset_index()
    enrolled = given[given["session"] == 1]
    assert list(enrolled["subject"]) == list(enrolled["subject_true"])
    assert set(enrolled["subject"]) == {name for name in truth["subject"] if "person" in name}
    assert not given["subject_true"].str.startswith("bystander").any()
    assert pd.read_json(done / "run/metrics.json", typ="series")["simulated"] is True


@pytest.mark.parametrize("kind", [DepthDetector, GuidedDetector])
def test_batch_size_changes_nothing(done, kind, request, tmp_path, monkeypatch):
    if kind is GuidedDetector:
        monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(request.getfixturevalue("shared") / "weights"))
    keys = {"bundle": done / "run/bundle", "gallery": done / "people.db", "device": "cpu"}
    for size in (1, 7):
        source, out = done / "sim/session2/s2-walk001", tmp_path / str(size)
        assert predict(source, out, detector=kind(), batch_size=size, **keys)["faces"] > 30
    assert toy.files(tmp_path / "1") == toy.files(tmp_path / "7")
