import pytest
import torch

from rgbd_face.simulation.sensors import develop, structured_light, time_of_flight


@pytest.fixture
def noise(device):
    return torch.Generator(device).manual_seed(0)


def wall(metres, device, reflectance=0.6):
    depth = torch.full((1, 1, 96, 96), float(metres), device=device)
    return depth, reflectance / depth**2


def test_time_of_flight_is_unbiased_and_noisier_with_distance(device, noise):
    near, far = (time_of_flight(*wall(z, device), noise)[0] - z for z in (1, 5))
    assert 0.001 < near.std() < 0.003 < far.std() < 0.01
    assert abs(far.mean()) < 0.0005


@pytest.mark.parametrize(("metres", "reflectance"), [(0.3, 0.6), (9, 1), (5, 0.002)])
def test_time_of_flight_has_holes_out_of_range_and_on_black(metres, reflectance, device, noise):
    depth, _ = time_of_flight(*wall(metres, device, reflectance), noise)
    assert (depth > 0).float().mean() < 0.01


def test_structured_light_steps_grow_with_the_square_of_distance(device, noise):
    one, four = (structured_light(*wall(z, device), noise).unique().diff() for z in (1, 4))
    assert one.median().item() == pytest.approx(0.003, abs=0.0011)
    assert four.median().item() == pytest.approx(0.046, abs=0.003)


def test_structured_light_leaves_a_shadow_on_one_side(device, noise):
    depth, infrared = wall(3, device)
    depth[..., 40:60] = 1
    holes = (structured_light(depth, infrared, noise) == 0).float().mean(2)[0, 0]
    assert holes[28:39].min() == 1
    assert holes[62:].max() == 0


def test_colour_noise_has_the_size_asked_for(device, noise):
    levels = develop(torch.full((1, 3, 96, 96), 0.5**2.2, device=device), 4, noise).float()
    assert levels.mean().item() == pytest.approx(127.5, abs=0.2)
    assert levels.std().item() == pytest.approx(4, abs=0.1)
