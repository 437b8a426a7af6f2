import pandas as pd
import pytest

from rgbd_face.simulation.recordings import simulate
from rgbd_face.sources import find_recordings
from rgbd_face.structures import Frames


@pytest.fixture
def weights(shared, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))


@pytest.fixture(scope="package")
def people(shared):
    """The frames of each real scene, by name."""
    scenes = find_recordings(shared / "data/people-frames")
    return {scene.name: next(scene.open().batches()) for scene in scenes}


@pytest.fixture(scope="package")
def walk(shared, tmp_path_factory):
    """Seven simulated seconds of two walkers and a bystander with real faces, and the truth."""
    out = tmp_path_factory.mktemp("walk")
    heads = {
        "head_model": shared / "data/ict-facekit/head.npz",
        "photos": shared / "data/london-faces",
    }
    simulate(out, subjects=2, frames=36, fps=5, seed=7, resolution=540, true_depth=False, **heads)
    recording = find_recordings(out / "session1")[0]
    truth = pd.read_csv(out / "truth/faces.csv").query("recording == @recording.name")
    return Frames.cat(list(recording.open().batches())), truth.reset_index(drop=True)
