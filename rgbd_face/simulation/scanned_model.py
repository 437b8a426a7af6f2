"""A scan-derived head model from a file, resampled onto the simulator's grid."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.simulation.archives import read_arrays
from rgbd_face.simulation.head_shape import (
    AXIS_Z,
    COLUMN_ANGLES,
    ROW_HEIGHTS,
    HeadModel,
    blob,
    built_in_model,
    ramp,
)
from rgbd_face.simulation.raster import rasterise

_REMEDY = "simulation.head_model takes a file made by scripts/convert_ict_facekit.py."
# Among the 68 landmarks; and where their middle lies in head space.
_EYE_CORNERS, _BETWEEN_THE_EYES = [36, 39, 42, 45], (0, 33.5, 89)
_NOSE_TIP, _CHIN = 30, 8


def _read(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(V, 3) mean in head space, (I, V, 3) identity offsets, (T, 3) triangles."""
    arrays = read_arrays(path, _REMEDY, ("mean", "identity", "triangles", "landmarks"))
    mean, identity, triangles, landmarks = arrays.values()
    shapes = (mean.shape[1:], identity.shape[1:], triangles.shape[1:], landmarks.shape)
    if shapes != ((3,), mean.shape, (3,), (68,)) or not len(triangles):
        raise UserError(
            f"{path} needs mean (V, 3), identity (I, V, 3), triangles (T, 3) and landmarks (68,), "
            f"and has {', '.join(str(values.shape) for values in arrays.values())}. {_REMEDY}"
        )
    for name in ("triangles", "landmarks"):
        if not np.isin(arrays[name], np.arange(len(mean))).all():
            raise UserError(f"{path}: {name} must be vertex numbers, counted from 0. {_REMEDY}")
    marks = mean[landmarks.astype(int)]
    eyes = marks[_EYE_CORNERS].mean(0)
    width = marks[_EYE_CORNERS[-1], 0] - marks[_EYE_CORNERS[0], 0]
    if not (75 < width < 105 and marks[_CHIN, 1] < eyes[1] - 80 and marks[_NOSE_TIP, 2] > eyes[2]):
        raise UserError(
            f"{path} is not an adult head in millimetres with y up and z out of the face (its "
            f"outer eye corners are {width:.3g} apart). {_REMEDY}"
        )
    return mean - eyes + _BETWEEN_THE_EYES, identity, triangles.astype(np.int64)


def _outermost(
    mean: np.ndarray, triangles: np.ndarray, nearest: np.ndarray
) -> tuple[Tensor, Tensor]:
    """For each grid point, (K, 3) vertices and their weights on the outside of the mesh.

    The mesh is unrolled round its axis and rasterised with the radius as nearness. Grid points
    that it misses, at the crown and the seam, take the (K,) `nearest` vertex.
    """
    x, y, z = mean.T
    rows, columns = len(ROW_HEIGHTS), len(COLUMN_ANGLES)
    # The built-in skull is about 4:3, and its angles are those of the circle it is stretched from.
    column = np.interp(np.arctan2(x / 3, (z - AXIS_Z) / 4), COLUMN_ANGLES, np.arange(columns))
    row = np.interp(-y, -ROW_HEIGHTS, np.arange(rows))
    triangles = triangles[np.ptp(column[triangles], axis=1) < columns / 2]
    unrolled = np.stack([column, row, np.hypot(x, z - AXIS_Z)], axis=1)[triangles.ravel()]
    corner = np.arange(triangles.size)
    attributes = np.column_stack([unrolled, corner // 3, np.eye(3)[corner % 3]])
    point, values = rasterise(
        torch.from_numpy(attributes).float()[None],
        torch.from_numpy(corner).view(-1, 3),
        torch.zeros(1, rows, columns, device="cpu"),
    )
    vertices = torch.from_numpy(nearest)[:, None].repeat(1, 3)
    weights = torch.full(vertices.shape, 1 / 3, device="cpu")
    vertices[point] = torch.from_numpy(triangles)[values[:, 0].round().long()]
    weights[point] = values[:, 1:]
    return vertices, weights


def load_head_model(path: Path, device: torch.device) -> HeadModel:
    mean, identity, triangles = _read(path)
    template = built_in_model(torch.device("cpu")).mean
    nearest = KDTree(mean).query(template.flatten(0, 1).numpy())[1]
    vertices, weights = _outermost(mean, triangles, nearest)
    shapes = torch.from_numpy(np.concatenate([mean[None], identity], dtype=np.float32))
    grids = torch.einsum("ikcd,kc->ikd", shapes[:, vertices], weights).view(-1, *template.shape)
    grids[:, :, -1] = grids[:, :, 0]
    # The grid is too coarse for scanned ears, and scanned shoulders would stick out of the clothes.
    _, y, z = template[..., None].unbind(-2)
    ears = ramp(blob(z, y, 0, 8, 32, 48), 0.2, 0.45)
    grids[1:] = grids[1:].lerp(_smoothed_vertically(grids[1:]), ears)
    neck = ramp(y, -95, -125)
    head = grids[0].lerp(template, ears.maximum(neck))
    return HeadModel(head.to(device), (grids[1:] * (1 - neck)).to(device))


def _smoothed_vertically(grids: Tensor) -> Tensor:
    return F.avg_pool2d(grids.flatten(2), (9, 1), 1, (4, 0), count_include_pad=False).view_as(grids)
