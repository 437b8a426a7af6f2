import json
import logging
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rgbd_face import UserError, predict, prepare
from tests.inference import toy

# Stops in the middle of the second recording of each command, says so, and waits to be killed.
STALLING = """
import sys, threading
from rgbd_face import predict, prepare
from tests.inference import toy

forward, stalled, calls = toy.Squares.forward, threading.Semaphore(0), {}
def stall(self, frames):
    calls[self] = calls.get(self, 0) + 1
    if calls[self] == 22:
        stalled.release()
        threading.Event().wait()
    return forward(self, frames)
toy.Squares.forward = stall
source, out, bundle, gallery = sys.argv[1:]
naming = {"bundle": bundle, "gallery": gallery, "video": True}
for command, keys in ((prepare, {}), (predict, naming)):
    keys |= {"detector": toy.Squares(), "batch_size": 1, "out": f"{out}/{command.__name__}"}
    threading.Thread(target=command, args=[source], kwargs=keys).start()
    assert stalled.acquire(timeout=120)
print("stalled", flush=True)
threading.Event().wait()
"""


@pytest.fixture
def walks(tmp_path):
    for number in range(3):
        toy.record(tmp_path / f"walks/{number}", [number, 50], frames=12, seen={number: [0, 1, 2]})
    return tmp_path / "walks"


def run(source, out, **keys):
    return predict(source, out, **{"detector": toy.Squares(), **keys})


def test_after_a_kill_the_same_command_resumes_and_gives_the_same_files(
    tmp_path, walks, known, caplog
):
    command = [sys.executable, "-c", STALLING, walks, tmp_path / "killed", *known.values()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as child:
        said = child.stdout.readline()
        child.kill()
    assert said.strip() == b"stalled"
    assert not (tmp_path / "killed/predict/faces.csv").exists()
    assert [path.name for path in (tmp_path / "killed/prepare/crops").iterdir()] == ["0"]
    caplog.set_level(logging.INFO, "rgbd_face")
    for out in ("killed", "unbroken"):
        prepare(walks, tmp_path / out / "prepare", detector=toy.Squares())
        run(walks, tmp_path / out / "predict", video=True, **known)
    assert caplog.text.count("0: already done") == caplog.text.count("already done") == 2
    for name in ("prepare", "predict"):
        assert toy.files(tmp_path / "killed" / name) == toy.files(tmp_path / "unbroken" / name)


def test_other_settings_are_refused_and_then_computed_afresh(tmp_path, walks):
    run(walks, tmp_path / "out", video=True)
    before = toy.files(tmp_path / "out")
    with pytest.raises(UserError, match="overwrite=true"):
        run(walks, tmp_path / "out", detector=toy.Squares(shift=1.0))
    assert toy.files(tmp_path / "out") == before
    run(walks, tmp_path / "out", detector=toy.Squares(shift=1.0), overwrite=True)
    run(walks, tmp_path / "fresh", detector=toy.Squares(shift=1.0))
    assert toy.files(tmp_path / "out") == toy.files(tmp_path / "fresh")
    assert toy.files(tmp_path / "out")["faces.csv"] != before["faces.csv"]


def test_recordings_that_change_come_or_go_are_followed(tmp_path, walks):
    run(walks, tmp_path / "out")
    toy.record(walks / "0", [1], frames=12)
    shutil.rmtree(walks / "1")
    toy.record(walks / "3", [1, 2, 3])
    run(walks, tmp_path / "out")
    assert list(toy.table(tmp_path / "out/tracks.csv")["recording"]) == list("022333")


def test_a_bad_recording_is_reported_and_the_rest_finish(tmp_path, walks, cli):
    (walks / "1.5.mkv").write_bytes(b"not a video")
    status, output = cli("predict", "source=walks", "detector=depth", "out=out")
    assert status == 1
    assert "1 of 4 recordings failed" in output
    assert "frames/s" in output
    assert "Traceback" not in output
    summary = json.loads((tmp_path / "out/summary.json").read_bytes())
    assert [one["recording"] for one in summary["recordings"]] == ["0", "1", "2"]
    assert "is not a video" in summary["failed"][0]["error"]
    (walks / "1.5.mkv").unlink()
    assert cli("predict", "source=walks", "detector=depth", "out=out")[0] == 0


def test_an_unforeseen_error_costs_one_recording_until_the_next_run(tmp_path, walks, monkeypatch):
    forward, surprises = toy.Squares.forward, [RuntimeError("surprise")]

    def fail_once(self, frames):
        if frames.index[0] > 0 and surprises:
            raise surprises.pop()
        return forward(self, frames)

    monkeypatch.setattr(toy.Squares, "forward", fail_once)
    with pytest.raises(UserError, match=r"1 of 3 recordings failed.*surprise"):
        run(walks, tmp_path / "out", batch_size=4)
    assert set(toy.table(tmp_path / "out/faces.csv")["recording"]) == {"1", "2"}
    assert run(walks, tmp_path / "out")["frames"] == 36


@pytest.mark.parametrize("shards", [("1/2", "2/2"), ("0/2", "1/2")])
def test_shards_split_a_folder_and_add_up_to_the_whole(tmp_path, walks, shards):
    run(walks, tmp_path / "whole")
    apart = [run(walks, tmp_path / shard[0], shard=shard) for shard in shards]
    assert sorted(one["recording"] for s in apart for one in s["recordings"]) == ["0", "1", "2"]
    assert sorted(name for summary in apart for name in summary["waiting"]) == ["0", "1", "2"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda shard: run(walks, tmp_path / "shared", shard=shard), shards))
    assert toy.files(tmp_path / "shared") == toy.files(tmp_path / "whole")


@pytest.mark.parametrize("key", ["shard=3/2", "shard=1/0", "shard=2", "batch_size=0", "gallery=x"])
def test_bad_keys_are_named(walks, cli, key):
    status, output = cli("predict", "source=walks", "detector=depth", key)
    assert status == 1
    assert f"error: {key}" in output


def test_its_own_videos_are_not_taken_for_recordings(walks):
    for _ in range(2):
        assert len(run(walks, walks / "out", video=True)["recordings"]) == 3
