"""Between detection and description: cutting faces out, and cleaning depth."""

from functools import partial

import cv2
import numpy as np
import torch

from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.depth_cleanup import MedianCleanup
from rgbd_face.ops.depth_enhancement import LayeredBilateral, MarkovRandomField
from rgbd_face.ops.roi import boxes_around
from rgbd_face.sources import find_recordings
from rgbd_face.structures import Detections, Frames
from scripts.speed.bench import Bench, require
from scripts.speed.inputs import first_walk

_SIDE = 64


def cropping(bench: Bench, frame: Frames, count: int) -> None:
    """Squares of twice the crop's side, on whole pixels, where both sides take the same means."""
    centres = torch.randint(100, 980, (count, 2), generator=torch.Generator().manual_seed(0))
    boxes = boxes_around(centres, torch.tensor([[2.0 * _SIDE]]))
    found = Detections(torch.zeros(count, dtype=torch.int64), boxes).to(bench.device)
    ours = partial(Cropper(_SIDE), Frames(frame.rgb).to(bench.device), found)
    picture = frame.rgb[0].permute(1, 2, 0).contiguous().numpy()

    def peer() -> np.ndarray:
        squares = (picture[y1:y2, x1:x2] for x1, y1, x2, y2 in boxes.int().tolist())
        return np.stack(
            [cv2.resize(s, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for s in squares]
        )

    apart = np.abs(ours().rgb.permute(0, 2, 3, 1).cpu().int().numpy() - peer())
    outputs = f"{require(np.mean(apart <= 1), 1, 'cropping')} within 1 level"
    peers = None if bench.on_gpu else {"OpenCV": peer}
    bench.compare("Cropping colour", f"{count} boxes", count, ours, peers, outputs, 15 * _SIDE**2)


def cleaning(bench: Bench, frame: Frames) -> None:
    depth, rgb = frame.depth.to(bench.device), frame.rgb.to(bench.device)
    metres, least_bytes = frame.depth[0, 0].numpy(), 2 * depth.nbytes
    ours, peer = partial(MedianCleanup(fill=0), depth), partial(cv2.medianBlur, metres, 5)
    whole = cv2.erode(metres, np.ones((5, 5)), borderValue=0) > 0
    same = require(np.mean((ours()[0, 0].cpu().numpy() == peer())[whole]), 1, "the median")
    peers, given = None if bench.on_gpu else {"OpenCV": peer}, "one 1080p frame"
    outputs = f"{same} away from holes"
    bench.compare("`depth=median depth.fill=0`", given, 1, ours, peers, outputs, least_bytes)
    for name, kind in (("mrf", MarkovRandomField), ("bilateral", LayeredBilateral)):
        work = partial(kind(), depth, rgb)
        bench.compare(f"`depth={name}`", given, 1, work, least_bytes=least_bytes + rgb.nbytes)


@torch.no_grad()
def run(bench: Bench) -> None:
    frame = next(find_recordings(first_walk(bench))[0].open().batches(1))
    for count in (2, 256):
        cropping(bench, frame, count)
    cleaning(bench, frame)
