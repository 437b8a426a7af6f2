"""Simulated recordings, real photos, and galleries of their people. Each is made once."""

import logging
import shutil
import sys
from contextlib import redirect_stdout
from itertools import cycle, islice
from pathlib import Path

import av
import pandas as pd

from rgbd_face.cli.main import main
from scripts.speed.bench import Bench

# No setting was chosen on this seed.
SEED, FRAMES = 211, 90
# It stands in for SFace, which is of the same kind.
EMBEDDER = "mobilefacenet.onnx"
EMBEDDER_KEYS = f"embedder=arcface embedder.path={EMBEDDER}"


def command(*words: object) -> None:
    with redirect_stdout(sys.stderr):
        main([str(word) for word in words])
    logging.disable(logging.WARNING)


def walks(bench: Bench) -> Path:
    """A folder with `sim` (six people in pairs, 1080p .mkv), `faces`, `run` and `people.db`."""
    folder, data = bench.scratch / "walks", bench.shared / "data"
    if (folder / "people.db").exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    heads = (
        f"simulation.head_model={data}/ict-facekit/head.npz",
        f"simulation.photos={data}/london-faces",
    )
    device = f"device={bench.device}"
    scene = f"seed={SEED} subjects=6 frames={FRAMES} format=azure bystanders=0 true_depth=false"
    command("simulate", *scene.split(), *heads, device, f"out={folder}/sim")
    labels = f"labels={folder}/sim/truth/faces.csv"
    command("prepare", f"source={folder}/sim/session1", labels, device, f"out={folder}/faces")
    model = f"model=embedder {EMBEDDER_KEYS} simulation.subjects=6 simulation.frames=4"
    command("train", *model.split(), "wandb.mode=disabled", device, f"out={folder}/run")
    keys = *EMBEDDER_KEYS.split(), f"source={folder}/faces/manifest.csv"
    command("enroll", *keys, f"gallery={folder}/people.db", device, f"out={folder}/enrolled")
    return folder


def lfw_probes(bench: Bench, count: int) -> Path:
    """A folder of so many of lfw's probe photos, each named after its person."""
    folder, data = bench.scratch / f"photos-{count}", bench.shared / "data/lfw"
    if not folder.exists():
        folder.mkdir(parents=True)
        probes = pd.read_csv(data / "manifest.csv").query("role == 'probe'")[-count:]
        for number, row in enumerate(probes.itertuples()):
            shutil.copy(data / row.rgb, folder / f"{row.subject}_{number}.jpg")
    return folder


def lfw_gallery(bench: Bench) -> Path:
    """One other photo of each of lfw's people."""
    gallery, data = bench.scratch / "lfw.db", bench.shared / "data/lfw"
    if not gallery.exists():
        rows = pd.read_csv(data / "manifest.csv").query("role == 'gallery'")
        bench.scratch.mkdir(parents=True, exist_ok=True)
        rows.assign(rgb=f"{data}/" + rows["rgb"]).to_csv(bench.scratch / "lfw.csv", index=False)
        keys = f"source={bench.scratch}/lfw.csv", f"gallery={gallery}", f"out={bench.scratch}/lfw"
        command("enroll", *EMBEDDER_KEYS.split(), *keys, f"device={bench.device}")
    return gallery


def first_walk(bench: Bench) -> Path:
    """A recording of the session that is not enrolled."""
    return min((walks(bench) / "sim/session2").glob("*.mkv"))


def long_walk(bench: Bench, frames: int) -> Path:
    """`first_walk` played forwards and backwards for this many frames."""
    path = bench.scratch / f"walk-{frames}.mkv"
    if path.exists():
        return path
    scratch = path.with_suffix(".part")
    with (
        av.open(first_walk(bench)) as original,
        av.open(scratch, "w", "matroska", container_options={"strict": "unofficial"}) as copy,
    ):
        copy.metadata.update(original.metadata)
        rate, streams = original.streams.video[0].average_rate, []
        for track in original.streams.video:
            streams.append(
                copy.add_stream(
                    track.name,
                    rate,
                    width=track.codec_context.width,
                    height=track.codec_context.height,
                )
            )
            streams[-1].codec_context.pix_fmt = track.codec_context.pix_fmt
            streams[-1].metadata.update(track.metadata)
        for attachment in original.streams.attachments:
            copy.add_attachment(attachment.name, attachment.mimetype, attachment.data)
        stored = {
            (p.stream.index, p.pts): bytes(p) for p in original.demux(video=[0, 1, 2]) if p.size
        }
        times = sorted({time for _, time in stored})
        for frame, time in enumerate(islice(cycle(times + times[-2:0:-1]), frames)):
            for index, stream in enumerate(streams):
                packet = av.Packet(stored[index, time])
                packet.stream, packet.time_base, packet.is_keyframe = stream, 1 / rate, True
                packet.pts = packet.dts = frame
                copy.mux(packet)
    return scratch.rename(path)
