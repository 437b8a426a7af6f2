"""The figures in docs/simulation.md. The tests hold floors on smaller runs of the same code.

python -m tests.simulation.figures SHARED_FOLDER
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from torchvision.ops import box_iou, roi_align

from rgbd_face.simulation.captures import render_captures
from rgbd_face.simulation.recordings import simulate

BOX = ["x1", "y1", "x2", "y2"]
LANDMARKS = [f"l{axis}{number}" for number in range(1, 6) for axis in "xy"]
DLIB_TEMPLATE = np.array([(46.1, 44.6), (101, 45.6), (72.9, 75.3), (46.4, 99.6), (95.9, 101.2)])


def captures(design="kasparov", **settings):
    defaults = {"seed": 0, "sensor": "kinect2", "device": torch.device("cpu")}
    return render_captures(design, **defaults | settings)


def real_heads(shared):
    data = shared / "data"
    return {"head_model": data / "ict-facekit/head.npz", "photos": data / "london-faces"}


def grey_faces(frames, faces):
    boxes = torch.cat([faces.frame[:, None], faces.boxes], dim=1)
    grey = roi_align(frames.rgb.float().mean(1, keepdim=True), boxes, 32, aligned=True).flatten(1)
    return (grey - grey.mean(1, keepdim=True)) / grey.std(1, keepdim=True)


def described(batches, describe):
    pairs = [(describe(frames, faces), table) for frames, faces, table in batches]
    return torch.cat([p[0] for p in pairs]), pd.concat([p[1] for p in pairs], ignore_index=True)


def rank1(features, table, gallery=None):
    """Nearest neighbour; by default session 1 is the gallery. A row of NaN is always wrong."""
    gallery = np.array(table.session == "1") if gallery is None else gallery
    nearest = torch.cdist(features[~gallery], features[gallery]).nan_to_num(1e9).min(1)
    subjects = table.subject.to_numpy()
    right = subjects[gallery][nearest.indices.numpy()] == subjects[~gallery]
    return (right & (nearest.values < 1e9).numpy()).mean()


def random_half(table):
    return np.random.default_rng(0).random(len(table)) < 0.5


class Pretrained:
    """YuNet and dlib's embedder, run by OpenCV."""

    def __init__(self, shared):
        weights = shared / "weights"
        model = str(weights / "face_detection_yunet_2023mar.onnx")
        self.detector = cv2.FaceDetectorYN.create(model, "", (320, 320), 0.5)
        self.embedder = cv2.dnn.readNetFromONNX(str(weights / "dlib_face_resnet.onnx"))

    def find(self, rgb, boxes):
        """For each true box: YuNet's 15 values and their overlap, or NaN where it is under 0.5."""
        self.detector.setInputSize(rgb.shape[1::-1])
        found = self.detector.detect(np.ascontiguousarray(rgb[..., ::-1]))[1]
        found = torch.zeros(1, 15) if found is None else torch.from_numpy(found)
        found[:, 2:4] += found[:, :2]
        overlap, best = box_iou(boxes, found[:, :4]).max(1)
        return found[best].where(overlap[:, None] >= 0.5, torch.nan), overlap

    def embed(self, frames, faces):
        """Aligned on YuNet's landmarks; NaN where it finds no face."""
        features = torch.full((len(frames), 128), torch.nan)
        for row, rgb in enumerate(frames.rgb.permute(0, 2, 3, 1).contiguous().numpy()):
            points = self.find(rgb, faces.boxes[row, None])[0][0, 4:14].view(5, 2).numpy()
            if np.isfinite(points).all():
                move, _ = cv2.estimateAffinePartial2D(
                    points, DLIB_TEMPLATE, ransacReprojThreshold=99
                )
                crop = cv2.warpAffine(rgb, move, (150, 150))
                self.embedder.setInput(crop.transpose(2, 0, 1)[None].astype(np.float32))
                features[row] = torch.from_numpy(self.embedder.forward()[0])
        return features


def _print_capture_figures(shared):
    for design, sensor, frames in (
        ("kasparov", "kinect2", 30),
        ("kasparov", "kinect1", 30),
        ("eurecom", "kinect1", 9),
        ("iiitd", "kinect1", 9),
    ):
        start = time.process_time()
        batches = captures(design, subjects=108, frames=frames, sensor=sensor)
        features, table = described(batches, grey_faces)
        print(
            f"{design} {sensor} 108 x 2 x {frames}: {time.process_time() - start:.0f} s of CPU; "
            f"grey pixels {rank1(features, table):.1%} across sessions, "
            f"{rank1(features, table, random_half(table)):.1%} on a random split of frames"
        )
    networks, real = Pretrained(shared), real_heads(shared)
    for keys in ((), ("head_model",), ("photos",), ("head_model", "photos")):
        batches = captures(subjects=102, frames=5, **{key: real[key] for key in keys})
        features, table = described(batches, networks.embed)
        found = features[:, 0].isfinite().float().mean()
        print(f"{keys}: YuNet finds {found:.1%}; dlib {rank1(features, table):.1%} across sessions")


def _print_recording_figures(shared, out):
    for name in ("azure", "kinect2"):
        start = time.process_time()
        settings = {"subjects": 4, "frames": 60, "fps": 5, "format": name, "device": "cpu"}
        paths = simulate(out / name, **settings, **real_heads(shared))
        seconds, size = time.process_time() - start, 0
        for path in (out / name).rglob("*.*"):
            size += path.stat().st_size
        print(f"{name}: {seconds / 240:.3f} s of CPU and {size / 240e6:.1f} MB a frame")
    truth = pd.read_csv(out / "kinect2/truth/faces.csv").query("visible == 1 and light == 1")
    networks, folders = Pretrained(shared), {path.name: path for path in paths}
    for (recording, frame), faces in truth.groupby(["recording", "frame"]):
        bgr = cv2.imread(str(folders[recording] / f"color/{frame:06d}.jpg"))
        _, overlap = networks.find(bgr[..., ::-1], torch.tensor(faces[BOX].to_numpy()).float())
        truth.loc[faces.index, "overlap"] = overlap.numpy()
    for band, faces in truth.groupby(pd.cut(truth.distance_m, [0, 2.5, 4.5, 8])):
        print(
            f"{band} m: YuNet finds {(faces.overlap >= 0.5).mean():.1%} of {len(faces)} visible, "
            f"lit faces; median IoU {faces.overlap.median():.2f}"
        )


if __name__ == "__main__":
    _print_capture_figures(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as scratch:
        _print_recording_figures(Path(sys.argv[1]), Path(scratch))
