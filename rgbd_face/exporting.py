"""The `export` command: a bundle's model as an ONNX file that is checked against it."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rgbd_face.bundle import Bundle, BundleLike
from rgbd_face.errors import UserError
from rgbd_face.extras import missing_extra
from rgbd_face.files.atomic import replacing, write_json
from rgbd_face.files.out_folder import claim, place, remove
from rgbd_face.parts import checked, describe
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.simulation.dataset import SimulatedFaces
from rgbd_face.structures import Faces

log = logging.getLogger(__name__)

# The largest difference allowed between an output and torch's, as a share of its largest value.
TOLERANCE = 1e-3
_OPSET = 18
_MODEL, _SUMMARY = "model.onnx", "export.json"


class _AnyBatch(Faces):
    def __post_init__(self) -> None:
        """Comparing the fields' lengths would fix the graph's batch size."""


class _Graph(nn.Module):
    def __init__(self, model: Recognizer, scores: bool) -> None:
        super().__init__()
        self.descriptor = model.descriptor
        self.classifier = model.classifier if scores else None

    def forward(self, crops: dict[str, Any]) -> tuple[Tensor, ...]:
        features = self.descriptor(_AnyBatch(**crops))
        return (features,) if self.classifier is None else (features, self.classifier(features))


@checked
def export(
    bundle: BundleLike,
    out: Path,
    *,
    scores: bool = False,
    trusted: Sequence[str] = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write model.onnx and export.json under `out`, and return what the second holds.

    The graph takes crops as `Faces` holds them, in batches of any size, and gives `features`.
    Nothing is written unless onnxruntime agrees with torch on simulated faces.

    Args:
        scores: also give `scores` for the bundle's people, which puts their data in the file.
        trusted: the modules whose classes the bundle may build.
    """
    if not find_spec("onnxscript"):
        raise missing_extra("export", "export")
    loaded = Bundle.load(bundle, "cpu", trusted)
    with claim(out, "export", [place(loaded.folder), scores], [_SUMMARY, _MODEL], overwrite):
        model, summary = _checked_model(loaded, scores)
        remove(out, [out / _SUMMARY])  # A kill must not leave it beside a newer model.
        with replacing(out / _MODEL) as scratch:
            scratch.write_bytes(model)
        write_json(out / _SUMMARY, summary)
    difference = summary["largest_difference"]
    log.info(f"Wrote {out / _MODEL}. It differs from torch by at most {difference:.1e}.")
    return summary


def _checked_model(loaded: Bundle, scores: bool) -> tuple[bytes, dict[str, Any]]:
    graph, modalities = _Graph(loaded.model, scores).eval(), loaded.model.descriptor.reads
    faces = SimulatedFaces(subjects=2, frames=3).load(loaded.cropper, torch.device("cpu"))
    crops: dict[str, Tensor] = {name: getattr(faces, name) for name in modalities}
    bundle = loaded.folder or "This bundle"
    outputs = ["features", "scores"] if scores else ["features"]
    parts = " and ".join(type(part).__name__ for part in graph.children())
    remedy = "Networks, embedders and vanand can be; scores=false leaves out a classifier."
    try:
        model = _convert(graph, _rows(crops, slice(2)), outputs)
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"{bundle}: {parts} cannot be written as ONNX. {remedy}") from error
    # Other faces and other batch sizes than those traced.
    difference = _difference(model, graph, [_rows(crops, r) for r in (slice(2, 3), slice(3, None))])
    if not difference <= TOLERANCE:
        raise UserError(
            f"{bundle}: as ONNX, {parts} differs from torch by {difference:.1e}, so it cannot be "
            f"exported. {remedy}"
        )
    return model, {
        "inputs": {
            name: {"shape": ["faces", *crop.shape[1:]], "type": str(crop.numpy().dtype)}
            for name, crop in crops.items()
        },
        "outputs": outputs,
        "subjects": loaded.model.subjects if scores else None,
        "preprocessing": describe(loaded.cropper),
        "simulated": loaded.simulated,
        "largest_difference": difference,
    }


def _rows(crops: dict[str, Tensor], rows: slice) -> dict[str, Tensor]:
    return {name: images[rows] for name, images in crops.items()}


def _convert(graph: _Graph, example: dict[str, Tensor], outputs: list[str]) -> bytes:
    # The exporter narrates, and on failure prints whole graphs.
    for name in ("torch.onnx", "torch.fx.experimental.symbolic_shapes"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()), torch.no_grad():
        program = torch.onnx.export(
            graph,
            kwargs={"crops": example},
            input_names=list(example),
            output_names=outputs,
            dynamic_shapes={"crops": {name: {0: torch.export.Dim.DYNAMIC} for name in example}},
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # Their stack traces hold this machine's paths.
        del node.metadata_props[:]
    return model.SerializeToString()


def _difference(model: bytes, graph: _Graph, batches: list[dict[str, Tensor]]) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    shares = []
    for crops in batches:
        theirs = session.run(None, {name: images.numpy() for name, images in crops.items()})
        with torch.no_grad():
            ours = [output.numpy() for output in graph(crops)]
        shares += [np.abs(a - b).max() / np.abs(a).max() for a, b in zip(ours, theirs, strict=True)]
    return float(np.max(shares))
