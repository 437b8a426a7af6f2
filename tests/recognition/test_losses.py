import math

import pytest
import torch

from rgbd_face.recognition.losses import AdaFace, ArcFace, Softmax


def at_angles(*radians):
    return torch.tensor([[math.cos(angle), math.sin(angle)] for angle in radians])


def with_axes_as_centres(loss):
    loss.centres.data = 3 * torch.eye(2)
    return loss


@pytest.mark.parametrize(
    ("loss", "own"),
    [(Softmax(2, 2, scale=8), math.cos(0.6)), (ArcFace(2, 2, 8, margin=0.3), math.cos(0.9))],
)
def test_the_loss_is_its_papers_formula(loss, own, device):
    loss = with_axes_as_centres(loss).to(device)
    value = loss(5 * at_angles(0.6).to(device), torch.tensor([0], device=device))
    assert value.item() == pytest.approx(math.log1p(math.exp(8 * (math.sin(0.6) - own))), abs=1e-5)


def test_the_margin_never_rewards_pointing_further_away():
    loss, cosines = ArcFace(2, 2, margin=0.5), torch.linspace(-0.999, 0.999, 200)[:, None]
    assert (loss.penalised(cosines, None).diff(dim=0) > 0).all()


def test_adaface_is_arcface_on_poor_faces_and_cosface_on_middling_ones():
    loss = AdaFace(2, 2, margin=0.4, concentration=10)
    embeddings = at_angles(0.6, 0.6, 0.6) * torch.tensor([[1.0], [2], [3]])
    penalised = loss.penalised(torch.full((3, 1), math.cos(0.6)), embeddings)
    expected = [math.cos(1.0), math.cos(0.6) - 0.4, math.cos(0.2) - 0.8]
    assert penalised.flatten().tolist() == pytest.approx(expected, abs=1e-3)


def test_a_face_on_its_centre_has_a_finite_gradient():
    embeddings = at_angles(0.0, math.pi).requires_grad_()
    with_axes_as_centres(ArcFace(2, 2))(embeddings, torch.tensor([0, 0])).backward()
    assert embeddings.grad.isfinite().all()
