"""A pretrained face network, with the alignment and scaling that it was trained with."""

import logging
import math
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, InstanceOf, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from rgbd_face.devices import can_antialias, full_precision
from rgbd_face.errors import UserError
from rgbd_face.files.cache import cached, fingerprint
from rgbd_face.files.weights import Weights, own_weights
from rgbd_face.ops.cropping import Cropper, Template
from rgbd_face.ops.drawn_faces import draw_faces
from rgbd_face.ops.intensity import to_unit_range
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.onnx_network import OnnxNetwork
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import Modality

log = logging.getLogger(__name__)

Cosine = Annotated[float, Field(gt=-1, lt=1)]

# SFace (Zhong et al. 2021) as OpenCV publishes it, with its threshold; and InsightFace's ArcFace.
SFACE = Weights(
    "face_recognition_sface_2021dec.onnx",
    "https://huggingface.co/opencv/face_recognition_sface/resolve/main/face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
)
_SFACE_THRESHOLD = 0.363
_ARCFACE_CROP: dict[str, Any] = {
    "size": 112,
    "template": [
        (38.2946, 51.6963),
        (73.5318, 51.5014),
        (56.0252, 71.7366),
        (41.5493, 92.3655),
        (70.7299, 92.2041),
    ],
}
# (mean, deviation) for a network that scales its own input, and for most that do not.
_UNSCALED, _SCALED = (0.0, 1.0), (127.5, 127.5)

_DRAWN_FACES = 40
# In 1 - cosine, real people lie this much further apart than drawn faces do. Their spread on
# Fisher's scale is the same.
_REAL_OVER_DRAWN = 1.6
# Mean cosines of drawn faces: above the first, another scaling is tried; above the second, the
# network tells nobody apart. dlib's, which is sound, gives 0.9.
_SUSPECT, _COLLAPSED = 0.93, 0.995
# A published threshold is taken to be at a false match rate of 0.001: this many deviations.
_PUBLISHED_REACH = 3.09


class Embedder(nn.Module):
    """(N, 3, size, size) RGB from 0 to 255, aligned on `template`, to (N, D).

    Args:
        channels, mean, deviation: the network takes (pixels - mean) / deviation, in this order.
        impostors: the mean and standard deviation of the cosine between different people's faces.
            By default they are estimated from the network itself.
    """

    @checked
    def __init__(
        self,
        network: nn.Module,
        size: Annotated[int, Field(ge=16, le=512)],
        template: Template,
        channels: Literal["rgb", "bgr"] = "rgb",
        mean: float = 0.0,
        deviation: PositiveFloat = 1.0,
        impostors: tuple[Cosine, PositiveFloat] | None = None,
    ) -> None:
        super().__init__()
        self.network, self.size, self.template = network, size, template
        self.channels, self.mean, self.deviation = channels, mean, deviation
        self.impostors = impostors

    @cached_property
    def prior(self) -> tuple[float, float]:
        """`impostors`, or else their estimate."""
        return self.impostors or _real_impostors(*_drawn_impostors(self))

    def forward(self, rgb: Tensor) -> Tensor:
        pixels = ((rgb.flip(1) if self.channels == "bgr" else rgb) - self.mean) / self.deviation
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        with full_precision():
            return self.network(pixels).flatten(1)


# For an argument that takes an embedder, or an ONNX file with ArcFace's preprocessing.
EmbedderLike = InstanceOf[Embedder] | Path


@checked
def load_embedder(
    path: str | Path,
    url: str | None = None,
    sha256: str | None = None,
    threshold: Cosine | None = None,
    **settings: Any,
) -> Embedder:
    """Read an ONNX file, and try it on drawn faces.

    Args:
        url, sha256: with these, `path` is the name of a published file.
        threshold: the cosine that its publisher gives for "the same person", if any.
        settings: the rest of `Embedder`'s arguments.
    """
    published = Weights(str(path), url, sha256) if url and sha256 else None
    file = published.path() if published else own_weights(path, "embedder.path")
    embedder = Embedder(OnnxNetwork.read(file), **settings)
    inputs = fingerprint(file), str(settings)
    found = cached("embedders", inputs, lambda: _try_out(embedder, file), subjects=[])
    embedder.mean, embedder.deviation = found["scaling"].tolist()
    mean, spread = found["drawn"].tolist()
    embedder.impostors = embedder.impostors or _real_impostors(mean, spread, threshold)
    return embedder


def default_embedder(download: bool = True) -> Embedder:
    """SFace, as `embedder=sface` gives it."""
    if not (download or SFACE.at_hand()):
        raise UserError(f"{SFACE.name} has not been downloaded. Add embedder=sface to fetch it.")
    file = {"path": SFACE.name, "url": SFACE.url, "sha256": SFACE.sha256}
    return load_embedder(**file, threshold=_SFACE_THRESHOLD, **_ARCFACE_CROP)


def as_embedder(embedder: Embedder | str | Path | None) -> Embedder:
    """None is the default embedder, and a path is read as `embedder=arcface` reads it."""
    if embedder is None or str(embedder) == "sface":
        return default_embedder()
    if isinstance(embedder, Embedder):
        return embedder
    return load_embedder(embedder, mean=_SCALED[0], deviation=_SCALED[1], **_ARCFACE_CROP)


def _try_out(embedder: Embedder, file: Path) -> dict[str, Tensor]:
    """The `scaling` with which it tells faces apart, and its `drawn` impostors with that."""
    asked, size = (embedder.mean, embedder.deviation), embedder.size
    try:
        drawn = _drawn_impostors(embedder)
    except (RuntimeError, TypeError, ValueError, LookupError) as error:
        raise UserError(
            f"{file} does not run on (N, 3, {size}, {size}) pictures ({error}). Set embedder.size "
            "to the side of its input, which must have its channels first."
        ) from None
    scaling, remedy = asked, "Check embedder.mean and embedder.deviation, and the file."
    is_sound = drawn[0] < _COLLAPSED
    if not drawn[0] < _SUSPECT:
        # Trying tells more than the graph does, where the scaling may be folded into a layer.
        embedder.mean, embedder.deviation = other = _SCALED if asked == _UNSCALED else _UNSCALED
        tried = _drawn_impostors(embedder)
        if tried[0] < _SUSPECT and not 1 - tried[0] < 4 * (1 - drawn[0]):
            if is_sound := other == _UNSCALED:
                log.info(f"{file.name} scales its own input, so it is given pixels from 0 to 255.")
                scaling, drawn = other, tried
            remedy = f"Set embedder.mean={other[0]} embedder.deviation={other[1]}."
    if not is_sound:
        raise UserError(
            f"{file} gives nearly one vector for every face (mean cosine {drawn[0]:.3f}), so it "
            f"could tell nobody apart. {remedy}"
        )
    return {"scaling": torch.tensor(scaling, dtype=torch.float64), "drawn": torch.tensor(drawn)}


@torch.no_grad()
def _drawn_impostors(embedder: Embedder) -> tuple[float, float]:
    """The mean cosine between drawn faces, and its standard deviation on Fisher's scale."""
    device = next((tensor.device for tensor in embedder.state_dict().values()), "cpu")
    pictures = draw_faces(_DRAWN_FACES, embedder.size, embedder.template).to(device)
    features = embedder(pictures).cpu().double()
    cosines = 1 - torch.pdist(normalize(features)).square() / 2
    return float(cosines.mean()), float(cosines.clamp(-0.9999, 0.9999).atanh().std())


def _real_impostors(
    mean: float, spread: float, threshold: float | None = None
) -> tuple[float, float]:
    """The mean and standard deviation of real people's cosines, from `_drawn_impostors`."""
    if threshold is None:
        mean = min(max(0.0, 1 - _REAL_OVER_DRAWN * (1 - mean)), _COLLAPSED)
    else:
        reach = max(math.atanh(threshold), 0.1)
        spread = min(spread, reach / _PUBLISHED_REACH)
        mean = math.tanh(reach - _PUBLISHED_REACH * spread)
    return round(mean, 4), round(max(spread * (1 - mean**2), 1e-4), 4)


class Embedding(Descriptor):
    """The embedder's own output at unit length."""

    @checked
    def __init__(self, embedder: Embedder, modality: Literal["rgb", "ir"] = "rgb") -> None:
        super().__init__()
        self.embedder, self.modality = embedder, modality

    @property
    def inputs(self) -> tuple[Modality, ...]:
        return (self.modality,)

    @property
    def impostors(self) -> tuple[float, float]:
        return self.embedder.prior

    def cropper(self, asked: Cropper) -> Cropper:
        size, template = self.embedder.size, self.embedder.template
        return Cropper(size, depth=asked.depth, template=template, reach=asked.reach)

    def use_infrared_for_colour(self) -> None:
        self.modality = "ir"

    def forward(self, faces: Faces) -> Tensor:
        crops = faces.require(self.modality, "model=embedder")
        rgb = crops.float() if self.modality == "rgb" else infrared_as_colour(crops)
        if rgb.shape[-1] != self.embedder.size:
            rgb = interpolate(
                rgb, self.embedder.size, mode="bilinear", antialias=can_antialias(rgb)
            )
        return normalize(self.embedder(rgb))


def infrared_as_colour(ir: Tensor) -> Tensor:
    """(N, 1, S, S) as `Faces` holds it -> (N, 3, S, S) grey from 0 to 255."""
    return (255 * to_unit_range(ir, "ir")).expand(-1, 3, -1, -1)
