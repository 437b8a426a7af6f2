from dataclasses import replace

import pytest
import torch
from torch.nn.functional import interpolate
from torchvision.models.detection import SSDLite320_MobileNet_V3_Large_Weights as Published
from torchvision.ops import box_iou

from rgbd_face.detection import bodies
from rgbd_face.detection.base import Detector
from rgbd_face.detection.face import FaceDetector
from rgbd_face.detection.karpov import KarPOV
from rgbd_face.errors import UserError
from rgbd_face.metrics.detection import match_boxes
from rgbd_face.structures import Detections
from tests.detection.running import assert_same, detect, outcomes, table_boxes

pytestmark = pytest.mark.usefixtures("weights")
BODY = ("body_x1", "body_y1", "body_x2", "body_y2")
# The man in person-standing, model-labelled.
STANDING = [190.0, 90.0, 510.0, 480.0]


class FirstFrameOnly(Detector):
    def __init__(self, box):
        super().__init__()
        self.box = box

    def forward(self, frames):
        frame = (frames.index == 0).nonzero()[:, 0]
        boxes = torch.tensor(self.box, device=frame.device).expand(len(frame), 4)
        return Detections(frame, boxes, scores=torch.ones_like(boxes[:, 0]))


def sliding(frames, count, step):
    """The first frame, moved `step` pixels further to the left each time."""
    rgb, depth = (
        torch.stack([images[0].roll(-step * n, -1) for n in range(count)])
        for images in (frames.rgb, frames.depth)
    )
    return replace(frames, rgb=rgb, depth=depth, index=torch.arange(count), time=None)


def test_a_body_is_tracked_while_none_is_detected(people, device):
    frames = sliding(people["person-standing"], 7, 40)
    karpov = KarPOV(FirstFrameOnly(STANDING), follow=5)
    found = detect(karpov, frames, 7, device)
    assert found.frame.tolist() == list(range(6))
    assert found.boxes[:, 0].diff().tolist() == pytest.approx([-40] * 5, abs=3)
    assert_same(detect(karpov, frames, 2, device), found, atol=1e-3)


def test_tracking_stops_when_the_body_has_gone(people):
    standing, room = people["person-standing"][0], people["two-people-walking"][1]
    found = detect(KarPOV(FirstFrameOnly(STANDING)), type(room).cat([standing, room]))
    assert found.frame.tolist() == [0]


def test_depth_masks_out_a_face_behind_the_body(people):
    frames = people["person-standing"][0]
    karpov = KarPOV(FirstFrameOnly(STANDING))
    assert len(detect(karpov, frames)) == 1
    assert len(detect(karpov, replace(frames, depth=frames.depth * 0))) == 1
    depth = frames.depth.clone()
    depth[..., :175, :] = 3.0
    assert len(detect(karpov, replace(frames, depth=depth))) == 0


def test_ssdlite_is_the_network_that_torchvision_publishes_weights_for():
    count = sum(p.numel() for p in bodies.untrained_ssdlite().parameters())
    assert count == Published.COCO_V1.meta["num_params"]
    assert bodies.SSDLITE.url == Published.COCO_V1.url


def test_ssdlite_fitted_to_a_simulated_frame_leads_to_its_faces(walk, tmp_path):
    frames, truth = walk[0][15], walk[1].query("frame == 15").assign(frame=0).reset_index()
    torch.manual_seed(0)
    network = bodies.untrained_ssdlite().train()
    picture = interpolate(frames.rgb / 255, (320, 320), mode="bilinear", antialias=True)
    boxes = table_boxes(truth, BODY).boxes * 320 / torch.tensor([960, 540] * 2)
    target = {"boxes": boxes, "labels": torch.full((len(boxes),), bodies.PERSON)}
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    # The backbone stays random: one pass sets its statistics, and only the head is fitted.
    with torch.no_grad():
        pair = torch.cat([picture, picture.flip(3)])
        network(list(pair), [target] * 2)
        images, _ = network.eval().transform(list(picture))
        features = list(network.backbone(images.tensors).values())
    anchors = network.anchor_generator(images, features)
    matches = [network.proposal_matcher(box_iou(boxes, anchors[0]))]
    optimiser = torch.optim.Adam(network.head.parameters(), 3e-3)
    for _ in range(60):
        optimiser.zero_grad()
        sum(
            network.compute_loss([target], network.head(features), anchors, matches).values()
        ).backward()
        optimiser.step()
    torch.save(network.state_dict(), tmp_path / "fitted.pth")

    karpov = KarPOV(bodies.SSDLiteBodies(0.5, str(tmp_path / "fitted.pth")))
    visible = outcomes(detect(karpov, frames), truth)[1].query("visible == 1")
    assert len(visible) >= 2
    assert visible.found.all()


def test_a_file_that_is_not_ssdlite_is_refused(tmp_path):
    torch.save({"weight": torch.zeros(1)}, tmp_path / "other.pth")
    (tmp_path / "text.pth").write_text("not weights")
    for name in ("other.pth", "text.pth", "absent.pth"):
        with pytest.raises(UserError, match=f"body.path=.*{name}"):
            bodies.SSDLiteBodies(path=str(tmp_path / name))


def test_detr_leads_to_the_faces_in_real_frames(people):
    pytest.importorskip("transformers", reason="needs the extra `detr`")
    karpov = KarPOV(bodies.DetrBodies())
    assert len(karpov.body(people["five-backs"])) == 5
    for name in ("opening-door", "two-people-moving"):
        frames = people[name][0]
        found, sure = detect(karpov, frames), detect(FaceDetector(0.9), frames)
        assert match_boxes(found, sure, torch.zeros(1, dtype=torch.bool), 0.5).tolist() == [0]
