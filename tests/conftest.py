import os
import sys
from pathlib import Path

import pytest
import torch

from rgbd_face.cli.main import main


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        # The workers already fill the cores. The variable reaches the commands that they start.
        torch.set_num_threads(1)
        os.environ["OMP_NUM_THREADS"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and weights, which the repository does not hold."""
    default = Path(__file__).resolve().parents[2] / "shared"
    folder = Path(os.environ.get("RGBD_FACE_SHARED", default))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"real data not found in {folder}: set RGBD_FACE_SHARED")
    return folder.resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RGBD_FACE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cli(monkeypatch, tmp_path, capfd):
    """Run `rgbd-face ...` in this process from `tmp_path`. Gives (status, all that it printed)."""

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["rgbd-face"])
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code or 0
        return status, "".join(capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def faces(_private_cache):
    """Simulated crops in colour, depth and infrared: 6 people, 2 sessions, 6 frames."""
    from rgbd_face.ops.cropping import Cropper
    from rgbd_face.simulation.dataset import SimulatedFaces

    return SimulatedFaces(subjects=6, frames=6).load(Cropper(), torch.device("cpu"))
