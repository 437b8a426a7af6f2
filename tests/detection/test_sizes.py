"""Faces of any size, in pictures of any form."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

from rgbd_face.detection.base import Detector
from rgbd_face.detection.face import FaceDetector
from rgbd_face.detection.guided import GuidedDetector
from rgbd_face.detection.karpov import KarPOV
from rgbd_face.errors import UserError
from rgbd_face.files.pictures import as_pictures
from rgbd_face.structures import Detections, Frames

pytestmark = pytest.mark.usefixtures("weights")


class WholePicture(Detector):
    def forward(self, frames):
        height, width = frames.rgb.shape[2:]
        return Detections(torch.tensor([0]), torch.tensor([[0.0, 0, width, height]]))


@pytest.fixture
def portrait(shared):
    return Image.open(shared / "data/london-faces/004_neutral.jpg")


@pytest.mark.parametrize("view", [(130, 100, 410, 470), (195, 200, 345, 390)])
@pytest.mark.parametrize(
    ("build", "with_depth"),
    [
        (FaceDetector, False),
        (GuidedDetector, False),
        (GuidedDetector, True),
        (lambda: KarPOV(WholePicture()), True),
    ],
)
def test_a_face_that_fills_or_overflows_a_large_picture_is_one_face(
    build, with_depth, view, portrait
):
    expected = (FaceDetector()(portrait).boxes - torch.tensor(view[:2] * 2)) * 6
    close = portrait.crop(view)
    rgb = as_pictures(close.resize((6 * close.width, 6 * close.height), Image.LANCZOS))[0][None]
    found = build()(Frames(rgb, torch.full_like(rgb[:, :1].float(), 0.5) if with_depth else None))
    assert len(found) == 1
    assert box_iou(found.boxes, expected) > 0.55


def test_a_small_face_beside_a_large_one_is_found_too(portrait):
    picture = Image.new("RGB", (1900, 1500), "grey")
    picture.paste(portrait.crop((130, 100, 410, 470)).resize((1120, 1480)), (700, 0))
    picture.paste(portrait.resize((120, 120)), (100, 100))
    boxes = FaceDetector()(picture).boxes
    small, large = sorted((boxes[:, 3] - boxes[:, 1]).tolist())
    assert small < 70 < 800 < large


def test_every_form_of_a_picture_gives_the_same_face(portrait, tmp_path):
    picture = portrait.resize((120, 130))
    picture.save(tmp_path / "a.png")
    array, detector = np.array(picture), GuidedDetector()
    tensor = torch.tensor(array).permute(2, 0, 1)
    forms = [tmp_path / "a.png", str(tmp_path / "a.png"), picture.convert("RGBA"), array]
    forms += [array / 255, array.astype(float), array.astype(int), tensor, tensor[None] / 255]
    found, expected = detector(forms), detector(picture)
    assert found.frame.tolist() == list(range(len(forms)))
    assert (found.boxes == expected.boxes).all()
    assert detector(Frames(tensor[None] / 255)).boxes.equal(expected.boxes)
    grey = np.array(picture.convert("L"))
    greys = detector([grey, grey[..., None], np.stack([grey] * 2), grey[:, ::-1]])
    assert greys.frame.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (torch.linspace(-2, 2, 300).view(3, 10, 10), "before any normalisation"),
        (np.full((9, 9), 4000, np.uint16), "from 0 to 255"),
        (np.full((9, 9), np.nan), "from 0 to 255"),
        (np.zeros(9), "is no picture"),
        (None, "must be a path"),
    ],
)
def test_what_is_no_picture_is_refused(picture, message):
    with pytest.raises(UserError, match=message):
        as_pictures(picture)
