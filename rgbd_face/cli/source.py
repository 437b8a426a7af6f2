"""The keys of conf/common/source.yaml, for every command that reads `source=`."""

from typing import Any, cast

from omegaconf import DictConfig, OmegaConf
from torch import nn

from rgbd_face.cli.building import build
from rgbd_face.sources.settings import Lens, SourceSettings


def read_source_keys(config: DictConfig) -> tuple[SourceSettings, nn.Module]:
    """How to open recordings, and the chosen depth cleanup.

    `depth` is both camera.yaml's depth lens and the cleanup's group, so its keys are parted here.
    """
    names = [name for name in SourceSettings.model_fields if name in config]
    chosen = OmegaConf.masked_copy(config, names)
    keys = cast(dict[str, Any], OmegaConf.to_container(chosen, resolve=True))
    cleanup = keys["depth"]
    keys["depth"] = {name: cleanup.pop(name, None) for name in Lens.model_fields}
    return SourceSettings.parse(keys), build(OmegaConf.create({"depth": cleanup}), "depth")
