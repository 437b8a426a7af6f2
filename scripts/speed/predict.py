"""From a file, or from decoded frames, to names."""

import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import pandas as pd
import torch

from rgbd_face import predict
from rgbd_face.detection.guided import GuidedDetector
from rgbd_face.inference.identification import load_identifier
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.sources import Source, SourceSettings
from rgbd_face.sources.captures import Shot
from rgbd_face.sources.decoding import decode
from rgbd_face.sources.matroska import AzureReader
from scripts.speed.bench import Bench, require
from scripts.speed.inputs import FRAMES, first_walk, long_walk, walks
from scripts.speed.onnx_pipeline import name_faces

# Colour as bytes, and depth and infrared as the sensor's 16 bits.
_FRAME_BYTES = 1920 * 1080 * 3 + 640 * 576 * 4


def ours(bench: Bench, source: Path, frames: int | None = None, **keys) -> pd.DataFrame:
    folder = walks(bench)
    with tempfile.TemporaryDirectory() as out:
        predict(
            source,
            out,
            detector=GuidedDetector(),
            gallery=folder / "people.db",
            settings=SourceSettings(max_frames=frames),
            **{"device": bench.device} | keys,
        )
        return pd.read_csv(Path(out, "faces.csv"))


def shares(found: pd.DataFrame, truth: pd.DataFrame) -> tuple[float, float]:
    """Of the true faces: those found, and those given the right name."""
    pairs = truth.reset_index().merge(found, on=["recording", "frame"], suffixes=("", "_found"))
    x, y = ((pairs[f"{axis}1_found"] + pairs[f"{axis}2_found"]) / 2 for axis in "xy")
    hits = pairs[x.between(pairs["x1"], pairs["x2"]) & y.between(pairs["y1"], pairs["y2"])]
    right = hits[hits["subject"] == hits["subject_found"]]
    return hits["index"].nunique() / len(truth), right["index"].nunique() / len(truth)


def beside_the_peer(bench: Bench, source: Path, frames: int) -> None:
    paths = sorted(source.glob("*.mkv")) or [source]
    own = partial(ours, bench, source, frames)
    peer = partial(name_faces, bench, paths, walks(bench) / "people.db", frames)
    truth = pd.read_csv(walks(bench) / "sim/truth/faces.csv").query("visible == 1")
    truth = truth[truth["recording"].isin([path.stem for path in paths]) & (truth.frame < frames)]
    (found, right), (peer_found, peer_right) = (shares(side(), truth) for side in (own, peer))
    outputs = (
        f"found {found:.1%} (peer {peer_found:.1%}); "
        f"named rightly {right:.1%} (peer {peer_right:.1%})"
    )
    count = len(paths) * frames
    bench.compare("`predict`", f"{count} frames", count, own, {"onnxruntime": peer}, outputs)


class DecodedWalk(AzureReader):
    """`first_walk` held decoded on the device, played forwards and backwards."""

    def __init__(self, bench: Bench, frames: int) -> None:
        super().__init__(first_walk(bench), SourceSettings())
        stored = Source("", AzureReader(self.path, self.settings))
        captures = list(stored.captures())
        self.pictures = {m: decode(captures, m, None, bench.device) for m in stored.modalities}
        self.order = list(islice(cycle([*range(FRAMES), *range(FRAMES - 2, 0, -1)]), frames))

    def shots(self):
        for number, row in enumerate(self.order):
            for modality, pictures in self.pictures.items():
                yield Shot(number / self.settings.fps, modality, partial(pictures.select, 0, row))


def from_decoded(bench: Bench, frames: int):
    """The work of `predict` between decoding and writing: registration to names."""
    source, folder = Source("walk", DecodedWalk(bench, frames)), walks(bench)
    identifier = load_identifier(folder / "people.db", device=bench.device)
    pipeline = Pipeline(GuidedDetector(), None, None, None, bench.device)

    def work() -> pd.DataFrame:
        tracks = pipeline.run(source, identifier.describer)
        shots = tracks.shots
        return identifier.name_tracks(shots.features, shots.quality, shots.track, tracks.together())

    return work


def like_the_cpu(bench: Bench) -> str:
    own, cpu = (
        ours(bench, first_walk(bench), device=name).fillna("") for name in (bench.device, "cpu")
    )
    pairs = own.merge(cpu, on=["frame", "subject"], suffixes=("", "_cpu"))
    near = (pairs["x1"] - pairs["x1_cpu"]).abs() < 0.1 * (pairs["x2"] - pairs["x1"])
    share = min(near.sum(), len(own), len(cpu)) / max(len(own), len(cpu))
    return f"faces and names {require(share, 0.98, 'predict')} to the CPU's"


@torch.no_grad()
def run(bench: Bench) -> None:
    if not bench.on_gpu:
        beside_the_peer(bench, first_walk(bench), 15)
        beside_the_peer(bench, first_walk(bench).parent, FRAMES)
    outputs = like_the_cpu(bench) if bench.on_gpu else ""
    for frames in (FRAMES, 10 * FRAMES):
        work, given = partial(ours, bench, long_walk(bench, frames)), f"one file, {frames} frames"
        rounds = 3 if bench.on_gpu else 0
        bench.compare("`predict`", given, frames, work, None, outputs, _FRAME_BYTES, rounds)
    for frames in (FRAMES, 10 * FRAMES) if bench.on_gpu else ():
        work = from_decoded(bench, frames)
        given = f"{frames} frames"
        bench.compare("Decoded frames to names", given, frames, work, least_bytes=_FRAME_BYTES)
