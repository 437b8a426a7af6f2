"""Face detection and recognition in Kinect RGB-D video. Each command is a function here."""

import importlib
import os
from typing import Any

# onnxruntime reports to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that `rgbd-face --help` does not wait for torch.
_NAMES = {
    "bundle": ["Bundle"],
    "datasets.folder": ["Folder"],
    "datasets.manifest": ["Manifest"],
    "datasets.pairs": ["Pairs"],
    "datasets.protocols": ["CrossSession", "FrameSplit", "Given", "PhotoSplit"],
    "datasets.published": ["Eurecom", "Iiitd", "Kasparov"],
    "detection.depth": ["DepthDetector"],
    "detection.face": ["FaceDetector"],
    "detection.guided": ["GuidedDetector"],
    "detection.tracking": ["Tracking"],
    "detection_evaluation": ["evaluate_detection"],
    "errors": ["UserError"],
    "exporting": ["export"],
    "inference.enroll": ["enroll"],
    "inference.forget": ["forget"],
    "inference.gallery": ["gallery"],
    "inference.predict": ["predict"],
    "inference.prepare": ["prepare"],
    "inference.verify": ["verify"],
    "inspection": ["inspect"],
    "metrics.scores": ["Scores"],
    "ops.augmentation": ["Augmenter"],
    "ops.cropping": ["Cropper"],
    "recognition.backbones": ["TimmBackbone"],
    "recognition.embedder": ["Embedding", "load_embedder"],
    "recognition.forest": ["RandomForest"],
    "recognition.losses": ["AdaFace", "ArcFace", "Softmax"],
    "recognition.matcher": ["Matcher"],
    "recognition.nearest": ["NearestNeighbour"],
    "recognition.network": ["Network"],
    "recognition.phase": ["Phase"],
    "recognition.recognizer": ["Recognizer", "VaNaND"],
    "recognition.rise": ["Rise"],
    "recognition.soft_nearest": ["SoftNearest"],
    "reporting.sweep_report": ["report"],
    "simulation.dataset": ["SimulatedFaces"],
    "simulation.recordings": ["simulate"],
    "sources": ["SourceSettings", "find_recordings", "survey"],
    "training.commands": ["evaluate", "train"],
    "training.embedding": ["embed"],
    "training.fusion": ["fusion"],
    "training.schedule": ["Schedule"],
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
