"""Any of timm's networks as a backbone."""

import os
from pathlib import Path
from typing import Any

from pydantic import PositiveInt
from torch import Tensor, nn

from rgbd_face.errors import UserError, gist
from rgbd_face.files.weights import FOLDER_VARIABLE, own_weights
from rgbd_face.parts import checked


class TimmBackbone(nn.Module):
    """(N, 3, size, size) to the (N, D) pooled features that its classifier would read.

    Args:
        name: one of `timm.list_models()`, with or without its weights' tag.
        pretrained: start from the weights that timm publishes. NAME.safetensors in the folder
            that RGBD_FACE_WEIGHTS names is used in place of a download.
        path: a file of weights to start from instead.
    """

    unsaved = ("pretrained", "path")

    @checked
    def __init__(
        self, name: str, size: PositiveInt = 64, pretrained: bool = False, path: str | None = None
    ) -> None:
        import timm  # It takes seconds, which other models need not wait.

        super().__init__()
        self.name, self.size, self.pretrained, self.path = name, size, pretrained, path
        # A name such as hf-hub:... would have timm fetch whatever a stranger's bundle points to.
        if ":" in name or not timm.is_model(name):
            like = timm.list_models(f"{name[:5]}*")[:4]
            hint = f", such as {', '.join(like)}" if like else ""
            raise UserError(f"backbone.name={name} is not one of timm.list_models(){hint}.")
        try:
            published = timm.get_pretrained_cfg(name)
        except RuntimeError as error:
            raise UserError(f"backbone.name={name}: {gist(error)}") from None
        options: dict[str, Any] = {"num_classes": 0}
        if published and published.fixed_input_size:
            options["img_size"] = size
        folder = os.environ.get(FOLDER_VARIABLE)
        file = Path(folder or "", f"{name}.safetensors").expanduser()
        if path or (pretrained and folder and file.is_file()):
            file = own_weights(path, "backbone.path") if path else file
            options["pretrained_cfg_overlay"] = {"file": str(file)}
        elif pretrained and not (published and published.has_weights):
            raise UserError(f"timm has no weights for {name}. Add backbone.pretrained=false.")
        try:
            self.network = timm.create_model(name, pretrained or bool(path), **options)
        except Exception as error:  # The hub's client and the loaders raise many types.
            if "pretrained_cfg_overlay" in options:
                raise UserError(f"{file} does not hold {name}'s weights ({gist(error)}).") from None
            if not (pretrained and published):
                raise UserError(f"{name} cannot take crop.size={size} ({gist(error)}).") from None
            raise UserError(
                f"{name}'s weights could not be fetched from huggingface.co/{published.hf_hub_id} "
                f"({gist(error)}). Put its model.safetensors, as {file.name}, in the folder that "
                f"{FOLDER_VARIABLE} names ({folder or 'unset'})."
            ) from None

    def forward(self, pictures: Tensor) -> Tensor:
        return self.network(pictures)
