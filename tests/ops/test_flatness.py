import pandas as pd
import pytest
import torch

from rgbd_face.files.images import read_map
from rgbd_face.ops.flatness import FLAT_RELIEF, face_relief
from rgbd_face.ops.regions import crop_grid
from rgbd_face.simulation.sensors import structured_light, time_of_flight

FOCAL, SIDE = 366, 96


def relief_of(surface, distance, device):
    """Of a face-sized box on `surface(x, y)`, in metres, as a Kinect v2 would measure it."""
    x, y = (crop_grid(SIDE, device) * SIDE / 2 / FOCAL * distance).unbind(-1)
    ideal = (distance + surface(x, y))[None, None]
    depth, _ = time_of_flight(ideal, 0.5 / ideal**2, torch.Generator(device).manual_seed(0))
    half = torch.tensor([0.075, 0.1], device=device) * FOCAL / distance
    box = torch.cat([SIDE / 2 - half, SIDE / 2 + half])[None]
    return float(face_relief(depth, torch.zeros(1, dtype=torch.int64, device=device), box))


@pytest.mark.parametrize("distance", [0.7, 1.5, 2.8])
@pytest.mark.parametrize(
    "sheet",
    [lambda x, y: 0.6 * x - 0.3 * y, lambda x, y: 5 * x**2, lambda x, y: 0.3 * x + 4 * y**2],
    ids=["tilted", "curled across", "curled down"],
)
def test_a_sheet_is_flat(sheet, distance, device):
    assert relief_of(sheet, distance, device) < FLAT_RELIEF


def test_coarse_steps_do_not_pass_a_sheet_as_a_face(device):
    ideal = 2.5 + crop_grid(SIDE, device)[None, None, ..., 0] * 0.15
    depth = structured_light(ideal, 0.5 / ideal**2, torch.Generator(device).manual_seed(0))
    frame = torch.zeros(1, dtype=torch.int64, device=device)
    assert face_relief(depth, frame, depth.new_tensor([[39, 36, 57, 60]])).isnan()


def test_a_dome_is_not(device):
    assert relief_of(lambda x, y: 6 * x**2 + 4 * y**2, 1.5, device) > FLAT_RELIEF


def test_it_does_not_judge_what_it_cannot_see(device):
    assert pd.isna(relief_of(lambda x, y: x * 0, 3.5, device))
    depth = torch.ones(2, 1, 64, 64, device=device)
    depth[0], depth[1, :, :, :32] = 0, 0
    frame, boxes = torch.arange(2, device=device), depth.new_tensor([[8, 8, 56, 56]] * 2)
    assert face_relief(depth, frame, boxes).isnan().all()
    assert face_relief(depth, frame[:0], boxes[:0]).shape == (0,)


@pytest.mark.parametrize("name", ["rap3df", "ir-depth-faces"])
def test_real_faces_are_not_flat(shared, name):
    folder, reliefs = shared / "data" / name, []
    for row in pd.read_csv(folder / "manifest.csv")[::7].itertuples():
        box = torch.tensor([[row.x1, row.y1, row.x2, row.y2]], dtype=torch.float32)
        depth = read_map(folder / row.depth)[None] / 1000
        reliefs.append(float(face_relief(depth, torch.tensor([0]), box)))
    assert min(pd.Series(reliefs).dropna()) > FLAT_RELIEF
    assert pd.notna(reliefs).mean() > 0.9
