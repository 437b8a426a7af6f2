import numpy as np
import pytest
import torch
from torch.nn.functional import pad

from rgbd_face.detection.face import FaceDetector
from rgbd_face.detection.yunet import WEIGHTS, YuNet
from rgbd_face.structures import Frames
from tests.detection.running import detect

cv2 = pytest.importorskip("cv2")


@pytest.mark.usefixtures("weights")
def test_it_equals_opencv_on_the_same_file(people):
    rgb = pad(people["two-people-walking"].rgb[:1], (0, 0, 0, 160))
    reference = cv2.FaceDetectorYN.create(str(WEIGHTS.path()), "", (640, 640), 0.6, 0.3)
    theirs = torch.tensor(
        reference.detect(np.ascontiguousarray(rgb[0].flip(0).permute(1, 2, 0)))[1]
    )
    ours = detect(FaceDetector(0.6), Frames(rgb))
    assert len(ours) == 2
    theirs[:, 2:4] += theirs[:, :2]
    ours = torch.cat([ours.boxes, ours.landmarks.flatten(1), ours.scores[:, None]], dim=1)
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)


@pytest.mark.usefixtures("weights")
def test_strips_and_torchs_layers_give_the_maps_of_the_whole_graph(monkeypatch):
    network, pictures = YuNet(), torch.randint(256, (2, 3, 832, 640), dtype=torch.uint8)
    whole = network._maps_on_cpu(pictures)
    monkeypatch.setattr("rgbd_face.detection.yunet._STRIP_PIXELS", 2**18)
    torch.testing.assert_close(network._maps_on_cpu(pictures), whole)
    torch.testing.assert_close(network._maps(pictures), whole, atol=2e-3, rtol=0)
