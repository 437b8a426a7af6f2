"""Turn ICT-FaceKit (github.com/ICT-VGL/ICT-FaceKit, MIT) into a file for simulation.head_model.

python scripts/convert_ict_facekit.py ICT-FaceKit head.npz
"""

import argparse
from pathlib import Path

import numpy as np

from rgbd_face.errors import UserError
from rgbd_face.files.atomic import replacing
from rgbd_face.files.listing import find_folder, list_files

NEUTRAL = "generic_neutral_mesh"
VERTICES = 26719
# The face, head and neck, then the eyeballs. Teeth, sockets and lashes are left out.
KEPT = np.r_[0:11248, 21451:24591]
# The 68 Multi-PIE landmarks, as ICT-FaceKit's README lists them.
LANDMARKS = np.array(
    [
        *(1225, 1888, 1052, 367, 1719, 1722, 2199, 1447, 966, 3661, 4390, 3927, 3924, 2608, 3272),
        *(4088, 3443, 268, 493, 1914, 2044, 1401, 3615, 4240, 4114, 2734, 2509, 978, 4527, 4942),
        *(4857, 1140, 2075, 1147, 4269, 3360, 1507, 1542, 1537, 1528, 1518, 1511, 3742, 3751, 3756),
        *(3721, 3725, 3732, 5708, 5695, 2081, 0, 4275, 6200, 6213, 6346, 6461, 5518, 5957, 5841),
        *(5702, 5711, 5533, 6216, 6207, 6470, 5517, 5966),
    ],
    dtype=np.int32,
)


def records(path: Path, kind: str) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    return [line.split()[1:] for line in lines if line.startswith(f"{kind} ")]


def read_vertices(path: Path) -> np.ndarray:
    """(V, 3) kept vertices, from centimetres to millimetres."""
    rows = records(path, "v")
    if len(rows) != VERTICES:
        raise UserError(
            f"{path} has {len(rows)} vertices, and ICT-FaceKit's meshes have {VERTICES}. "
            "Download it again."
        )
    return 10 * np.array(rows, dtype=np.float32)[KEPT, :3]


def read_triangles(path: Path) -> np.ndarray:
    """(T, 3) numbers of kept vertices."""
    polygons = [[int(word.partition("/")[0]) - 1 for word in row] for row in records(path, "f")]
    fans = np.array([(p[0], p[i], p[i + 1]) for p in polygons for i in range(1, len(p) - 1)])
    return np.searchsorted(KEPT, fans[np.isin(fans, KEPT).all(1)]).astype(np.int32)


def convert(download: Path, out: Path) -> None:
    if out.exists():
        raise UserError(f"{out} already exists. Choose another name, or remove it.")
    folder = find_folder(download, "FaceXModel") or download
    meshes = {path.stem: path for path in list_files(folder, (".obj",))}
    neutral = meshes.pop(NEUTRAL, None)
    identities = [name for name in sorted(meshes) if name.startswith("identity")]
    expressions = [name for name in sorted(meshes) if name not in identities]
    if neutral is None or not identities:
        raise UserError(
            f"{folder} lacks {NEUTRAL}.obj or identity000.obj. Give the folder of a clone of "
            "github.com/ICT-VGL/ICT-FaceKit."
        )
    mean = read_vertices(neutral)

    def offsets(names: list[str]) -> np.ndarray:
        return np.array([read_vertices(meshes[name]) - mean for name in names], dtype=np.float16)

    with replacing(out) as scratch, scratch.open("wb") as file:
        np.savez_compressed(
            file,
            mean=mean,
            triangles=read_triangles(neutral),
            identity=offsets(identities),
            expression=offsets(expressions),
            expression_names=np.array(expressions),
            landmarks=LANDMARKS,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("download", type=Path, help="the ICT-FaceKit folder, or its FaceXModel")
    parser.add_argument("out", type=Path, help="the .npz file to write")
    arguments = parser.parse_args()
    try:
        convert(arguments.download, arguments.out)
    except (UserError, OSError) as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
