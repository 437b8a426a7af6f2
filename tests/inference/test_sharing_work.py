"""Photos in batches, and recordings in several processes, give what one at a time gives."""

import logging
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from rgbd_face import GuidedDetector, UserError, enroll, predict
from rgbd_face.inference import helpers, worker
from tests.inference import toy


class Witness(toy.Squares):
    """Notes each process that calls it. The first waits until another has been seen."""

    def __init__(self, folder: str, first: int, fatal: bool = False):
        super().__init__()
        self.folder, self.first, self.fatal = folder, first, fatal

    def forward(self, frames):
        Path(self.folder, str(os.getpid())).touch()
        if self.fatal and os.getpid() != self.first:
            os._exit(9)
        deadline = time.monotonic() + 120
        while len(os.listdir(self.folder)) < 2 and time.monotonic() < deadline:  # noqa: PTH208
            time.sleep(0.05)
        return super().forward(frames)


@pytest.fixture
def walks(tmp_path):
    for number in range(4):
        toy.record(tmp_path / f"walks/{number}", [number, 50])
    return tmp_path / "walks"


@pytest.mark.parametrize("fatal", [False, True])
def test_a_helper_takes_recordings_and_its_death_loses_none(
    fatal, tmp_path, walks, known, monkeypatch
):
    monkeypatch.setattr(helpers, "_WORTH_STARTING", 0)
    (seen := tmp_path / "seen").mkdir()
    detector = Witness(str(seen), os.getpid(), fatal)
    predict(walks, tmp_path / "two", detector=detector, workers=2, video=True, **known)
    assert len(list(seen.iterdir())) == 2
    predict(walks, tmp_path / "one", detector=toy.Squares(), workers=1, video=True, **known)
    assert toy.files(tmp_path / "two") == toy.files(tmp_path / "one")


def test_a_short_job_starts_no_helper(tmp_path, walks, monkeypatch):
    started = []
    monkeypatch.setattr(helpers, "_LOOK", 0.001)
    monkeypatch.setattr(helpers, "_WORTH_STARTING", 1000)
    monkeypatch.setattr(helpers.Helpers, "_start", lambda *_: started.append(True))
    assert predict(walks, tmp_path / "out", detector=toy.Squares(), workers=2)["frames"] == 24
    assert not started


@pytest.mark.parametrize("launcher", [["--multirun"], ["+sweep=joblib"], ["+sweep=submitit_local"]])
def test_a_sweep_over_shards_writes_one_set_of_tables(launcher, walks, cli, tmp_path):
    keys = "predict", "source=walks", "detector=depth"
    # A process of its own, since joblib's workers outlive a sweep and keep its working folder.
    program = [sys.executable, "-c", "from rgbd_face.cli.main import main; main()"]
    words = [*program, *keys, "shard=1/2,2/2", "out=shared", *launcher]
    subprocess.run(words, cwd=tmp_path, check=True)
    assert cli(*keys, "out=whole")[0] == 0
    for name in ("faces.csv", "summary.json"):
        assert (tmp_path / "shared" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_sweep_over_other_keys_keeps_its_folders_apart(walks, cli, tmp_path):
    keys = "source=walks", "detector=depth", "detector.min_score=0.4,0.6", "shard=1/2"
    assert cli("predict", "--multirun", *keys, "out=sweep")[0] == 0
    assert len(list(tmp_path.glob("sweep/*/faces.csv"))) == 2


def test_photos_are_searched_together_and_a_bad_one_fails_alone(
    shared, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    caplog.set_level(logging.INFO, "rgbd_face")
    (photos := tmp_path / "photos").mkdir()
    for person in sorted((shared / "data/lfw/photos").iterdir())[:6]:
        first, second, third, _ = sorted(person.iterdir())
        (tmp_path / "people" / person.name).mkdir(parents=True)
        shutil.copy(first, tmp_path / "people" / person.name)
        shutil.copy(second, photos / f"{person.name}-near.jpg")
        Image.open(third).resize((200, 210)).save(photos / f"{person.name}-small.jpg")
    Image.new("RGB", (250, 250), "grey").save(photos / "Empty.jpg")
    (photos / "Broken.jpg").write_bytes(second.read_bytes()[:3000])
    enroll(tmp_path / "people", gallery=tmp_path / "people.db", embedder="mobilefacenet.onnx")

    def run(out):
        detector, sizes = GuidedDetector(), []
        detector.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0])))
        with pytest.raises(UserError, match=r"1 of 14 recordings failed.*Broken"):
            predict(photos, out, gallery=tmp_path / "people.db", detector=detector, workers=1)
        return sizes

    assert run(tmp_path / "together") == [6, 7]
    monkeypatch.setattr(worker, "_MOST_PHOTOS", 1)
    assert run(tmp_path / "singly") == [1] * 13
    assert toy.files(tmp_path / "together") == toy.files(tmp_path / "singly")
    tracks = toy.table(tmp_path / "together/tracks.csv").query("subject != ''")
    assert len(tracks) >= 11
    assert (tracks["recording"].str.rpartition("-")[0] == tracks["subject"]).all()
