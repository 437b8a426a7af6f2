"""One pass through the commands, with awkward names, an open umask and no network."""

import csv
import json
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from rgbd_face import Bundle, Scores, UserError
from rgbd_face.cli.main import main
from rgbd_face.files.tables import as_csv, read_table
from rgbd_face.files.weights import Weights
from tests.inference import toy

NAMES = ["../x", "<script>", "=1+1", "a_b&c", "'@007"]


def forbid_network(patch):
    """Gives the list of attempts. wandb talks to its own helper process on this machine."""
    attempts, connect = [], socket.socket.connect

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("this test has no network")

    def connect_here(self, address):
        is_local = isinstance(address, str) or address[0] == "127.0.0.1"
        return connect(self, address) if is_local else refuse(address)

    patch.setattr(socket.socket, "connect", connect_here)
    for name in ("connect_ex", "sendto"):
        patch.setattr(socket.socket, name, refuse)
    for name in ("getaddrinfo", "gethostbyname"):
        patch.setattr(socket, name, refuse)
    return attempts


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The folder that the commands ran in, and their attempts on the network."""
    folder = tmp_path_factory.mktemp("parent") / "study"
    for day in ("monday", "tuesday"):
        walk = toy.record(folder / "walks" / day / day, range(len(NAMES)), frames=3)
        walk.rename(walk.with_name("=walk"))  # Its first name seeded the day's own noise.

    def run(*words):
        patch.setattr(sys, "argv", ["rgbd-face"])
        main(words)

    umask = os.umask(0)
    with pytest.MonkeyPatch.context() as patch:
        attempts = forbid_network(patch)
        patch.chdir(folder)
        patch.setenv("RGBD_FACE_CACHE", "cache")
        for command in ("prepare", "predict"):
            patch.setattr(f"rgbd_face.cli.{command}.build_detector", lambda _: toy.Squares())
        known, manifest = ("bundle=run/bundle", "gallery=people.db"), "faces/manifest.csv"
        try:
            run("inspect", "source=walks", "out=looked")
            run("prepare", "source=walks", "out=faces")
            typed = toy.table("faces/names.csv").assign(subject=NAMES * 2)
            Path("faces/names.csv").write_text(as_csv(typed, ["subject"]))
            run("prepare", "source=walks", "out=faces")
            data = ("data=manifest", f"data.path={manifest}", "breakdown=[subject]")
            model = ("model=pixels", "classifier=neural", "classify.epochs=1", "crop.size=16")
            run("train", *data, *model, "schedule.most_copies=0", "out=run")
            run("enroll", *known, f"source={manifest}")
            run("predict", "source=walks", *known, "video=true", "out=named")
            run("report", "runs=run", "breakdown=[subject]", "out=tables")
            written = {path: path.stat().st_mode for path in Path().rglob("*")}
            for result in ("run/bundle", "named"):
                shutil.copytree(result, Path("before_forget", result))
            for name in NAMES:
                run("forget", "gallery=people.db", f"subject={json.dumps(name)}")
        finally:
            os.umask(umask)
    return folder, written, attempts


def test_names_come_back_as_they_were_typed(study):
    folder = study[0]
    for table in (
        "faces/names.csv",
        "faces/manifest.csv",
        "run/split.csv",
        "before_forget/named/tracks.csv",
        "before_forget/named/faces.csv",
    ):
        assert set(read_table(folder / table, "subject")["subject"]) == set(NAMES), table
    assert Scores.load(folder / "run/scores.npz").subjects.tolist() == sorted(NAMES)
    assert Bundle.load(folder / "before_forget/run/bundle").model.subjects == sorted(NAMES)
    assert not set(Bundle.load(folder / "run/bundle").model.subjects) & set(NAMES)


def test_names_stay_text_in_paths_pages_latex_and_spreadsheets(study):
    folder, written, _ = study
    assert list(folder.parent.iterdir()) == [folder]
    assert not [p for p in written if p.stem == "x" or any(n in str(p) for n in NAMES)]
    for page in ("faces/tracks.html", "run/report.html", "tables/comparison.html"):
        text = (folder / page).read_text(encoding="utf-8")
        assert "<script>" not in text
        assert "&lt;script&gt;" in text
        assert "a_b&amp;c" in text
    latex = (folder / "tables/tables.tex").read_text(encoding="utf-8")
    assert r"a\_b\&c" in latex
    assert r"\textless{}script\textgreater{}" in latex
    for path in folder.glob("*/*.csv"):
        rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
        assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+@"))], path


@pytest.mark.skipif(os.name != "posix", reason="permissions are POSIX's")
def test_only_the_owner_can_read_what_shows_or_names_people(study):
    folder, written, _ = study
    files = [p for p in written if not (folder / p).is_dir() and p.suffix]
    kinds = {".db", ".safetensors", ".ckpt", ".npz", ".png", ".mp4", ".csv", ".html", ".json"}
    assert kinds <= {path.suffix for path in files}
    # wandb's folder holds nothing of them, and a hidden folder is closed as a whole.
    hidden = {p for p in written if p.name in (".run", ".progress")}
    private = [
        p for p in files if not ({"walks", "wandb"} & set(p.parts) or hidden & set(p.parents))
    ]
    assert [p for p in (*private, *hidden, Path("cache")) if written[p] & 0o077] == []


def test_only_a_download_of_weights_tries_the_network(study, monkeypatch):
    assert study[2] == []
    attempts = forbid_network(monkeypatch)
    with pytest.raises(UserError, match="could not be downloaded"):
        Weights("absent.onnx", "https://publisher.invalid/absent.onnx", "00").path()
    assert attempts
