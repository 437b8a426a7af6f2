"""Scoring a detector against true boxes, alone and after another detector."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from tqdm import tqdm

from rgbd_face.detection.base import Detector
from rgbd_face.devices import choose_device
from rgbd_face.errors import UserError
from rgbd_face.files.atomic import write_json, write_text
from rgbd_face.files.boxes import BOX_COLUMNS, read_boxes
from rgbd_face.files.out_folder import claim, place
from rgbd_face.files.tables import as_csv
from rgbd_face.parts import checked, describe
from rgbd_face.reporting.detection_scores import as_text, score_tables
from rgbd_face.simulation.truth import FACE_COLUMNS
from rgbd_face.sources import Source, SourceSettings, survey
from rgbd_face.sources.streaming import streaming
from rgbd_face.structures import Detections

log = logging.getLogger(__name__)
_METRICS, _DETECTIONS = "metrics.json", "detections.csv"


@checked
def evaluate_detection(
    *,
    out: Path,
    source: str | Path | None = None,
    detector: Detector | None = None,
    boxes: Path | None = None,
    truth: Path | None = None,
    first: Path | None = None,
    min_iou: Annotated[float, Field(gt=0, le=1)] = 0.5,
    distances: Sequence[PositiveFloat] = (2.5, 4.5),
    batch_size: PositiveInt | None = None,
    settings: SourceSettings | None = None,
    cleanup: nn.Module | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Write and return metrics.json. Only the frames that `truth` has a row for are scored.

    Args:
        source: recordings on which to run `detector`. Its boxes are kept as detections.csv.
        boxes: a CSV file of boxes to score instead.
        truth: a CSV file of true boxes; by default the simulator's, under `source`.
        first: a CSV file of another detector's boxes, to put ahead in a cascade.
        distances: metres at which the results are parted into bands.
    """
    if (source is None) == (boxes is None):
        raise UserError("Give either source=PATH, to run a detector, or boxes=FILE.csv.")
    if boxes is None and detector is None:
        raise UserError("source= needs a detector to run.")
    truth = truth or Path(source or "").expanduser() / "truth" / "faces.csv"
    if not truth.is_file():
        raise UserError(f"There are no true boxes at {truth}. Give truth=FILE.csv.")
    faces = read_boxes(truth)
    names, simulated = set(faces["recording"]), set(FACE_COLUMNS) <= set(faces.columns)
    frames = pd.MultiIndex.from_frame(faces[["recording", "frame"]]).unique()
    found, earlier = (path and _imported(path, names) for path in (boxes, first))
    files = [source, boxes, truth, first]
    identity = [*map(place, files), describe(detector), describe(cleanup), min_iou, [*distances]]
    identity.append(settings and settings.model_dump_json())
    results = [_METRICS] if boxes else [_METRICS, _DETECTIONS]
    with claim(out, "evaluate_detection", identity, results, overwrite, inputs=files):
        if found is None:
            assert detector is not None
            found, read, stamped = _detect(
                source, names, detector, settings, cleanup, batch_size, choose_device(device)
            )
            frames, simulated = frames[frames.isin(read)], simulated or stamped
            if frames.empty:
                raise UserError(
                    f"{truth} has no row for any frame that was read. frame counts from 0."
                )
            write_text(out / _DETECTIONS, as_csv(found, ["recording"]))
        scores = score_tables(faces, found, earlier, frames, min_iou, distances)
        metrics = {"simulated": simulated, "min_iou": min_iou, "results": scores}
        write_json(out / _METRICS, metrics)
    log.info("%s\nWrote %s", as_text(metrics), out / _METRICS)
    return metrics


def _true_names(ours: Collection[str], names: Collection[str], where: object) -> dict[str, str]:
    """The truth's name for each of our recordings that it has: the same, or less its folders."""
    pairs = {name: name if name in names else name.rpartition("/")[2] for name in ours}
    pairs = {name: true for name, true in pairs.items() if true in names}
    if not pairs:
        raise UserError(
            f"No recording of {where} is in the truth: one has {min(ours)!r} and the other "
            f"{min(names)!r}. Use the same names in the recording column."
        )
    if len(set(pairs.values())) < len(pairs):
        raise UserError(
            f"Two recordings of {where} have the same name in the truth. Write each one's "
            "folder there too, as in session1/walk."
        )
    return pairs


def _imported(path: Path, names: Collection[str]) -> pd.DataFrame:
    table = read_boxes(path)
    renamed = _true_names(set(table["recording"]), names, path)
    return table.assign(recording=table["recording"].map(renamed).fillna(""))


@torch.inference_mode()
def _detect(
    source: str | Path | None,
    names: Collection[str],
    detector: Detector,
    settings: SourceSettings | None,
    cleanup: nn.Module | None,
    batch_size: int | None,
    device: torch.device,
) -> tuple[pd.DataFrame, list[tuple[str, int]], bool]:
    """The boxes, the frames that were read, and whether any recording is simulated."""
    surveyed = survey(source, settings)
    for warning in surveyed.warnings:
        log.warning(warning)
    recordings = {recording.name: recording for recording in surveyed.recordings}
    tables, read, simulated = [], [], False
    detector.to(device)
    for own, name in tqdm(_true_names(recordings, names, source).items(), disable=None):
        opened = recordings[own].open(settings)
        detector.reset()
        with streaming(opened, device, batch_size, cleanup, detector.takes_coarse_depth) as batches:
            for frames in batches:
                assert frames.index is not None
                index = frames.index.cpu()
                tables.append(_as_table(name, opened, index, detector(frames).to("cpu")))
                read += [(name, number) for number in index.tolist()]
        simulated |= opened.simulated
        for warning in opened.warnings:
            log.warning(warning)
    return pd.concat(tables, ignore_index=True), read, simulated


def _as_table(recording: str, source: Source, index: Tensor, found: Detections) -> pd.DataFrame:
    boxes = source.to_file_pixels(found.boxes.numpy(), index[found.frame].numpy())
    columns = {
        "frame": index[found.frame],
        **dict(zip(BOX_COLUMNS, torch.from_numpy(boxes).T, strict=True)),
        "score": found.scores,
        "distance_m": found.distance,
    }
    known = {name: values.numpy() for name, values in columns.items() if values is not None}
    return pd.DataFrame({"recording": recording, **known})
