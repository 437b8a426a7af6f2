"""CPU time and peak memory of `rgbd-face inspect` as a recording grows. Linux only.

    python scripts/benchmark_inspect.py AZURE_RECORDING.mkv [--frames 1 300 3000]

The recording's first capture is repeated into a temporary file of each length.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import av


def repeat(recording: Path, path: Path, frames: int) -> None:
    options = {"allow_raw_vfw": "1"}
    with av.open(recording) as original, av.open(path, "w", container_options=options) as copy:
        first = {}
        for track in original.streams.video:
            stream = copy.add_stream(track.name, rate=30, width=track.width, height=track.height)
            stream.pix_fmt, stream.codec_tag = track.pix_fmt, track.codec_tag
            stream.metadata.update(track.metadata)
            original.seek(0)
            first[stream] = bytes(next(original.demux(track)))
        for attachment in original.streams.attachments:
            copy.add_attachment(attachment.name, attachment.mimetype, attachment.data)
        for frame in range(frames):
            for stream, data in first.items():
                packet = av.Packet(data)
                packet.stream, packet.time_base = stream, 1 / stream.codec_context.framerate
                packet.pts = packet.dts = frame
                packet.is_keyframe = True
                copy.mux(packet)


def cost(*keys: str) -> str:
    command = [sys.executable, "-c", "from rgbd_face.cli.main import main; main()", "inspect"]
    process = subprocess.Popen([*command, *keys], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("inspect failed")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--frames", type=int, nargs="+", default=[1, 300, 3000])
    arguments = parser.parse_args()
    for frames in arguments.frames:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "repeated.mkv"
            repeat(arguments.recording, path, frames)
            keys = f"source={path}", f"out={folder}/out", "device=cpu"
            print(f"{frames} frames: {cost(*keys)}; examine=null: {cost(*keys, 'examine=null')}")


if __name__ == "__main__":
    main()
