import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import torch
from torch.nn.functional import interpolate

from rgbd_face.ops.depth_cleanup import MedianCleanup
from rgbd_face.ops.depth_enhancement import LayeredBilateral, MarkovRandomField
from rgbd_face.simulation.recordings import simulate
from rgbd_face.sources import find_recordings

ENHANCERS = [MarkovRandomField, LayeredBilateral]


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """A simulated Kinect v2 frame, read back and registered, and its noise-free depth."""
    out = tmp_path_factory.mktemp("filmed")
    simulate(out, subjects=1, walkers=1, bystanders=0, frames=1, seed=7, device="cpu")
    recording = find_recordings(out)[0]
    truth = np.load(out / "truth" / f"{recording.location.name}.npz")["000000"]
    return next(recording.open().batches()), torch.from_numpy(truth.astype("f4"))[None, None] / 1000


@pytest.mark.parametrize("enhancer", ENHANCERS)
def test_error_against_noise_free_depth_is_lower_than_the_medians(enhancer, filmed):
    frame, truth = filmed
    raw, median, enhanced = (
        (depth - truth)[frame.depth > 0].abs().mean()
        for depth in (frame.depth, MedianCleanup()(frame.depth), enhancer()(frame.depth, frame.rgb))
    )
    assert enhanced < 0.95 * median < 0.95 * raw


@pytest.mark.parametrize("enhancer", ENHANCERS)
def test_colour_keeps_a_small_step_sharp(enhancer, device):
    torch.manual_seed(0)
    right = (torch.arange(64) >= 32).expand(4, 1, 64, 64)
    truth = 1 + 0.015 * right
    depth = truth + 0.002 * interpolate(torch.randn(4, 1, 32, 32), scale_factor=2)
    guided, blind = (
        (enhancer()(depth.to(device), guide).cpu() - truth)[..., 30:34].abs().mean()
        for guide in ((right * 120).byte().expand(-1, 3, -1, -1).to(device), None)
    )
    assert guided < 0.5 * blind


def test_the_field_is_the_exact_minimum_of_its_energy():
    depth = 1 + 0.002 * torch.randn(1, 1, 20, 20, generator=torch.Generator().manual_seed(0))
    difference = scipy.sparse.diags([-1.0, 1.0], [0, 1], (19, 20))
    laplacian = scipy.sparse.kronsum(difference.T @ difference, difference.T @ difference)
    system = (scipy.sparse.identity(400) + 3 * laplacian).tocsc()
    exact = scipy.sparse.linalg.spsolve(system, depth.flatten().double().numpy())
    solved = MarkovRandomField(smoothness=3, depth_sigma=100)(depth)
    np.testing.assert_allclose(solved.flatten(), exact, atol=5e-5)


def test_the_bilateral_filter_finds_depth_between_its_layers():
    torch.manual_seed(0)
    depth = torch.where(torch.rand(1, 1, 64, 64) < 0.25, 1.008, 1.0)  # Its median is 1.
    assert float(LayeredBilateral()(depth).mean()) == pytest.approx(1.002, abs=2e-4)
