"""Scoring a detector against true boxes, alone and after another detector."""

import json
import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import nn
from tqdm import tqdm

from rgbd_face.detection.base import Detector
from rgbd_face.devices import choose_device
from rgbd_face.errors import UserError
from rgbd_face.files.atomic import write_text
from rgbd_face.files.boxes import BOX_COLUMNS, read_boxes
from rgbd_face.files.tables import as_csv
from rgbd_face.metrics.detection import cascade, match_boxes, score_boxes
from rgbd_face.parts import checked
from rgbd_face.simulation.truth import FACE_COLUMNS
from rgbd_face.sources import SourceSettings, find_recordings
from rgbd_face.structures import Detections

log = logging.getLogger(__name__)
_FRAME = ["recording", "frame"]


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
    batch_size: PositiveInt = 8,
    settings: SourceSettings | None = None,
    cleanup: nn.Module | None = None,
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
    truth = truth or Path(source or "").expanduser() / "truth" / "faces.csv"
    if not truth.is_file():
        raise UserError(f"There are no true boxes at {truth}. Give truth=FILE.csv.")
    faces = read_boxes(truth)
    names, simulated = set(faces["recording"]), set(FACE_COLUMNS) <= set(faces.columns)
    frames = pd.MultiIndex.from_frame(faces[_FRAME]).unique()
    earlier = None if first is None else _imported(first, names)
    if boxes is not None:
        found = _imported(boxes, names)
    elif detector is None:
        raise UserError("source= needs a detector to run.")
    else:
        found, read, stamped = _detect(
            source, names, detector, settings, cleanup, batch_size, choose_device(device)
        )
        write_text(out / "detections.csv", as_csv(found, ["recording"]))
        frames, simulated = frames[frames.isin(read)], simulated or stamped
        if frames.empty:
            raise UserError(f"{truth} has no row for any frame that was read. frame counts from 0.")

    true, ignore = _on_frames(faces, frames)
    bands = [(0.0, math.inf), *pairwise([0.0, *sorted(set(distances)), math.inf])]

    def rows(name: str, table: Detections, among: torch.Tensor) -> list[dict[str, Any]]:
        scores = _by_distance(table, true, ignore, among, min_iou, dict.fromkeys(bands))
        return [{"detector": name, **row} for row in scores]

    ours, every = _on_frames(found, frames)[0], torch.arange(len(frames))
    results = rows("detector", ours, every)
    if earlier is not None:
        theirs = _on_frames(earlier, frames)[0]
        results += rows("first", theirs, every)
        results += rows("first, then detector", cascade(theirs, ours), every)
        missed = every[~torch.isin(every, theirs.frame)]
        results += rows("detector where first found nothing", ours, missed)
    metrics = {"simulated": simulated, "min_iou": min_iou, "results": results}
    write_text(out / "metrics.json", json.dumps(metrics, indent=2))
    log.info("%s\nWrote %s", _report(metrics), out / "metrics.json")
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
    batch_size: int,
    device: torch.device,
) -> tuple[pd.DataFrame, list[tuple[str, int]], bool]:
    """The boxes, the frames that were read, and whether any recording is simulated."""
    recordings = {recording.name: recording for recording in find_recordings(source)}
    tables, read, simulated = [], [], False
    detector.to(device)
    for own, name in tqdm(_true_names(recordings, names, source).items(), disable=None):
        opened = recordings[own].open(settings)
        detector.reset()
        for frames in opened.batches(batch_size, device):
            if cleanup is not None and frames.depth is not None:
                frames = replace(frames, depth=cleanup(frames.depth, frames.rgb))
            assert frames.index is not None
            found, index = detector(frames).to("cpu"), frames.index.cpu()
            columns = {
                "frame": index[found.frame],
                **dict(zip(BOX_COLUMNS, found.boxes.T, strict=True)),
            }
            extras = {"score": found.scores, "distance_m": found.distance}
            known = {key: v.numpy() for key, v in (columns | extras).items() if v is not None}
            tables.append(pd.DataFrame({"recording": name, **known}))
            read += [(name, number) for number in index.tolist()]
        simulated |= opened.simulated
        for warning in opened.warnings:
            log.warning(warning)
    return pd.concat(tables, ignore_index=True), read, simulated


def _on_frames(table: pd.DataFrame, frames: pd.MultiIndex) -> tuple[Detections, torch.Tensor]:
    """The boxes that lie in `frames`, which their `frame` then indexes, and which are to ignore."""
    row = frames.get_indexer(pd.MultiIndex.from_frame(table[_FRAME]))
    kept = (row >= 0) & table["x1"].notna().to_numpy()
    columns = table[kept].reindex(
        columns=[*BOX_COLUMNS, "score", "distance_m", "ignore"], fill_value=0
    )
    values = torch.tensor(columns.to_numpy("float32"))
    found = Detections(
        torch.tensor(row[kept]), values[:, :4], None, values[:, 4], None, values[:, 5]
    )
    return found, values[:, 6] > 0


def _by_distance(
    found: Detections,
    true: Detections,
    ignore: torch.Tensor,
    among: torch.Tensor,
    min_iou: float,
    bands: Collection[tuple[float, float]],
) -> list[dict[str, Any]]:
    """Scores on the frames `among`, for each band of metres that holds a true face."""
    assert found.scores is not None
    assert found.distance is not None
    assert true.distance is not None
    outcome, rows = match_boxes(found, true, ignore, min_iou), []
    for near, far in bands:
        whole = (near, far) == (0, math.inf)
        wanted = (true.distance > near) & (true.distance <= far) | whole
        wanted &= ~ignore & torch.isin(true.frame, among)
        # A false box at an unknown distance could be in any band, so it counts in each.
        blamed = (found.distance > near) & (found.distance <= far) | (found.distance == 0)
        scores = score_boxes(outcome, found.scores, wanted, blamed & torch.isin(found.frame, among))
        if whole or scores.faces:
            band = f"over {near:g} m" if far == math.inf else f"{near:g} to {far:g} m"
            rate = scores.false_positives / len(among) if len(among) else None
            rows.append(
                {"distance": "all" if whole else band, "frames": len(among)}
                | asdict(scores)
                | {"false_positives_per_frame": rate}
            )
    return rows


def _report(metrics: dict[str, Any]) -> str:
    titles = {"average_precision": "AP", "false_positives_per_frame": "false/frame"}
    table = pd.DataFrame(metrics["results"]).drop(columns=["found", "false_positives"])
    text = table.rename(columns=titles).to_string(index=False, float_format="%.3f", na_rep="-")
    stamp = " on simulated data" if metrics["simulated"] else ""
    return f"Detection{stamp}, at IoU {metrics['min_iou']:g}:\n{text}"
