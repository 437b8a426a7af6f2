"""A model that is ready to describe faces, for the commands that train nothing."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from rgbd_face.bundle import Bundle
from rgbd_face.errors import UserError
from rgbd_face.ops.cropping import Cropper
from rgbd_face.recognition.embedder import Embedder, Embedding, as_embedder
from rgbd_face.recognition.matcher import Matcher
from rgbd_face.recognition.recognizer import Recognizer


def ready_model(
    bundle: Bundle | Path | None,
    model: Recognizer | None,
    embedder: Embedder | Path | None,
    cropper: Cropper | None,
    trusted: Sequence[str],
    device: str | torch.device,
) -> Bundle:
    """A bundle's descriptor with a new matcher; or `model`; or else an embedder with one."""
    if sum(given is not None for given in (bundle, model, embedder)) > 1 or (bundle and cropper):
        raise UserError("Give one of bundle=, model= and embedder=. A bundle has its own crops.")
    if bundle:
        loaded = Bundle.load(bundle, device, trusted)
        matching = Recognizer(loaded.model.descriptor, Matcher())
        matching.subjects = loaded.model.subjects
        return replace(loaded, model=matching)
    model = model or Recognizer(Embedding(as_embedder(embedder)), Matcher())
    if model.phases or model.descriptor.learns:
        raise UserError(
            "This model has to be trained. Run train, and give the bundle that it writes as "
            "bundle=; or choose one that need not be, such as model=embedder."
        )
    return Bundle(
        model.descriptor.cropper(cropper or Cropper(scale=model.descriptor.crop_scale)),
        model,
        simulated=False,
    )
