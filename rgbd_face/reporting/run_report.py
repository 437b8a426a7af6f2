"""report.html for one training run."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from rgbd_face.datasets.store import FaceStore
from rgbd_face.recognition.mapping import CrossModalMapping
from rgbd_face.recognition.phase import Epoch
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.reporting.console import metric_title, rate, result_label, results_of
from rgbd_face.reporting.figures import cmc_figure, loss_figure
from rgbd_face.reporting.pages import render_page
from rgbd_face.reporting.pictures import probe_picture, reconstruction_picture, weight_picture

_FACES_IN_MEAN = 256


def render_report(
    metrics: dict[str, Any],
    histories: Mapping[str, Sequence[Epoch]],
    model: Recognizer,
    faces: FaceStore,
    probe_rows: Tensor,
) -> str:
    probes = faces[probe_rows[:: 1 + len(probe_rows) // _FACES_IN_MEAN]]
    results = results_of(metrics)
    curves = {result_label(result): result["cmc"] for result in results}
    mapping = model.descriptor if isinstance(model.descriptor, CrossModalMapping) else None
    return render_page(
        "run.html",
        metrics=metrics,
        results=results,
        label=result_label,
        rate=rate,
        metric_title=metric_title,
        cmc=cmc_figure(curves, "CMC on simulated data" if metrics["simulated"] else "CMC"),
        losses=loss_figure(histories) if histories else None,
        modalities=probes.modalities,
        probes=probe_picture(probes),
        reconstructions=mapping and reconstruction_picture(mapping, probes),
        weights=mapping and weight_picture(mapping),
    )
