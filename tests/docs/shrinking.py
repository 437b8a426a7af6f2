"""Making a documented command take a second or so, with nothing that a test machine lacks."""

import importlib
from functools import partial, partialmethod

from hydra.core.plugins import Plugins
from hydra.utils import get_class
from omegaconf import OmegaConf

import rgbd_face
from rgbd_face.cli.building import build
from rgbd_face.cli.main import COMMANDS
from rgbd_face.recognition.embedder import SFACE

SUBJECTS, FRAMES = 4, 4
# Each replaces its key in any command that has it, after Hydra has taken the example as written.
SMALLER = {
    "simulation.subjects": SUBJECTS,
    "simulation.frames": FRAMES,
    "schedule.most_copies": 8,
    "pretrain.epochs": 1,
    "finetune.epochs": 1,
    "classify.epochs": 1,
    "learn.epochs": 1,
    **dict.fromkeys(("pretrain.steps", "finetune.steps", "classify.steps")),
    "backbone.name": "test_resnet",
    "backbone.pretrained": False,
    "classifier.trees": [5],
    "descriptor.people": 4,
    "descriptor.heads.steps": 1,
    "descriptor.adapting.steps": 1,
    "wandb.mode": "disabled",
    "subjects": 2,
    "frames": 4,
}
# The same for the Python functions, unless an example gives its own.
_ONCE, _STEP = rgbd_face.Phase(epochs=1, learning_rate=3e-3), {"steps": 1, "batch_size": 4}
BRIEF_TRAINING = {
    "schedule": rgbd_face.Schedule(_ONCE, _ONCE, _ONCE, most_copies=8, learn=_ONCE),
    "pretraining": rgbd_face.SimulatedFaces("eurecom", SUBJECTS, FRAMES),
}
_BRIEF_FUSION = {"people": 4, "heads": _STEP, "adapting": _STEP}


def shrink(monkeypatch, stand_ins):
    for command in COMMANDS:
        module = importlib.import_module(f"rgbd_face.cli.{command}")
        monkeypatch.setattr(module, "run", partial(_run_small, module.run, stand_ins))

    # Hydra loads its plugins afresh, so an imported class would not be the one that it uses.
    (sweeper,) = (kind for kind in Plugins.instance().discover() if kind.__name__ == "BasicSweeper")
    every_job = sweeper.split_arguments

    def first_and_last(overrides, batch_size):
        (jobs,) = every_job(overrides, batch_size)
        return [jobs[:: max(1, len(jobs) - 1)]]

    monkeypatch.setattr(sweeper, "split_arguments", staticmethod(first_and_last))

    monkeypatch.setattr(type(SFACE), "path", partialmethod(_weights, type(SFACE).path, stand_ins))
    for name, keys in [("train", BRIEF_TRAINING), ("fusion", _BRIEF_FUSION)]:
        monkeypatch.setitem(vars(rgbd_face), name, partial(getattr(rgbd_face, name), **keys))


def _weights(weights, path, stand_ins):
    return stand_ins / "net.onnx" if weights.name == SFACE.name else path(weights)


def _run_small(run, stand_ins, config, out):
    for key, value in SMALLER.items():
        if OmegaConf.select(config, key, default=...) is not ...:
            OmegaConf.update(config, key, value, merge=False)
    if "resolution" in config:
        config.resolution = min(config.resolution, 540 if config.format == "kinect2" else 720)
    for key in ("data", "pretraining"):
        # The published sets' loaders are built, and then their simulated likenesses are used.
        if ".published." in OmegaConf.select(config, f"{key}._target_", default=""):
            if config[key].path:
                build(config, key)
            config[key].path = None
    if config.get("embedder"):
        config.embedder.update(path=str(stand_ins / "net.onnx"), size=112)
        OmegaConf.update(config, "embedder.url", None, force_add=True)
    if "body" in config.get("detector", {}):
        get_class(config.body._target_)
        path = str(stand_ins / "ssdlite.pt")
        config.body = {"_target_": "rgbd_face.detection.bodies.SSDLiteBodies", "path": path}
    return run(config, out)
