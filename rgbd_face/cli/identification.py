"""The keys that choose the model with which faces are described."""

import re
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationKeyError

from rgbd_face.cli.building import build
from rgbd_face.cli.detecting import build_detector
from rgbd_face.cli.source import read_source_keys
from rgbd_face.errors import UserError
from rgbd_face.inference.gallery_model import UNTRAINED
from rgbd_face.recognition.embedder import Embedder
from rgbd_face.recognition.matcher import Matcher
from rgbd_face.recognition.recognizer import Recognizer


def chosen_embedder(config: DictConfig) -> Embedder | None:
    """Of conf/common/identification.yaml."""
    return build(config, "embedder") if config.get("embedder") else None


def enrolment_keys(config: DictConfig) -> dict[str, Any]:
    """The parts that `enroll` and `gallery` take.

    Those that the command line does not choose are None, so that a gallery keeps its own model,
    and a manifest needs no detector's weights.
    """
    words = HydraConfig.get().overrides.task
    typed = {re.split("[.=@/]", word.lstrip("+~"))[0] for word in words}
    settings, cleanup = read_source_keys(config)
    keys = {"settings": settings, "cleanup": cleanup, "embedder": None, "model": None}
    if typed & {"model", "descriptor", "embedder"}:
        try:
            OmegaConf.to_container(config.descriptor, resolve=True)
        except InterpolationKeyError:  # It takes keys that only `train` has.
            raise UserError(UNTRAINED) from None
        keys["model"] = Recognizer(build(config, "descriptor"), Matcher())
    chooses = typed & {"detector", "body", "tracking"}
    return keys | {"detector": build_detector(config) if chooses else None}
