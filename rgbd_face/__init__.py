"""Face detection and recognition in Kinect RGB-D video."""

import importlib
from typing import Any

# Imported on first use, so that `rgbd-face --help` does not wait for torch.
_HOMES = {
    "Bundle": "bundle",
    "Manifest": "datasets.manifest",
    "Recognizer": "recognition.recognizer",
    "Scores": "metrics.scores",
    "SimulatedFaces": "simulation.dataset",
    "UserError": "errors",
    "VaNaND": "recognition.recognizer",
    "report": "reporting.sweep_report",
    "enroll": "inference.enrolment",
    "evaluate_detection": "detection_evaluation",
    "export": "exporting",
    "forget": "inference.forgetting",
    "fusion": "training.pretraining",
    "load_embedder": "recognition.embedder",
    "predict": "inference.prediction",
    "prepare": "inference.preparation",
    "train": "training.experiment",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
