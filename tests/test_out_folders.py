"""What every command does about other runs, kills and full disks."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import rgbd_face
from rgbd_face import Recognizer, SimulatedFaces, UserError
from rgbd_face.enrolment.store import open_gallery
from rgbd_face.files.out_folder import claim
from rgbd_face.inspection import inspect
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.neural import NeuralClassifier
from rgbd_face.recognition.pixels import Pixels
from rgbd_face.simulation.recordings import simulate
from rgbd_face.training.checkpoints import WholeOrNothing
from rgbd_face.training.schedule import Schedule
from tests.inference import toy

ROOT = Path(__file__).parents[1]
FIXTURE = ROOT / "tests/formats/v1/vanand"


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """Each as a function of `out`, and of 0 or 1 for two different settings."""
    folder = tmp_path_factory.mktemp("inputs")
    walk, truth = toy.record(folder / "walk", [1], frames=2), folder / "truth.csv"
    truth.write_text("recording,frame,x1,y1,x2,y2\nwalk,0,15,18,39,42\n")
    small = {"data": SimulatedFaces(subjects=6, frames=6), "schedule": Schedule(most_copies=0)}

    def train(out, n, **keys):
        model = Recognizer(Pixels(side=8 + n), NearestNeighbour())
        return rgbd_face.train(**small, model=model, out=out, **keys)

    train(folder / "run", 0, method="m")
    tiny = {"subjects": 1, "frames": 1, "resolution": 270, "bystanders": 0}
    return {
        "train": train,
        "inspect": lambda out, n, **k: inspect(walk, out, examine=1 + n, **k),
        "simulate": lambda out, n, **k: simulate(out, seed=n, **tiny, **k),
        "prepare": lambda out, n, **k: rgbd_face.prepare(
            walk, out, detector=toy.Squares(), crops_per_track=1 + n, **k
        ),
        "predict": lambda out, n, **k: rgbd_face.predict(
            walk, out, detector=toy.Squares(n), video=True, **k
        ),
        "evaluate_detection": lambda out, n, **k: rgbd_face.evaluate_detection(
            out=out, source=walk, truth=truth, detector=toy.Squares(n), **k
        ),
        "report": lambda out, n, **k: rgbd_face.report(
            runs=folder / "run", out=out, breakdown=["session"][n:], **k
        ),
        "export": lambda out, n, **k: rgbd_face.export(
            FIXTURE / "bundle", out, scores=bool(n), **k
        ),
    }


@pytest.fixture(autouse=True)
def _spare_the_slow_parts(monkeypatch):
    """Drawing and converting take most of the time, and have tests of their own."""
    monkeypatch.setattr("rgbd_face.training.experiment.render_report", lambda m, *_: str(m))
    monkeypatch.setattr("rgbd_face.reporting.sweep_report._figures", lambda _: {})
    monkeypatch.setattr(
        "rgbd_face.exporting._checked_model",
        lambda _, scores: (bytes(500 + scores), {"largest_difference": float(scores)}),
    )


NAMES = [
    "train",
    "inspect",
    "simulate",
    "prepare",
    "predict",
    "evaluate_detection",
    "report",
    "export",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_command_repeats_itself_and_replaces_another_run_only_when_told(commands, name, tmp_path):
    run, out = commands[name], tmp_path / "out"
    run(out, 0)
    first = toy.files(out)
    if name == "simulate":  # It repeats itself only if it was killed before its last rename.
        shutil.rmtree(out / "truth")
    run(out, 0)
    with pytest.raises(UserError, match="overwrite=true"):
        run(out, 1)
    assert toy.files(out) == first
    (out / "notes.txt").write_text("mine")
    run(out, 1, overwrite=True)
    run(tmp_path / "fresh", 1)
    assert toy.files(out) == toy.files(tmp_path / "fresh") | {"notes.txt": b"mine"}


def test_another_commands_results_and_a_users_files_are_never_replaced(commands, tmp_path):
    commands["train"](tmp_path / "run", 0)
    before = toy.files(tmp_path / "run")
    with pytest.raises(UserError, match=r"metrics\.json already exists and is a result of train"):
        commands["evaluate_detection"](tmp_path / "run", 0, overwrite=True)
    assert toy.files(tmp_path / "run") == before
    for name in ("export", "report", "train"):  # Their files have different names.
        commands[name](tmp_path / "run", 0)
    walk = toy.record(tmp_path / "walk", [1])
    with pytest.raises(UserError, match="depth already exists and is not a result"):
        inspect(walk, walk, overwrite=True)


def test_a_strangers_folder_has_nothing_outside_it_removed(commands, tmp_path):
    (tmp_path / "out/.run").mkdir(parents=True)
    (tmp_path / "mine").write_text("mine")
    owners = dict.fromkeys(["../mine", str(tmp_path / "mine"), "..", "."], ("export", "x"))
    (tmp_path / "out/.run/owners.json").write_text(json.dumps(owners))
    commands["export"](tmp_path / "out", 0, overwrite=True)
    assert (tmp_path / "mine").read_text() == "mine"


@pytest.mark.parametrize("name", [name for name in NAMES if name != "simulate"])
def test_a_kill_before_any_rename_leaves_a_folder_that_either_run_gets_right(
    commands, name, tmp_path, monkeypatch
):
    """Files change only by renames, so a copy before each is every state that a kill can leave."""
    run, out, states = commands[name], tmp_path / "out", []
    run(out, 0)
    old = toy.files(out)

    def copying(rename):
        def renamed(*arguments):
            states.append(shutil.copytree(out, tmp_path / str(len(states))))
            return rename(*arguments)

        return renamed

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copying(os.replace))
        patch.setattr(os, "rename", copying(os.rename))
        run(out, 1, overwrite=True)
    new = toy.files(out)
    assert len(states) > 4
    for state in states:
        seen = toy.files(state)
        seen.pop("names.csv", None)  # It outlives runs.
        assert seen.items() <= old.items() or seen.items() <= new.items()
        with suppress(UserError):
            run(state, 0)
            assert toy.files(state) == old
        run(state, 1, overwrite=True)
        assert toy.files(state) == new
        assert not list(state.rglob(".partial-*"))


HOLDING = """
import sys, pathlib, pandas, torch
from rgbd_face.files.out_folder import claim
from rgbd_face.enrolment.store import open_gallery
from rgbd_face.enrolment.templates import Templates

out, path = map(pathlib.Path, sys.argv[1:])
# More than SQLite keeps in memory.
many = pandas.DataFrame({"subject": ["half"] * 4000, "origin": "", "stranger": 0})
many["provenance"] = '{"subject": ""}'
with claim(out, "predict", 0, [], False, shared=True), open_gallery(path, "create") as gallery:
    gallery.add(Templates.of(torch.ones(4000, 256), many, kept=list(many)[1:]))
    print("holding", flush=True)
    input()
"""


def test_a_live_process_holds_its_folder_and_a_killed_one_loses_no_enrolment(commands, tmp_path):
    out, path = tmp_path / "out", Path(shutil.copy(FIXTURE / "people.db", tmp_path))
    before, pipe = path.read_bytes(), subprocess.PIPE
    command = [sys.executable, "-c", HOLDING, out, path]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=ROOT) as child:
        try:
            assert child.stdout.readline().strip() == b"holding"
            for run in commands.values():
                with pytest.raises(UserError, match="Another run is writing"):
                    run(out, 0, overwrite=True)
            with claim(out, "predict", 0, [], False, shared=True):  # Another shard.
                pass
        finally:
            child.kill()
    assert path.stat().st_size > len(before)
    commands["predict"](out, 0)
    with open_gallery(path, "read") as gallery:
        assert len(gallery.subjects(strangers=False)) == 4


@contextmanager
def files_up_to(size):
    """The system then refuses a write as it does on a full disk, whichever library makes it."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", NAMES)
def test_a_full_disk_is_one_line_and_the_same_command_then_finishes(commands, name, tmp_path):
    run, out = commands[name], tmp_path / "out"
    run(tmp_path / "fresh", 0)
    whole = toy.files(tmp_path / "fresh")
    for size in (50, max(map(len, whole.values())) - 1):
        with (
            pytest.raises(UserError, match=r"^There is no room to write .*again\.$"),
            files_up_to(size),
        ):
            run(out, 0)
        assert toy.files(out).items() <= whole.items()
    run(out, 0)
    assert toy.files(out) == whole


def test_a_full_disk_keeps_the_gallery_and_the_last_checkpoint(tmp_path):
    path = Path(shutil.copy(FIXTURE / "people.db", tmp_path))
    toy.untrained().save(tmp_path / "bundle")
    keys = {"bundle": tmp_path / "bundle", "gallery": tmp_path / "toy.db"}
    rgbd_face.enroll(toy.photographs(tmp_path / "a", {0: "ann"}), **keys)
    before = keys["gallery"].read_bytes()
    more = toy.photographs(tmp_path / "b", {n: f"p{n}" for n in range(1, 12)})
    with pytest.raises(UserError, match="disk has room"), files_up_to(len(before)):
        rgbd_face.enroll(more, **keys)
    assert keys["gallery"].read_bytes() == before

    before = path.read_bytes()
    with pytest.raises(UserError, match="no room to write"), files_up_to(100):
        WholeOrNothing().save_checkpoint(NeuralClassifier().state_dict(), path)
    assert path.read_bytes() == before
