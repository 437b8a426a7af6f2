"""The stages of `predict`: decoding, each detector, and the embedder."""

import tempfile
from dataclasses import replace
from functools import partial

import av
import numpy as np
import torch
from torch.nn.functional import normalize

from rgbd_face.detection.base import Detector
from rgbd_face.detection.bodies import SSDLiteBodies, untrained_ssdlite
from rgbd_face.detection.depth import DepthDetector
from rgbd_face.detection.face import FaceDetector
from rgbd_face.detection.guided import GuidedDetector
from rgbd_face.detection.karpov import KarPOV
from rgbd_face.detection.tracking import Tracking
from rgbd_face.devices import full_precision
from rgbd_face.ops.roi import box_centres, box_sizes
from rgbd_face.recognition.onnx_network import OnnxNetwork
from rgbd_face.sources import SourceSettings, find_recordings
from rgbd_face.structures import Detections, Frames
from scripts.speed.bench import Bench, require
from scripts.speed.inputs import EMBEDDER, first_walk
from scripts.speed.onnx_pipeline import find_faces, network

_FRAMES, _PICTURE_BYTES = 30, 1920 * 1080 * 3
_DETECTORS = {"guided": GuidedDetector, "face": FaceDetector, "depth": DepthDetector}


def open_walk(bench: Bench, **settings):
    return find_recordings(first_walk(bench))[0].open(
        SourceSettings(max_frames=_FRAMES, **settings)
    )


def pyav_pictures(bench: Bench):
    with av.open(first_walk(bench)) as video:
        for _, frame in zip(range(_FRAMES), video.decode(video=0), strict=False):
            yield frame.to_ndarray(format="bgr24")


def decoding(bench: Bench, size: int) -> None:
    batches = partial(open_walk(bench, modalities=("rgb",)).batches, size, bench.device)
    theirs = torch.from_numpy(next(pyav_pictures(bench))).flip(2).permute(2, 0, 1)
    apart = (next(batches()).rgb[0].cpu().int() - theirs).abs()
    outputs = require(float((apart == 0).double().mean()), 1, "decoding")
    bench.compare(
        "Decoding MJPG",
        f"{_FRAMES} frames",
        _FRAMES,
        lambda: sum(map(len, batches())),
        {"PyAV": lambda: sum(map(len, pyav_pictures(bench)))},
        outputs,
        _PICTURE_BYTES,
    )


def detecting(bench: Bench, size: int) -> None:
    batches = list(open_walk(bench).batches(size, bench.device, coarse=True))
    pictures, yunet = list(pyav_pictures(bench)), network(bench)

    def peer() -> list[np.ndarray]:
        return [find_faces(yunet, picture)[0] for picture in pictures]

    def detect(detector: Tracking) -> Detections:
        detector.reset()
        return Detections.cat([detector(frames) for frames in batches]).to("cpu")

    theirs = [(frame, box) for frame, boxes in enumerate(peer()) for box in torch.tensor(boxes)]
    for name, kind in _DETECTORS.items():
        work = partial(detect, Tracking(kind()).to(bench.device))
        found = work()
        shared = sum(
            bool(((offset > 0) & (offset < box[2:])).all(1).any())
            for frame, box in theirs
            for offset in [box_centres(found.boxes[found.frame == frame]) - box[:2]]
        )
        outputs = f"finds {shared} of its {len(theirs)} faces"
        peers = None if bench.on_gpu else {"YuNet-n in onnxruntime": peer}
        given = f"{_FRAMES} frames"
        bench.compare(f"`detector={name}`", given, _FRAMES, work, peers, outputs, _PICTURE_BYTES)


def karpov(bench: Bench, size: int) -> None:
    """SSDLite's weights are random, so its own time is real, and then true bodies are searched."""
    batches = list(open_walk(bench).batches(size, bench.device))[:2]
    with tempfile.TemporaryDirectory() as folder:
        torch.save(untrained_ssdlite().state_dict(), path := f"{folder}/ssdlite.pt")
        bodies = SSDLiteBodies(path=path)

    def below_the_faces(_: Detector, given: tuple[Frames], __: Detections) -> Detections:
        faces = known[id(given[0])]
        sizes = box_sizes(faces.boxes).repeat(1, 2)
        return replace(faces, boxes=faces.boxes + sizes * sizes.new_tensor([-1.3, -0.3, 1.3, 7]))

    known = {id(frames): GuidedDetector().to(bench.device)(frames) for frames in batches}
    bodies.register_forward_hook(below_the_faces)
    detector, count = KarPOV(bodies).to(bench.device).eval(), sum(map(len, batches))
    bench.compare("`detector=karpov`", f"{count} frames", count, lambda: [*map(detector, batches)])


def embedding(bench: Bench, file: str, side: int) -> None:
    own_network = OnnxNetwork.read(bench.shared / "weights" / file).to(bench.device)
    peer = network(bench, file)
    for count in (1, 64):
        crops = torch.rand(count, 3, side, side, generator=torch.Generator().manual_seed(0))
        own, theirs = partial(own_network, crops.to(bench.device)), partial(peer, crops.numpy())
        with full_precision():
            apart = normalize(own().cpu()) - normalize(torch.from_numpy(theirs()[0]))
            outputs = require(float((apart.abs() < 1e-4).double().mean()), 1, "the embedder")
            peers = {"onnxruntime on the CPU" if bench.on_gpu else "onnxruntime": theirs}
            bench.compare(file, f"{count} at once", count, own, peers, outputs, 3 * side * side)


@torch.no_grad()
def run(bench: Bench) -> None:
    size = _FRAMES if bench.on_gpu else 4
    decoding(bench, size)
    detecting(bench, size)
    karpov(bench, size)
    embedding(bench, EMBEDDER, 112)
    embedding(bench, "dlib_face_resnet.onnx", 150)
