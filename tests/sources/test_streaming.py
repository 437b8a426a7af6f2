import pytest
import torch

from rgbd_face.detection.depth import DepthDetector
from rgbd_face.devices import cpu_threads
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.ops.depth_cleanup import KeepDepth, MedianCleanup
from rgbd_face.simulation.recordings import simulate
from rgbd_face.sources import find_recordings
from rgbd_face.sources.streaming import streaming
from rgbd_face.structures import Frames
from tests.sources import writers as w

CPU = torch.device("cpu")


@pytest.mark.parametrize(("share_cores", "working"), [(True, 2), (False, 4)])
def test_frames_come_in_order_and_the_threads_are_given_back(tmp_path, share_cores, working):
    source = w.open_source(w.write_folder(tmp_path, range(7), range(7)))
    with cpu_threads(4):
        with streaming(source, CPU, 3, share_cores=share_cores) as batches:
            frames = Frames.cat(list(batches))
            assert torch.get_num_threads() == working
        assert torch.get_num_threads() == 4
    torch.testing.assert_close(frames.tensors(), next(source.batches(7)).tensors())


def test_depth_stays_coarse_only_if_it_is_not_to_be_cleaned(tmp_path):
    path = simulate(tmp_path, subjects=1, frames=1, bystanders=0, device="cpu")[0]
    source, steps = find_recordings(path)[0].open(), []
    for cleanup, coarse in ((KeepDepth(), True), (MedianCleanup(), True), (None, False)):
        with streaming(source, CPU, cleanup=cleanup, coarse=coarse) as batches:
            steps.append(next(batches).depth_step)
    assert steps == [2, 1, 1]


@pytest.mark.parametrize(("live", "sizes"), [(False, [7]), (True, [4, 3])])
def test_a_live_camera_gets_small_batches_on_any_device(tmp_path, monkeypatch, live, sizes):
    monkeypatch.setattr("rgbd_face.sources.streaming._batch_size", lambda *_: 128)
    detector, seen = DepthDetector(), []
    detector.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    source = w.open_source(w.write_folder(tmp_path, range(7), range(7)))
    Pipeline(detector, None, None, None, "cpu").run(source, live=live)
    assert seen == sizes
