"""The keys of conf/common/detection.yaml, for every command that finds faces."""

from omegaconf import DictConfig

from rgbd_face.cli.building import build
from rgbd_face.detection.tracking import Tracking


def build_detector(config: DictConfig) -> Tracking:
    """The chosen `detector=` inside its tracker, on the CPU."""
    parts = {"body": build(config, "body")} if "body" in config.detector else {}
    tracked: Tracking = build(config, "tracking", detector=build(config, "detector", **parts))
    return tracked.eval()
