import os
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch

from rgbd_face.files import cache
from rgbd_face.files.cache import Entry, cached, erase_cached_faces


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_CACHE", str(tmp_path))
    return tmp_path


def is_computed(key, kind="crops", subjects=None):
    calls = []
    values = cached(kind, key, lambda: calls.append(1) or {"x": torch.full((250,), key)}, subjects)
    assert values["x"].tolist() == [key] * 250
    return bool(calls)


def age(folder, days):
    for path in folder.glob("[!.]*/*"):
        os.utime(path, (time.time(), path.stat().st_mtime - days * 86400))


def test_a_file_cut_short_is_computed_again(folder):
    assert [is_computed(1), is_computed(1)] == [True, False]
    (path,) = folder.glob("crops/*/*.safetensors")
    path.write_bytes(path.read_bytes()[:-1])
    assert [is_computed(1), is_computed(1)] == [True, False]


def test_writers_of_one_result_at_one_time_leave_one_whole_file(folder):
    together = Barrier(4)

    def compute():
        together.wait()
        return {"x": torch.full((250,), 1)}

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: cached("crops", 1, compute), range(4)))
    assert (len(list(folder.glob("crops/*"))), is_computed(1)) == (1, False)


def test_what_is_long_unused_goes(folder):
    is_computed(1), is_computed(2)
    (folder / "crops/mine.txt").touch()
    age(folder, 31)
    is_computed(2), is_computed(3)
    assert [is_computed(1), is_computed(2)] == [True, False]
    assert (folder / "crops/mine.txt").exists()


def test_the_least_lately_used_goes_when_it_is_full(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 5000)  # Room for two.
    for key in (1, 2, 3, 1, 4):
        is_computed(key)
        age(folder, 1)
    assert [is_computed(key) for key in (1, 3, 4, 2)] == [False, False, False, True]


def test_an_entry_in_use_is_never_pruned_nor_is_the_latest_for_its_size(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 10)
    held = Entry("crops", "held", lambda entry: (entry / "x").write_bytes(bytes(100)))
    path = held.folder
    age(folder, 40)
    is_computed(1), is_computed(2), is_computed(3, "features")
    assert path.exists()
    del held
    is_computed(4, "features")
    assert (path.exists(), is_computed(2), is_computed(1)) == (False, False, True)


def test_erasing_takes_a_persons_entries_and_those_that_do_not_say(folder):
    lists = [["Zoë B", "Ann"], None, ["Ann"], [], ["Ann"]]
    for key, subjects in enumerate(lists):
        is_computed(key, subjects=subjects)
    is_computed(4, subjects=["zoe\u0308  b"])
    (folder / "crops/.partial-x").mkdir()
    (folder / f"crops/{'a' * 32}.safetensors").touch()
    (folder / f"mine/{'a' * 32}").mkdir(parents=True)
    assert not any(b"Ann" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert erase_cached_faces("Zoë B") == 5
    assert [is_computed(key) for key in range(5)] == [True, True, False, False, True]
    assert (folder / f"mine/{'a' * 32}").exists()


def test_what_is_erased_while_it_is_computed_is_not_kept(folder):
    def compute():
        assert erase_cached_faces("Bo") == 0
        assert erase_cached_faces("Ann") == 1
        return {"x": torch.ones(1)}

    assert cached("crops", 1, compute, ["Ann"])["x"].tolist() == [1]
    assert not list(folder.glob("crops/*"))


def test_a_cache_that_cannot_be_written_to_stops_nothing(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setenv("RGBD_FACE_CACHE", str(folder / "file/cache"))
    assert [is_computed(1), is_computed(1)] == [True, True]
