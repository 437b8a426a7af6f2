"""Every example in the README, the manual and the help is run, so that a stale one fails."""

import json
import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rgbd_face.cli.main import COMMANDS
from tests.docs import pages
from tests.docs.shrinking import shrink
from tests.docs.stand_ins import StandIns
from tests.sources import writers

EXTRAS = tomllib.loads(pages.read("pyproject.toml"))["project"]["optional-dependencies"]


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, shared):
    return StandIns(tmp_path_factory.mktemp("stand-ins"), shared)


@pytest.fixture
def follow(cli, stand_ins, shared, tmp_path, monkeypatch):
    """Do as a block says, in one folder and one Python namespace for the whole test."""
    shrink(monkeypatch, stand_ins.folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    monkeypatch.setitem(sys.modules, "pyk4a", None)
    namespace, supplied = {}, set()

    def run_command(words):
        if words[0] == "PYTHONPATH=.":
            monkeypatch.syspath_prepend(tmp_path)
            words = words[1:]
        if words[0] in ("grep", "cat"):
            pages.run_in_shell(words)
        elif words[0] != "rgbd-face":
            check_names(words)
        else:
            written = ("out", "gallery") if words[1] == "enroll" else ("out",)
            keys = [word.partition("=") for word in words]
            for name in supplied & {value for key, _, value in keys if key == "out"}:
                # The page now shows how to make what it has so far taken as given.
                shutil.rmtree(name, ignore_errors=True)
                supplied.remove(name)
            supplied.update(stand_ins.supply([v for key, _, v in keys if key not in written]))
            status, output = cli(*words[1:])
            # The camera is asked for last, when all the parts are built.
            needs_camera = "source=azure://0" in words and "live camera needs" in output
            assert status == 0 or needs_camera, f"{shlex.join(words)}\n{output}"
            if words[1] == "prepare" and Path("faces/names.csv").exists():
                name_everyone(Path("faces/names.csv"))

    def follow(block):
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.text, encoding="utf-8")
        if block.language == "python" or block.file:
            stand_ins.supply(re.findall(r'(?:(?<!out=)"|path: )([\w./-]+)', block.text))
        if block.language == "python":
            exec(block.text, namespace)
        if block.language == "sh":
            for words in pages.commands(block.text):
                run_command(words)

    return follow


def name_everyone(path):
    """As the reader does between two commands."""
    names = pd.read_csv(path, dtype=str, keep_default_na=False)
    names["subject"] = names["subject"].where(names["subject"] != "", "007")
    names.to_csv(path, index=False)


def check_names(words):
    """Installing and benchmarking are too slow to run, so what they name must exist."""
    while "=" in words[0]:
        words = words[1:]
    match words:
        case ["make", target]:
            assert f"\n{target}:" in pages.read("Makefile")
        case ["pip", "install", *_, what]:
            assert set(re.findall(r"\w+", what)) <= set(EXTRAS), words
        case ["python", "-m", "venv", _] | ["source", ".venv/bin/activate"] | ["git", "clone", _]:
            pass
        case ["python", "-m", module, *_]:
            assert (pages.ROOT / f"{module.replace('.', '/')}.py").is_file(), words
        case ["python", script, *_]:
            assert (pages.ROOT / script).is_file(), words
        case _:
            pytest.fail(f"This test does not know how to check: {shlex.join(words)}")


def examples(page):
    # tests/inference/test_walk_through.py runs the walk-through, at full size.
    every = pages.blocks(page)
    return [
        b for b in every if not b.is_walk_through and (b.file or b.language in ("sh", "python"))
    ]


@pytest.mark.parametrize(
    "page", [page for page in filter(examples, pages.PAGES) if page != "docs/extending.md"]
)
def test_a_page_can_be_followed_from_top_to_bottom(page, follow):
    for block in examples(page):
        follow(block)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_in_the_help_run(command, follow, tmp_path, tmp_path_factory):
    lines = pages.help_examples(command)
    assert any(line.startswith(f"rgbd-face {command} ") for line in lines)
    for line in lines:
        follow(pages.Block("sh", line, None, False))
        aside = tmp_path_factory.mktemp("done")  # Each example stands alone.
        for path in list(tmp_path.iterdir()):
            path.rename(aside / path.name)


@pytest.mark.parametrize("page", list(filter(pages.commands_in_prose, pages.PAGES)))
def test_a_command_within_a_sentence_composes(page, cli):
    for words in pages.commands_in_prose(page):
        if words[0] == "rgbd-face":
            status, output = cli(*words[1:], "--cfg", "job")
            assert status == 0, f"{shlex.join(words)}\n{output}"
        elif words[0] != "pip" or "[" in words[-1]:
            check_names(words)


def test_the_page_on_extending_leads_from_a_module_to_named_tracks(follow, tmp_path):
    for name, colour in {"ann": (200, 30, 30), "bo": (30, 200, 30)}.items():
        for session in (1, 2):
            picture = np.full((20, 20, 3), colour, np.uint8) + session
            writers.save(tmp_path / "photos" / name / str(session) / "0.png", picture)
    for block in examples("docs/extending.md"):
        follow(block)
    small, mean = (json.loads(Path(run, "metrics.json").read_bytes()) for run in ("small", "mean"))
    assert small["method"] == "network backbone=small loss=cosface"
    assert "lab:SmallNet" in Path("small/bundle/bundle.json").read_text()
    tracks = pd.read_csv("named/tracks.csv", dtype=str)
    assert set(tracks["subject"].fillna(tracks["candidate"]).dropna()) & {
        "007",
        "008",
        "009",
        "010",
    }
    assert Path("onnx/model.onnx").is_file()
    assert (mean["descriptor"], mean["data"], mean["rank1"]) == ("MeanColour", "album", 1)
    assert set(pd.read_csv("in-the-booth/faces.csv")["x1"]) == {0.35 * 1280}


@pytest.mark.parametrize("page", pages.PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", pages.prose(page)):
        path = (pages.ROOT / page).parent / target if target else pages.ROOT / page
        assert path.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", pages.prose(path), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{target}#{anchor}"


def test_the_readme_links_every_page():
    assert [page for page in pages.PAGES[1:] if f"]({page})" not in pages.read("README.md")] == []
