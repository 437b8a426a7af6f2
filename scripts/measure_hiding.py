"""Measure the videos that `predict video=true boxes=false captions=false` wrote.

    python scripts/measure_hiding.py SOURCE OUT [--truth SCENE/truth.csv] [--gallery people.db]

A face is unnamed unless OUT/faces.csv names a box on it. With the truth of make_crowded_scenes.py,
a face counts if half of it shows and it is turned by at most 100 degrees, and any other head if
half of it shows. Without, the faces are those that YuNet finds in the source at a score of 0.5.

    clear: the share of those that keep over a third of their detail
    found_again: the share in which YuNet still finds a face, at a score of 0.5
    named_again: with a gallery, the share that it names in the video as it does in the source
    named_hidden: the share of named faces that lose over half of their detail
    detail_lost: the share of the whole picture's detail that is gone, that of the heads included
    detail_lost_elsewhere: the same, outside the unnamed heads

Detail is the gradient of the grey picture, smoothed by one pixel, where it is above the noise.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pandas as pd
import torch
from scipy.ndimage import gaussian_filter

from rgbd_face.detection.face import FaceDetector
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.inference.identification import Identifier, load_identifier
from rgbd_face.sources import find_recordings
from rgbd_face.structures import Detections, Frames

# Grey levels a pixel. Sensor noise on a blank wall stays below it.
NOISE = 1.0


def detail(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By pixel of two (H, W, 3) pictures: the gradient before, and how much of it is kept."""
    old, new = (
        np.stack(
            [
                gaussian_filter(picture @ (0.299, 0.587, 0.114), 1, order)
                for order in ((0, 1), (1, 0))
            ]
        )
        for picture in (before, after)
    )
    strength = np.hypot(*old)
    kept = ((old * new).sum(0) / (strength + 1e-9)).clip(0, strength)
    return strength * (strength > NOISE), kept * (strength > NOISE)


def window(box: np.ndarray) -> tuple[slice, slice]:
    left, top, right, bottom = box.round().astype(int).clip(0)
    return np.s_[top:bottom, left:right]


def kept_share(old: np.ndarray, new: np.ndarray, box: np.ndarray) -> float:
    return new[window(box)].sum() / (old[window(box)].sum() + 1e-9)


def showing(truth: pd.DataFrame) -> pd.DataFrame:
    """The heads of which half shows. `unoccluded` does not know of the photographs laid over the
    heads, so a nearer head also hides its own box, and 15% of its height on each side."""
    pairs = truth.reset_index().merge(truth, on=["recording", "frame"], suffixes=("", "_near"))
    pairs = pairs[pairs["distance_m_near"] < pairs["distance_m"]]
    own, near = (pairs[[c + end for c in BOX_COLUMNS]].to_numpy() for end in ("", "_near"))
    near = near + 0.15 * (near[:, 3:] - near[:, 1:2]) * (-1, -1, 1, 1)
    overlap = (np.minimum(own, near)[:, 2:] - np.maximum(own, near)[:, :2]).clip(0).prod(1)
    hidden = pairs["index"][overlap > 0.5 * (own[:, 2:] - own[:, :2]).prod(1)]
    return truth[(truth["unoccluded"] >= 0.5) & ~truth.index.isin(hidden)]


def on_any(boxes: np.ndarray, others: np.ndarray, within: float = 0.4) -> np.ndarray:
    """Which `boxes` have the centre of one of `others` within this many heights of their own."""
    apart = (boxes[:, None] - others).reshape(len(boxes), len(others), 2, 2).mean(2)
    return (np.linalg.norm(apart, axis=2) < within * (boxes[:, 3:] - boxes[:, 1:2])).any(1)


def names_given(identifier: Identifier, frames: Frames, found: Detections) -> np.ndarray:
    features = identifier.bundle.model.features(identifier.bundle.cropper(frames, found))
    alone = torch.ones(len(found)), torch.arange(len(found))
    return identifier.name_tracks(features, *alone)["subject"].to_numpy()


def pictures(source: Path, out: Path) -> Iterator[tuple[str, Frames, Frames]]:
    """Each frame as recorded, and as it is in the video."""
    for recording in find_recordings(source):
        with av.open(out / "videos" / f"{recording.name}.mp4") as video:
            for frame, drawn in zip(recording.open().batches(1), video.decode(), strict=True):
                rgb = torch.from_numpy(drawn.to_ndarray(format="rgb24")).permute(2, 0, 1)[None]
                height, width = frame.rgb.shape[2:]
                yield recording.name, frame, replace(frame, rgb=rgb[..., :height, :width])


@torch.no_grad()
def measure(
    source: Path, out: Path, truth: pd.DataFrame | None, identifier: Identifier | None
) -> dict[str, float]:
    named = pd.read_csv(out / "faces.csv", dtype={"recording": str}).dropna(subset="subject")
    detector, sums = FaceDetector(0.5), np.zeros((2, 2))
    heads, named_again, named_hidden = [], [], []
    truth = None if truth is None else showing(truth)
    for name, before, after in pictures(source, out):
        index = int(before.index)
        has_name = named[(named["recording"] == name) & (named["frame"] == index)]
        has_name = has_name[BOX_COLUMNS].to_numpy()
        found = detector(before)
        found = found[torch.tensor(~on_any(found.boxes.numpy(), has_name))]
        if identifier and len(found):
            then, now = (names_given(identifier, frames, found) for frames in (before, after))
            named_again += list((then == now) & (then != ""))
        boxes, is_face = found.boxes.numpy(), np.ones(len(found), bool)
        if truth is not None:
            here = truth[(truth["recording"] == Path(name).name) & (truth["frame"] == index)]
            here = here[~on_any(here[BOX_COLUMNS].to_numpy(), has_name)]
            boxes, is_face = here[BOX_COLUMNS].to_numpy(), here["yaw"].abs().to_numpy() <= 100
        old, new = detail(*(frames.rgb[0].permute(1, 2, 0).numpy() for frames in (before, after)))
        elsewhere = np.ones(old.shape, bool)
        for box in boxes + 0.2 * (boxes[:, 3:] - boxes[:, 1:2]) * (-1, -1, 1, 0):
            elsewhere[window(box)] = False
        sums += [[part.sum(), part[elsewhere].sum()] for part in (old, new)]
        named_hidden += [kept_share(old, new, box) < 0.5 for box in has_name]
        again = detector(after).boxes.numpy()
        again = on_any(boxes, again[~on_any(again, has_name)])
        clear = [kept_share(old, new, box) > 1 / 3 for box in boxes]
        heads += zip(is_face, again, clear, strict=True)
    table = pd.DataFrame(heads, columns=["is_face", "found_again", "clear"], dtype=bool)
    faces, others = table[table["is_face"]], table[~table["is_face"]]
    figures = {"unnamed_faces": len(faces), **faces[["clear", "found_again"]].mean()}
    figures |= {"other_heads": len(others), "other_heads_clear": others["clear"].mean()}
    shares = {"named_again": named_again, "named_hidden": named_hidden}
    figures |= {name: np.mean(flags) for name, flags in shares.items() if flags}
    figures["detail_lost"], figures["detail_lost_elsewhere"] = 1 - sums[1] / sums[0]
    return {name: round(float(value), 4) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path, help="the folder that predict wrote")
    parser.add_argument("--truth", type=Path)
    parser.add_argument("--gallery", type=Path)
    asked = parser.parse_args()
    truth = pd.read_csv(asked.truth) if asked.truth else None
    print(json.dumps(measure(asked.source, asked.out, truth, load_identifier(asked.gallery))))


if __name__ == "__main__":
    main()
