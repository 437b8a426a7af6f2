import subprocess
import sys

import pytest
import torch

from rgbd_face.structures import Frames
from tests.sources import writers as w

_PEAKS = """
import resource, sys
from tests.sources.writers import SMALL_KEYS, open_source
for path in sys.argv[1:]:
    count = sum(len(frames) for frames in open_source(path, **SMALL_KEYS).batches())
    print(count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def test_batch_size_changes_nothing_and_each_pass_starts_again(tmp_path):
    source = w.open_source(w.write_folder(tmp_path, range(6), [0, 1, 3, 4, 5]))
    assert [len(frames) for frames in source.batches(2)] == [2, 2, 1]
    singly, together = (Frames.cat(list(source.batches(size))).tensors() for size in (1, 8))
    assert all(torch.equal(singly[name], together[name]) for name in together)
    assert source.unpaired == {"rgb": 1}


def test_max_frames_and_modalities_limit_what_is_read(tmp_path):
    frames, _ = w.read(w.write_folder(tmp_path, range(4), [3]), max_frames=2, modalities=["rgb"])
    assert (frames.index.tolist(), frames.depth) == ([0, 1], None)


def test_every_tensor_is_made_on_the_chosen_device(tmp_path):
    frames = next(w.open_source(w.write_folder(tmp_path)).batches(2, "meta"))
    assert {tensor.device.type for tensor in frames.tensors().values()} == {"meta"}


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in Linux's units")
def test_memory_is_flat_from_300_to_3000_frames(tmp_path, pytestconfig):
    paths = [w.write_small_mkv(tmp_path / f"{count}.mkv", count) for count in (300, 3000)]
    command = [sys.executable, "-c", _PEAKS, *paths]
    output = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    few, short_kb, many, long_kb = map(int, output.split())
    assert (few, many) == (300, 3000)
    assert long_kb - short_kb < 5000  # Keeping just the undecoded packets would add 18,000.
