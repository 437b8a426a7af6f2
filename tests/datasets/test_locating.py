"""Photographs with no boxes, boxes with no landmarks, and crops that must stay as they are."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

from rgbd_face.datasets import locating
from rgbd_face.datasets.folder import Folder
from rgbd_face.datasets.geometry import read_geometry
from rgbd_face.datasets.manifest import Manifest
from rgbd_face.datasets.principal_face import NO_FACE, SEVERAL_FACES, principal_faces
from rgbd_face.datasets.published import Eurecom, Iiitd
from rgbd_face.errors import UserError
from rgbd_face.files.box_headers import LANDMARK_COLUMNS
from rgbd_face.ops.cropping import Cropper
from rgbd_face.structures import Detections

CPU = torch.device("cpu")
ALIGNING = Cropper(32, template=[(11, 15), (21, 15), (16, 20), (12, 26), (20, 26)])


def overlaps(store, truth):
    return box_iou(read_geometry(store.labels).boxes, torch.tensor(np.array(truth))).diag()


def difference(first, second):
    return (first.rgb.float() - second.rgb).abs().mean((1, 2, 3))


@pytest.mark.parametrize(
    ("faces", "expected"),
    [
        ([], NO_FACE),
        ([(90, 10, 8, 0.7)], 0),
        ([(50, 50, 15, 0.95), (20, 50, 40, 0.9)], 1),  # A small one at the centre is a bystander.
        ([(85, 45, 50, 0.9), (50, 50, 40, 0.9)], 1),
        ([(35, 50, 30, 0.9), (68, 50, 30, 0.9)], SEVERAL_FACES),
        ([(50, 50, 60, 0.62), (15, 15, 12, 0.95)], SEVERAL_FACES),
    ],
)
def test_the_principal_face(faces, expected):
    x, y, side, scores = torch.tensor(faces).reshape(-1, 4).float().T
    boxes = torch.stack([x - side / 2, y - side / 2, x + side / 2, y + side / 2], dim=1)
    found = Detections(torch.ones(len(x), dtype=torch.int64), boxes, scores=scores)
    assert principal_faces(found, torch.full((2, 2), 100.0)).tolist() == [NO_FACE, expected]


def test_whole_photos_are_cut_at_their_own_face_once(photo, tmp_path, monkeypatch):
    truth = [
        photo("p/a/1.png", (0, 200, 10, 90)),
        photo("p/a/2.png", (1, 280, 0, 10), (2, 90, 200, 0)),
        photo("p/b/1.png", (3, 200, 150, 0), light=0.08),
        photo("p/b/2.png", (4, 330, -40, -20), size=(250, 300)),
    ]
    assert overlaps(Folder(tmp_path / "p").open(Cropper(), CPU), truth).min() > 0.6
    monkeypatch.setattr(locating, "FaceDetector", None)
    assert len(Folder(tmp_path / "p").open(ALIGNING, CPU)) == 4


def test_a_few_photos_without_one_clear_face_are_left_out_and_many_refused(photo, tmp_path, caplog):
    for number in range(4):
        photo(f"p/a/{number}.png", (number, 200, 100, 50))
    photo("p/a/couple.png", (0, 200, 0, 50), (1, 200, 200, 50))
    photo("p/a/wall.png")
    store = Folder(tmp_path / "p").open(Cropper(), CPU)
    assert (len(store), len(store.left_out)) == (4, 2)
    assert "couple.png: none of its faces stands out" in caplog.text
    assert "wall.png: no face was found" in caplog.text
    photo("p/b/wall.png")
    with pytest.raises(UserError, match=r"not found in 3 of 7 pictures.*data.cropped=true"):
        Folder(tmp_path / "p").open(Cropper(), CPU)


@pytest.mark.parametrize("sample", [256, 3])
def test_crops_stay_as_they_are_beside_a_whole_photo(photo, noise, tmp_path, monkeypatch, sample):
    monkeypatch.setattr(locating, "_SAMPLE", sample)
    photo("p/a/0.png", (0, 270, -87, -80), size=(95, 125))
    whole = photo("p/a/1.png", (1, 200, 100, 50))
    photo("p/a/2.png", (2, 270, -70, -70), size=(130, 150))
    noise("p/a/3.png", 0, size=100)
    photo("p/a/4.png", (3, 270, -79, -85), size=(112, 112))
    found = Folder(tmp_path / "p").open(Cropper(), CPU)
    monkeypatch.setattr(locating, "FaceDetector", None)
    as_they_are = Folder(tmp_path / "p", cropped=True).load(Cropper(), CPU)
    assert (difference(found[:], as_they_are) > 0.01).tolist() == [0, 1, 0, 0, 0]
    assert overlaps(found.subset([1]), [whole]) > 0.6


def test_a_box_or_landmarks_alone_do_for_both(photo, tmp_path):
    box = photo("upright.png", (0, 300, 0, 0), size=(300, 300))
    Image.open(tmp_path / "upright.png").rotate(20).save(tmp_path / "tilted.png")
    rows = [f"a,{name}.png,{','.join(map(str, box))}" for name in ("upright", "tilted")]
    (tmp_path / "boxes.csv").write_text("\n".join(["subject,rgb,x1,y1,x2,y2", *rows]))
    cropper, cut = deepcopy(ALIGNING), []
    cropper.register_forward_pre_hook(lambda _, parts: cut.append(parts[1].landmarks))
    Manifest(tmp_path / "boxes.csv").load(cropper, CPU)
    across, down = (cut[0][:, 1] - cut[0][:, 0]).T
    assert down.atan2(across).rad2deg().tolist() == pytest.approx([0, -20], abs=4)

    header = ",".join(["subject", "rgb", *LANDMARK_COLUMNS])
    points = "126,141,174,141,150,171,128,192,172,192"
    (tmp_path / "points.csv").write_text(f"{header}\na,upright.png,{points}")
    assert overlaps(Manifest(tmp_path / "points.csv").open(Cropper(), CPU), [box]) > 0.8


def test_whole_depth_frames_without_boxes_are_refused(tmp_path):
    np.save(tmp_path / "frame.npy", np.full((424, 512), 1500.0))
    (tmp_path / "faces.csv").write_text("subject,depth\na,frame.npy")
    with pytest.raises(UserError, match="row 2: no face was found"):
        Manifest(tmp_path / "faces.csv").open(Cropper(), CPU)


def test_iiitds_whole_frames(photo, tmp_path):
    box = photo("fold1/training/a/RGB/1.png", (0, 220, 250, 100), size=(640, 480))
    photo("fold1/training/a/Depth/1.png", size=(640, 480))
    assert overlaps(Iiitd(tmp_path).open(Cropper(), CPU), [box]) > 0.6


def test_eurecoms_faces_are_where_its_points_or_the_detector_say(photo, tmp_path):
    truth = []
    for name in ("Neutral", "Profile", "Smile"):
        people = [] if name == "Neutral" else [(0, 216, 20, 10)]
        truth += [photo(f"0001/s1/RGB/rgb_0001_s1_{name}.bmp", *people, size=(256, 256))]
        photo(f"0001/s1/Depth/DepthBMP/depth_0001_s1_{name}.bmp", size=(256, 256))
    (marks := tmp_path / "0001/s1/Mark/MarkRGB").mkdir(parents=True)
    points = "145 112\r\n111 112\r\n128 133\r\n144 148\r\n112 149\r\n128 174\r\n"
    (marks / "rgb_0001_s1_Neutral_Points.txt").write_text(points)
    (marks / "rgb_0001_s1_Profile_Points.txt").write_text("145 112\n0 0\n128 133\n")
    store = Eurecom(tmp_path).open(Cropper(), CPU)
    assert overlaps(store, [truth[1]] * 3).min() > 0.6
    assert read_geometry(store.labels).landmarks[0, :, 0].tolist() == [111, 145, 128, 112, 144]
