"""Where a video must be covered so that only the faces with a name show.

Tracking is tuned to be sure, and hiding to miss nothing. So the recording is searched again for
whatever may be a head, and what was found is carried into the neighbouring frames. Every rule
counts in frames and head sizes, never in seconds, and so holds at any frame rate, known or not.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from torch.nn.functional import pad

from rgbd_face.detection.depth import find_heads
from rgbd_face.detection.face import scan
from rgbd_face.detection.lighting import whole_pictures
from rgbd_face.detection.yunet import WEIGHTS, YuNet
from rgbd_face.files.atomic import replacing
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.ops.roi import box_centres, box_sizes
from rgbd_face.sources import Source
from rgbd_face.sources.streaming import streaming
from rgbd_face.structures import Detections, Frames

_HEADS = "heads.npy"
_HEAD_COLUMNS = ["frame", *BOX_COLUMNS, "score", "from_depth"]
# Scores. A possible face or skull is covered only within a few frames of a likely one, and only a
# sure one is carried into frames that do not show it.
_POSSIBLE, _LIKELY_FACE, _LIKELY_SKULL, _SURE = 0.2, 0.45, 0.35, 0.6
# The mean level, of 1, that a dim picture is raised to, and the share of its width mirrored.
_WELL_LIT, _MIRRORED = 0.35, 0.05
# A head moves at most this many of its heights from one frame to the next.
_STEP = 2.0
# Frames: the longest gap that is bridged for a head on the move, and for one that stays in place.
_GAP, _PAUSE = 3, 30
# Two boxes are on one head if their centres are within this many heights, or a face and
# its skull.
_SAME_HEAD, _OWN_SKULL = 0.35, 0.6
# A cover reaches this many heights from the face's centre: left, up over the hair, right and down.
_REACH = np.array([-0.6, -0.7, 0.6, 0.56])


@torch.no_grad()
def possible_heads(source: Source, pipeline: Pipeline, folder: Path) -> pd.DataFrame:
    """Every frame's faint faces, and the heads that depth shows. They are kept in `folder`."""
    if not (folder / _HEADS).exists():
        has_pictures = not {"rgb", "ir"}.isdisjoint(source.modalities)
        # With detector=depth nothing needs a download, unless there is no depth to go by.
        uses_network = has_pictures and (WEIGHTS.at_hand() or "depth" not in source.modalities)
        network = YuNet().to(pipeline.device) if uses_network else None
        rows = [np.empty((0, len(_HEAD_COLUMNS)))]
        with streaming(source, pipeline.device, pipeline.batch_size, coarse=True) as batches:
            for frames in batches:
                assert frames.index is not None
                faces = None if network is None else _faint_faces(network, frames)
                heads = None if frames.depth is None else find_heads(frames)
                for from_depth, found in enumerate((faces, heads)):
                    if found is not None:
                        columns: Any = frames.index[found.frame], found.boxes, found.scores
                        table = torch.column_stack([c.double() for c in columns]).cpu().numpy()
                        rows.append(np.insert(table, table.shape[1], from_depth, axis=1))
        with replacing(folder / _HEADS) as scratch:
            np.save(scratch, np.concatenate(rows))
    return pd.DataFrame(np.load(folder / _HEADS), columns=_HEAD_COLUMNS).astype({"frame": int})


def _faint_faces(network: YuNet, frames: Frames) -> Detections:
    """Dim pictures are brightened, and mirrored at their sides, which makes half a face whole."""
    pictures = whole_pictures(frames, "face") / 255
    level = pictures.mean((1, 2, 3), keepdim=True).clamp(_WELL_LIT**2.5, _WELL_LIT)
    pictures = 255 * pictures ** (math.log(_WELL_LIT) / level.log())
    width = pictures.shape[3]
    margin = int(_MIRRORED * width)
    found = scan(network, pad(pictures, (margin, margin, 0, 0), "reflect"), _POSSIBLE)
    boxes = found.boxes - found.boxes.new_tensor([margin, 0, margin, 0])
    beyond = (box_centres(boxes)[:, 0] - width / 2).abs() - width / 2
    return replace(found, boxes=boxes)[beyond < 0.25 * box_sizes(boxes)[:, 0]]


def cover_heads(faces: pd.DataFrame, heads: pd.DataFrame) -> pd.DataFrame:
    """Each cover's frame and box, and whether it goes `behind` named faces.

    Args:
        faces: frame, track, subject and a box, of every tracked face.
        heads: from `possible_heads`.
    """
    tracked = faces[["frame", "track", *BOX_COLUMNS]].assign(score=1.0, from_depth=0.0)
    tracked["named"] = faces["subject"] != ""
    # In profile, depth's box is on the skull, well behind the face. Each named face has one.
    own = _on_one_head(heads[heads["from_depth"] == 1], tracked[tracked["named"]], _OWN_SKULL)
    heads = heads.drop(index=own[np.unique(own[:, 1], return_index=True)[1], 0])
    seen = _distinct(tracked, heads)
    frame, boxes = seen["frame"].to_numpy(), seen[BOX_COLUMNS].to_numpy(float)
    links = _links(frame, boxes)
    is_head = np.array(seen["score"] >= np.where(seen["from_depth"], _LIKELY_SKULL, _LIKELY_FACE))
    for _ in range(_GAP):
        is_head[links[is_head[links].any(1)]] = True

    is_sure = (seen["score"] >= _SURE).to_numpy()
    links = np.unique(np.concatenate([links[is_sure[links].all(1)], _pauses(seen)]), axis=0)
    guesses = np.concatenate([*_unseen(frame, boxes, links, is_sure)])
    guessed = pd.DataFrame(guesses, columns=["frame", *BOX_COLUMNS]).astype({"frame": int})
    # A guess that falls on a head which was seen is that head.
    guessed = guessed.drop(index=_on_one_head(guessed, seen[is_head])[:, 0])
    unnamed = seen[is_head & ~seen["named"]]
    # The detectors' boxes on one head differ, most in profile, and each may be the right one.
    others = heads.loc[np.unique(_on_one_head(heads, unnamed)[:, 0])]
    others = others.drop(index=_on_one_head(others, seen[seen["named"]])[:, 0])

    hidden = pd.concat([unnamed, others, guessed]).drop_duplicates(["frame", *BOX_COLUMNS])
    boxes = hidden[BOX_COLUMNS].to_numpy(float)
    covers = np.tile(_centres(boxes), 2) + _heights(boxes)[:, None] * _REACH
    shows_face = (hidden["from_depth"] == 0) & (hidden["score"] >= _LIKELY_FACE)
    place = {"frame": hidden["frame"].to_numpy(), "behind": ~shows_face.to_numpy()}
    return pd.DataFrame(covers, columns=BOX_COLUMNS).assign(**place)


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _heights(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[..., 2:] - boxes[..., :2]).max(-1))


def _apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How far boxes are from each other in place and size, in heights."""
    size = np.log(_heights(a) / _heights(b))
    place = np.linalg.norm(_centres(a) - _centres(b), axis=-1) / np.sqrt(_heights(a) * _heights(b))
    return np.asarray(np.hypot(place, size / 2))


def _on_one_head(a: pd.DataFrame, b: pd.DataFrame, within: float = _SAME_HEAD) -> np.ndarray:
    """(P, 2) labels of rows of `a` and `b` that are in one frame and one place, nearest first."""
    pairs = a[["frame"]].reset_index().merge(b[["frame"]].reset_index(), on="frame")
    pairs = pairs[["index_x", "index_y"]].to_numpy(np.int64)
    boxes = (
        t.loc[rows, BOX_COLUMNS].to_numpy(float) for t, rows in zip((a, b), pairs.T, strict=True)
    )
    apart = _apart(*boxes)
    return np.asarray(pairs[apart.argsort(kind="stable")[: (apart < within).sum()]])


def _distinct(tracked: pd.DataFrame, heads: pd.DataFrame) -> pd.DataFrame:
    """One row for each head, by frame: the tracked face, or else the best face, or else depth's."""
    heads = heads.sort_values(["from_depth", "score"], ascending=[True, False])
    found = pd.concat([tracked, heads.assign(named=False, track=-1)], ignore_index=True)
    pairs = _on_one_head(found[len(tracked) :], found)
    later, earlier = pairs[pairs[:, 1] < pairs[:, 0]].T
    # Depth's word makes a faint face a sure one.
    found.loc[earlier[found["from_depth"].to_numpy()[later] == 1], "score"] = 1.0
    return found.drop(index=later).sort_values("frame", kind="stable", ignore_index=True)


def _pauses(seen: pd.DataFrame) -> np.ndarray:
    """(L, 2) rows between which a track without a name was missed, and came back where it was."""
    rows = seen[(seen["track"] >= 0) & ~seen["named"]].sort_values("track", kind="stable")
    boxes, steps = rows[BOX_COLUMNS].to_numpy(float), np.diff(rows[["track", "frame"]], axis=0)
    stayed = (steps[:, 0] == 0) & (steps[:, 1] <= _PAUSE) & (_apart(boxes[:-1], boxes[1:]) < 1)
    return np.column_stack([rows.index[:-1], rows.index[1:]])[stayed]


def _links(frame: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(L, 2) rows that follow each other on one head, in rows sorted by frame."""
    links, waiting = [np.empty((0, 2), np.int64)], np.empty(0, np.int64)
    for rows in np.split(np.arange(len(frame)), np.unique(frame, return_index=True)[1])[1:]:
        waiting = waiting[frame[rows[0]] - frame[waiting] <= _GAP + 1]
        steps = frame[rows[0]] - frame[waiting, None]
        apart = _apart(boxes[waiting, None], boxes[rows])
        is_near = apart < _STEP * np.sqrt(steps)
        old, new = linear_sum_assignment(np.where(is_near, apart**2 + steps, 1e6))
        old, new = old[is_near[old, new]], new[is_near[old, new]]
        links.append(np.column_stack([waiting[old], rows[new]]))
        waiting = np.concatenate([np.delete(waiting, old), rows])
    return np.concatenate(links)


def _unseen(
    frame: np.ndarray, boxes: np.ndarray, links: np.ndarray, is_head: np.ndarray
) -> Iterator[np.ndarray]:
    """Rows of a frame and a box: heads in the gaps between sightings, and just beyond the ends."""
    rows = np.column_stack([frame, boxes])
    start, end = rows[links[:, 0]], rows[links[:, 1]]
    speed = (end - start) / (end - start)[:, :1]
    speed[:, 1:] = np.tile(_centres(speed[:, 1:]), 2)
    for step in range(1, _PAUSE):
        is_open = start[:, 0] + step < end[:, 0]
        yield start[is_open] + step * speed[is_open]
    for side, sign in ((0, 1), (1, -1)):
        # Where a head is not seen in the next frame, it goes on as it came.
        motion = np.zeros_like(rows)
        motion[:, 0], motion[links[:, 1 - side]] = 1, speed
        is_last = is_head.copy()
        is_last[links[end[:, 0] - start[:, 0] == 1, side]] = False
        yield (rows + sign * motion)[is_last]
