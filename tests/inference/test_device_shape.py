"""What a batch costs a GPU's host, counted on the fake device."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import torch

from rgbd_face import Embedding, FaceDetector, GuidedDetector, Tracking, load_embedder
from rgbd_face.files.images import read_rgb
from rgbd_face.inference.describing import Describer
from rgbd_face.inference.face_log import FaceLog
from rgbd_face.inference.spool import Spool
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.registration import register
from rgbd_face.sources import find_recordings
from rgbd_face.structures import Camera, Frames, Intrinsics
from tests.fake_device import FAKE, CountingDevice, FakeDevice
from tests.recognition.stand_in import save_stand_in

TEMPLATE = [(38, 52), (74, 52), (56, 72), (42, 92), (71, 92)]
CPU = torch.device("cpu")


@pytest.fixture
def scene(shared, monkeypatch):
    """Gives batch number `n` of a still scene with one real person, repeated side by side."""
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    (recording,) = find_recordings(shared / "data/people-frames/person-standing")
    first = next(recording.open().batches(1))
    x = int(FaceDetector()(first).boxes[0, ::2].mean())

    def batch(n, frames, people):
        rgb, depth = (p[..., :288, x - 80 : x + 80] for p in (first.rgb, first.depth))
        rgb, depth = (p.repeat(frames, 1, 1, people) for p in (rgb, depth))
        index = n * frames + torch.arange(frames)
        return replace(first, rgb=rgb, depth=depth, ir=depth, index=index, time=index.double() / 4)

    return batch


@pytest.fixture
def new_log(tmp_path):
    def new_log(detector, device):
        file = str(save_stand_in(tmp_path / "net.onnx"))
        descriptor = Embedding(load_embedder(file, size=112, template=TEMPLATE)).to(device)
        describer = Describer(descriptor.cropper(Cropper()), descriptor)
        return FaceLog(Tracking(detector).to(device), describer, 30, True, Spool(BytesIO()), device)

    return new_log


@torch.no_grad()
@pytest.mark.parametrize("kind", [GuidedDetector, FaceDetector])
def test_a_batch_makes_three_reads_and_as_many_calls_whatever_it_holds(kind, scene, new_log):
    calls = set()
    for frames, people in [(2, 1), (8, 1), (4, 3)]:
        with CountingDevice() as counter:
            log = new_log(kind(), FAKE)
            for n in range(4):  # The first ones learn how long its tables are.
                batch = scene(n, frames, people).to(FAKE)
                counter.calls, counter.reads = 0, []
                log.add(batch)
            assert counter.reads == ["cpu"] * 3
            calls.add(counter.calls)
            tracks = log.tracks(None)
        assert len(tracks.faces) == 4 * frames * people
        assert len(tracks.shots) >= 4 * people
    assert len(calls) == 1


def test_registering_a_batch_reads_nothing_and_makes_as_many_calls():
    lens, calls = Intrinsics(50, 50, 15.5, 15.5, 32, 32), set()
    camera = Camera(lens.resized(54, 54), lens, translation=(0.05, 0, 0))
    with CountingDevice() as counter:
        for frames in (1, 2, 9):
            depth = (1 + torch.rand(frames, 1, 32, 32)).to(FAKE)
            counter.calls, counter.reads = 0, []
            registered = register(depth, camera, depth)[0]
            assert counter.reads == []
            calls |= {counter.calls} if frames > 1 else set()
        depth, registered = depth.cpu(), registered.cpu()
    assert len(calls) == 1
    assert registered.equal(register(depth, camera, depth)[0])


@torch.no_grad()
def test_a_crowd_after_an_empty_room_loses_no_face_and_gives_the_cpus_shots(scene, new_log):
    batches = [scene(n, 3, 3) for n in range(4)]
    for n, hidden in enumerate([0, 160]):  # Nobody, then one person, then three.
        batches[n].rgb[..., hidden:], batches[n].depth[..., hidden:] = 90, 4.0
    batches[3] = replace(batches[3], rgb=batches[3].rgb // 8)

    def run(device):
        log, kept = new_log(GuidedDetector(), device), []
        for batch in batches:
            log.add(batch.to(device))
        return log.tracks(lambda frames, *_: kept.append(frames.rgb)), kept

    with FakeDevice():
        padded, pixels = run(FAKE)
    plain, expected = run(CPU)
    assert plain.faces["frame"].value_counts().sort_index().tolist() == [1] * 3 + [3] * 6
    np.testing.assert_allclose(padded.table, plain.table, atol=0.11)
    torch.testing.assert_close(padded.shots.features, plain.shots.features, atol=0.01, rtol=0)
    assert all(map(torch.equal, pixels, expected))


def test_large_and_small_faces_in_photos_are_the_cpus(shared, scene):
    portrait = read_rgb(shared / "data/london-faces/001_neutral.jpg")[None].float()
    large = torch.nn.functional.interpolate(portrait, 1080, mode="bilinear").byte()
    small = torch.nn.functional.pad(portrait, (0, 540, 0, 540)).byte()
    frames = Frames(torch.cat([small, large, large * 0]))
    with FakeDevice():
        found = GuidedDetector().to(FAKE)(frames.to(FAKE)).to(CPU)
    assert found.frame.tolist() == [0, 1]
    torch.testing.assert_close(found.boxes, GuidedDetector()(frames).boxes, atol=0.05, rtol=0)
