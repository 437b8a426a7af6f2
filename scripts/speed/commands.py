"""Each command in a process of its own, as a user runs it: imports and start-up included."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scripts.speed.bench import Bench, Timing, peak_resident
from scripts.speed.inputs import (
    EMBEDDER_KEYS,
    FRAMES,
    first_walk,
    lfw_gallery,
    lfw_probes,
    long_walk,
    walks,
)

# A child's own count of its peak, since the one that its parent is told starts from the parent's.
_PROGRAM = """
import atexit
from rgbd_face.cli.main import main
atexit.register(lambda: print(open("/proc/self/status").read()))
main()
"""


def timed(line: str, folder: Path, status: int = 0) -> Timing:
    start, words = time.perf_counter(), [sys.executable, "-c", _PROGRAM, *line.split()]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if done.returncode != status:
        raise SystemExit(f"rgbd-face {line} failed:\n{done.stderr}")
    return Timing(time.perf_counter() - start, peak_resident(done.stdout))


def run(bench: Bench) -> None:
    made, walk, long = walks(bench), first_walk(bench), long_walk(bench, 10 * FRAMES)
    names = "gallery=people.db"
    truth, usual, larger = made / "sim/truth/faces.csv", f"{FRAMES} frames", f"{10 * FRAMES} frames"
    known, lfw = (
        f"gallery={lfw_gallery(bench)}",
        f"data=folder data.path={bench.shared}/data/lfw/photos",
    )
    lines = [
        ("simulate", "subjects=2 frames=45 format=azure", usual),
        ("inspect", f"source={walk} examine=null", usual),
        ("inspect", f"source={long} examine=null", larger),
        ("prepare", f"source={walk} {EMBEDDER_KEYS}", usual),
        (
            "enroll",
            f"{names} {EMBEDDER_KEYS} source={made}/faces/manifest.csv",
            "six people's crops",
        ),
        ("predict", f"{known} source={lfw_probes(bench, 1)}", "one photo"),
        ("predict", f"{known} source={lfw_probes(bench, 1218)}", "1,218 photos"),
        ("predict", f"{names} source={walk}", usual),
        ("predict", f"{names} source={long}", larger),
        ("predict", f"{names} source={long_walk(bench, 30 * FRAMES)}", f"{30 * FRAMES} frames"),
        ("predict", f"{names} source={walk} video=true", f"{usual}, `video=true`"),
        ("evaluate_detection", f"source={walk} truth={truth}", usual),
        ("embed", f"{lfw} {EMBEDDER_KEYS}", "1,624 photos"),
        ("evaluate", f"{lfw} {EMBEDDER_KEYS} wandb.mode=disabled", "1,624 photos"),
        ("gallery", known, "406 people"),
        ("forget", "gallery=people.db subject=person001", "one of six people"),
        ("train", "+experiment=kasparov", "`+experiment=kasparov`"),
        ("report", f"runs={made}/run", "one run"),
        ("export", f"bundle={made}/run/bundle", "MobileFaceNet"),
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bench.show("`rgbd-face --help`", "", 1, timed("--help", folder))
        bench.show("`rgbd-face train --help`", "", 1, timed("train --help", folder))
        bench.show("A mistyped key", "", 1, timed("train modle=rise", folder, status=1))
        for number, (command, keys, given) in enumerate(lines):
            device = (
                f"device={bench.device}"
                if command not in ("forget", "gallery", "report", "export")
                else ""
            )
            timing = timed(f"{command} {keys} {device} out=out{number}", folder)
            bench.show(f"`rgbd-face {command}`", given, 1, timing)
