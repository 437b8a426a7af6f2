"""Time the detectors beside YuNet-n in onnxruntime, and the depth chain beside OpenCV.

    python -m scripts.benchmark_detection RECORDING yunet_n_dynamic.onnx [key=value ...]

The keys are those of `rgbd-face evaluate_detection`, such as body=detr. Frames are decoded first,
and every figure is CPU time on one thread, the best of three passes.
"""

import sys
import time

import cv2
import numpy as np
import onnxruntime
import torch
from hydra import compose, initialize_config_dir

from rgbd_face.cli.detecting import build_detector
from rgbd_face.cli.main import config_folder
from rgbd_face.ops.depth_mask import nearer_than, outlined_depth
from rgbd_face.sources import SourceSettings, find_recordings
from tests.detection import opencv_chain

FRAMES, CUT, PITCH = 64, 4.0, 3


def milliseconds_a_frame(work, batches, start=lambda: None):
    passes = []
    for _ in range(3):
        start()
        began = time.process_time()
        for frames in batches:
            work(frames)
        passes.append(time.process_time() - began)
    return 1000 * min(passes) / sum(map(len, batches))


def onnx_peer(path):
    """The network alone: its boxes are not even decoded."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def run(frames):
        for rgb in frames.rgb.numpy():
            padded = np.pad(rgb[::-1], [(0, 0), *((0, -side % 32) for side in rgb.shape[1:])])
            session.run(None, {"input": padded[None].astype(np.float32)})

    return run


def our_chain(frames):
    for depth in frames.depth.split(1):
        nearer_than(outlined_depth(depth, PITCH), torch.tensor([CUT]))


def their_chain(frames):
    for depth in frames.depth[:, 0].numpy():
        opencv_chain.depth_mask(depth, CUT, PITCH)


@torch.inference_mode()
def main(source, peer, *keys):
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    batches = list(find_recordings(source)[0].open(SourceSettings(max_frames=FRAMES)).batches(8))

    def show(name, milliseconds):
        print(f"{name:<24}{milliseconds:8.1f} ms a frame", flush=True)

    show("YuNet-n, onnxruntime", milliseconds_a_frame(onnx_peer(peer), batches))
    for name in ("depth", "guided", "face", "karpov"):
        with initialize_config_dir(str(config_folder()), version_base="1.3"):
            detector = build_detector(compose("evaluate_detection", [f"detector={name}", *keys]))
        some = batches[:1] if name == "karpov" else batches
        show(name, milliseconds_a_frame(detector, some, detector.reset))
    show("depth chain", milliseconds_a_frame(our_chain, batches))
    show("depth chain, OpenCV", milliseconds_a_frame(their_chain, batches))


if __name__ == "__main__":
    main(*sys.argv[1:])
