import subprocess
import sys


def test_inference_does_not_import_what_only_training_needs():
    modules = ", ".join(f"rgbd_face.cli.{name}" for name in ("predict", "enroll", "prepare"))
    program = f"import sys, {modules}; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "torch" in imported
    assert not imported & {"pytorch_lightning", "sklearn", "wandb"}


def test_predict_waits_for_no_library_that_a_photo_does_not_need():
    program = "import sys, rgbd_face.cli.predict; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "rgbd_face.inference.results" in imported
    assert not imported & {"torchvision", "matplotlib", "scipy.optimize"}
