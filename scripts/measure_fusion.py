"""`model=fusion` beside its embedder in onnxruntime, on faces as captured, far and dark.

    RGBD_FACE_WEIGHTS=SHARED/weights python scripts/measure_fusion.py SHARED OUT [KEY=VALUE ...]

SHARED is the tests' data folder. The keys choose the embedder, as in `train`. Each cell is rank 1,
then the share named rightly where 1% of strangers are named; each probe is also a stranger, with
its own person left out. Two of RAP3DF's people seem to be one, so their probes are no strangers.
The far and dark probes are simulated degradations of real faces.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
import yaml
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face import Bundle, Manifest
from rgbd_face.files.weights import own_weights
from rgbd_face.metrics.identification import subject_interval
from rgbd_face.ops.exposure import expose

TWINS = ["0Z2TD6A9JJ", "77I4X1NQFM"]
CONDITIONS = {"As captured": "manifest", "Far": "manifest_far", "Dark": "manifest_dark"}
# The peer is the best of these in each cell: as it is, or brightened and blurred by this sigma.
BLURS = {"As captured": [None, 0, 1], "Far": [None, 0], "Dark": [1, 2]}


def manifests(shared: Path, name: str, out: Path) -> dict[str, Path]:
    folder = shared / "data" / name
    paths = {title: folder / f"{file}.csv" for title, file in CONDITIONS.items()}
    if not paths["Far"].exists():
        paths |= {title: out / name / paths[title].name for title in ("Far", "Dark")}
        if not paths["Dark"].exists():
            command = [shared / "data/degrade.py", folder / "manifest.csv", out / name]
            subprocess.run([sys.executable, *command], check=True)
    return paths


def peer_features(session, embedder, rgb: Tensor, blur: float | None) -> Tensor:
    """A crop and its mirror image."""
    pictures = (rgb.float() if blur is None else expose(rgb.float())).permute(0, 2, 3, 1).numpy()
    if blur:
        pictures = np.stack([cv2.GaussianBlur(picture, (0, 0), blur) for picture in pictures])
    pixels = (pictures.transpose(0, 3, 1, 2) - embedder.mean) / embedder.deviation
    name = session.get_inputs()[0].name
    views = [
        np.concatenate([session.run(None, {name: face[None].copy()})[0] for face in view])
        for view in (pixels, pixels[..., ::-1])
    ]
    return normalize(sum(normalize(torch.from_numpy(view)) for view in views))


def outcomes(probes: Tensor, gallery: Tensor, truth: Tensor, strangers: Tensor) -> Tensor:
    """(2, P) whether each probe is right at rank 1, and also above the threshold."""
    scores = probes @ gallery.T
    own, other = (
        scores.gather(1, truth[:, None])[:, 0],
        scores.scatter(1, truth[:, None], -1).amax(1),
    )
    return torch.stack(
        [own > other, (own > other) & (own > other[strangers].quantile(0.99))]
    ).double()


def measure(paths: dict[str, Path], run: Path, half: str | None) -> pd.DataFrame:
    import onnxruntime  # After rgbd_face, which turns its reports off.

    bundle = Bundle.load(run / "bundle", "cpu")
    fusion, cpu = bundle.model.descriptor, torch.device("cpu")
    file = yaml.safe_load((run / "config.yaml").read_bytes())["embedder"]["path"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(own_weights(file, "embedder.path"), options)
    # The adapted copy learns from colour alone, so leaving depth out is training without it.
    colour = fusion.adapted(torch.zeros(1, 3, *[fusion.embedder.size] * 2)).shape[1]
    cells: dict[str, dict[str, str]] = {}
    for title, path in paths.items():
        data = Manifest(path)
        table = data.table()
        is_probe = (table["role"] == "probe") & (table["half"] == (half or table["half"]))
        probes = data.open(bundle.cropper, cpu, table[is_probe])[:]
        if title == "As captured":
            gallery = data.open(bundle.cropper, cpu, table[table["role"] == "gallery"])[:]
            ours = bundle.model.features(gallery)
            theirs = peer_features(session, fusion.embedder, gallery.rgb, None)
        truth = pd.Index(gallery.labels["subject"]).get_indexer(probes.labels["subject"])
        truth, features = torch.from_numpy(truth), bundle.model.features(probes)
        strangers = torch.tensor(~probes.labels["subject"].isin(TWINS).to_numpy())
        tries = [peer_features(session, fusion.embedder, probes.rgb, b) for b in BLURS[title]]
        tries = [outcomes(vectors, theirs, truth, strangers) for vectors in tries]
        peer = torch.stack([max(rows, key=Tensor.sum) for rows in zip(*tries, strict=True)])
        fused = outcomes(features, ours, truth, strangers)
        rows = {"Peer": peer, "Fusion": fused}
        if "depth" in fusion.modalities:
            vectors = (normalize(whole[:, :colour]) for whole in (features, ours))
            rows["Fusion without depth"] = outcomes(*vectors, truth, strangers)
        column = {name: " / ".join(f"{100 * x:.1f}" for x in r.mean(1)) for name, r in rows.items()}
        for name in [name for name in rows if name != "Fusion"]:
            gain = fused[0] - rows[name][0]
            low, high = (100 * limit for limit in subject_interval(gain, truth))
            column[f"Rank 1 minus {name.lower()}"] = (
                f"{100 * gain.mean():+.1f} ({low:+.1f} to {high:+.1f})"
            )
        is_test = torch.tensor((probes.labels["half"] == "test").to_numpy())
        if is_test.any():
            column["Rank 1 on the test half: peer, fusion"] = ", ".join(
                f"{100 * r[0, is_test].mean():.1f}" for r in (peer, fused)
            )
        nearest = (features @ ours.T).scatter(1, truth[:, None], -1).amax(1)[strangers]
        column["Fusion's threshold for 5% of strangers"] = f"{nearest.quantile(0.95):.3f}"
        cells[title] = column
    return pd.DataFrame(cells)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("out", type=Path, nargs="?", default=Path("outputs/fusion"))
    parser.add_argument("keys", nargs="*")
    parser.add_argument("--sets", nargs="+", default=["lfw", "rap3df"])
    parser.add_argument("--half", choices=["tune", "test"], help="score only these people's probes")
    arguments = parser.parse_args()
    for name in arguments.sets:
        paths, run = manifests(arguments.shared, name, arguments.out), arguments.out / f"{name}-run"
        if not (run / "metrics.json").exists():
            keys = ["model=fusion", "data=manifest", f"data.path={paths['As captured']}"]
            keys += ["part.name=validation", "part.column=half", "part.value=tune"]
            command = [Path(__file__).parents[1] / "train.py", *keys, *arguments.keys]
            subprocess.run(
                [sys.executable, *command, "wandb.mode=disabled", f"out={run}"], check=True
            )
        print(f"\n{name}\n{measure(paths, run, arguments.half).to_string()}", flush=True)


if __name__ == "__main__":
    main()
