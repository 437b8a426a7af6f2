"""The `embed` command: the features of every face in a data set, or of some pictures."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rgbd_face.bundle import BundleLike
from rgbd_face.datasets.face_set import open_faces
from rgbd_face.devices import choose_device
from rgbd_face.errors import UserError
from rgbd_face.files.atomic import replacing, write_text
from rgbd_face.files.out_folder import claim
from rgbd_face.files.tables import as_csv
from rgbd_face.inference.verify import picture_features
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import checked
from rgbd_face.recognition.embedder import EmbedderLike
from rgbd_face.recognition.recognizer import Recognizer, stack_rows
from rgbd_face.structures.faces import BOOKKEEPING, simulated_rows
from rgbd_face.training.identity import data_hash
from rgbd_face.training.pretrained import ready_model

log = logging.getLogger(__name__)

_FEATURES, _FACES = "features.npy", "faces.csv"


@checked
def embed(
    data: Any,
    out: Path | None = None,
    *,
    bundle: BundleLike | None = None,
    model: Recognizer | None = None,
    embedder: EmbedderLike | None = None,
    cropper: Cropper | None = None,
    trusted: Sequence[str] = (),
    device: str | torch.device = "auto",
    overwrite: bool = False,
) -> np.ndarray:
    """(N, D) float32 features, a row for each face.

    Args:
        data: a data set; or one picture or several, as paths, PIL images, arrays or tensors, of
            which each gives its principal face.
        out: for a data set, where to write features.npy and faces.csv. The result is then that
            file, mapped.
        bundle, model, embedder: as in `evaluate`.
    """
    device = choose_device(device)
    ready = ready_model(bundle, model, embedder, cropper, trusted, device).to(device)
    if not hasattr(data, "name") or not hasattr(data, "load"):
        if out:
            raise UserError("out= is for a data set. Save the array that is returned instead.")
        return picture_features(ready, data).cpu().numpy()
    store = open_faces(data, ready.cropper, device)
    batches = store.batches(ready.model.faces_per_pass(store.size))
    parts = (ready.model.features(faces).cpu() for faces in batches)
    if out is None:
        return stack_rows(parts, len(store)).numpy()
    identity = [ready.descriptor_hash, store.identity, data_hash(store.labels)]
    with claim(out, "embed", identity, [_FEATURES, _FACES], overwrite):
        with replacing(out / _FEATURES) as scratch, scratch.open("wb") as file:
            for number, part in enumerate(parts):
                if not number:
                    shape = (len(store), part.shape[1])
                    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(part.numpy().astype("<f4").tobytes())
        table = store.labels.drop(columns=list(BOOKKEEPING), errors="ignore").astype(str)
        write_text(out / _FACES, as_csv(table, table.columns))
    kind = "simulated " * bool(simulated_rows(store.labels).any())
    log.info(f"Wrote the features of {len(store)} {kind}faces to {out / _FEATURES}.")
    return np.load(out / _FEATURES, mmap_mode="r")
