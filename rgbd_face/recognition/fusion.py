"""A pretrained embedder, helped where its picture is poor by an adapted copy and by depth."""

import copy
import logging
from typing import Any

import torch
from kornia.filters import gaussian_blur2d
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face.errors import UserError
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.degradation import Draws
from rgbd_face.ops.exposure import darkness_and_blur, expose, face_level, fill_specks
from rgbd_face.ops.relief import relief_maps, resize, resize_depth
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.distillation import Distillation
from rgbd_face.recognition.embedder import Embedder, Embedding, infrared_as_colour
from rgbd_face.recognition.phase import Phase
from rgbd_face.recognition.pictures import Modalities
from rgbd_face.recognition.shape import (
    FEATURES,
    SIDE,
    ShapeIdentification,
    SmallNetwork,
    Wccn,
    both_ways,
    present,
    sensed_relief,
)
from rgbd_face.recognition.task import Task
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import MODALITIES, Modality, simulated_rows

log = logging.getLogger(__name__)

HEADS = Phase(epochs=4, steps=2000, learning_rate=3e-3, weight_decay=0.05, batch_size=64)
ADAPTING = Phase(epochs=4, steps=1000, learning_rate=1e-3, weight_decay=0, batch_size=16)
# The adapted copy's share of the poorest face. The two networks err differently, so both count.
_ADAPTED_SHARE = 0.6
# The blur that hides the noise of the dark from the embedder, as a share of the crop.
_GRAIN = 1.5 / 112
# How many times as much depth counts between a well-lit face and a dark one.
_DEPTH_IN_THE_DARK = 7
# Colour below this level, of 255, shows less than infrared does.
_BLACK = 5
# The deviation of impostors' cosines for which `depth_weight` is stated.
_USUAL_DEVIATION = 0.09
# Depth's WCCN is fitted on this many views of each face, and its prior counts for as many faces.
_VIEWS = 16


class Fusion(Descriptor):
    """On a good colour picture, the embedder's own vector for it and its mirror image.

    A face may lack any modality. `rgbd_face.fusion` builds one that can be trained.

    Args:
        modalities: those to use, where a face has them. Infrared stands in for black colour.
        depth_weight: of the shape network's cosine, beside 1 for colour's, between well-lit faces.
        width: channels in the shape network's first layer.
        heads, adapting: the phases of the shape network, and of the embedder's copy.
        identities: a data set of synthetic people, for the first.
        faces: a data set of real faces for the second; by default the training rows.
    """

    unsaved = ("heads", "adapting", "identities", "faces")
    needs_whitening, most_fit_faces = False, 128

    @checked
    def __init__(
        self,
        embedder: Embedder,
        modalities: Modalities = MODALITIES,
        depth_weight: NonNegativeFloat = 0.02,
        width: PositiveInt = 32,
        heads: Phase = HEADS,
        adapting: Phase = ADAPTING,
        identities: Any = None,
        faces: Any = None,
    ) -> None:
        super().__init__()
        self.embedder, self.adapted = embedder, copy.deepcopy(embedder)
        self.modalities, self.depth_weight, self.width = modalities, depth_weight, width
        self.heads, self.adapting, self.identities, self.faces = heads, adapting, identities, faces
        self.shape, self.wccn = SmallNetwork(3, width), Wccn(FEATURES)
        self.phases = {"heads": heads, "adapting": adapting}

    @property
    def inputs(self) -> tuple[Modality, ...]:
        return self.modalities if len(self.modalities) == 1 else ()

    @property
    def reads(self) -> tuple[Modality, ...]:
        return self.modalities

    @property
    def impostors(self) -> tuple[float, float] | None:
        return None if self.modalities == ("depth",) else self.embedder.prior

    def cropper(self, asked: Cropper) -> Cropper:
        return Embedding(self.embedder).cropper(asked)

    def fit(self, faces: Faces) -> None:
        """Drop what these faces cannot teach, and draw the shape network's first weights."""
        self._require_any(faces)
        if faces.depth is None or "depth" not in self.modalities or not self.depth_weight:
            self.modalities = tuple(name for name in self.modalities if name != "depth")
            self.phases = {"adapting": self.adapting}
        elif self.identities is None:
            raise UserError("To learn depth, build this descriptor with rgbd_face.fusion.")
        else:
            if self.identities.photos and simulated_rows(faces.labels).any():
                log.info("The portraits may be the people under test, so fusion does not use them.")
                self.identities = self.identities.without_photos()
            self.pretrained_on = self.identities.name
            self.modalities = ("depth",) if faces.modalities == ("depth",) else self.modalities
        if "rgb" not in self.modalities or (faces.rgb is None and self.faces is None):
            self.phases = {name: phase for name, phase in self.phases.items() if name == "heads"}
        with torch.random.fork_rng([]):  # Its own seed, so that every run shares one network.
            torch.manual_seed(getattr(self.identities, "seed", 0))
            self.shape.load_state_dict(SmallNetwork(3, self.width).state_dict())

    def task(self, phase: str) -> Task:
        if phase == "heads":
            return ShapeIdentification(self.shape, self.identities)
        return Distillation(self.embedder, self.adapted, self.faces or "train")

    @torch.no_grad()
    def finish(self, faces: Faces) -> None:
        """Real sensors differ from the simulator's in ways that every face then shares."""
        if "depth" in self.modalities and faces.depth is not None:
            depth = faces.depth[present(faces.depth)[:, 0]].to(self.wccn.centre.device)
            draws = Draws.seeded(len(depth), depth.device)
            views = [both_ways(self.shape, sensed_relief(depth, draws)) for _ in range(_VIEWS)]
            if len(depth):
                self.wccn.fit(torch.stack(views, dim=1), prior=2)

    def forward(self, faces: Faces) -> Tensor:
        self._require_any(faces)
        rgb, depth, ir = (getattr(faces, n) if n in self.modalities else None for n in MODALITIES)
        some = next(crops for crops in (rgb, depth, ir) if crops is not None)
        blank = torch.zeros_like(some[:, :1], dtype=torch.float32)
        rgb = blank.expand(-1, 3, -1, -1) if rgb is None else rgb.float()
        if ir is not None:
            is_black = (face_level(rgb) < _BLACK) & present(ir)[..., None, None]
            rgb = infrared_as_colour(ir).where(is_black, rgb)
        rgb = resize(rgb, self.embedder.size)
        dark, blurred = darkness_and_blur(rgb)
        blocks = []
        if self.modalities != ("depth",):
            share = _ADAPTED_SHARE * dark.maximum(blurred)
            rgb = fill_specks(rgb).lerp(rgb, dark[..., None, None])  # Noise is no speck.
            exposed = expose(rgb)
            smooth = gaussian_blur2d(exposed, 9, (_GRAIN * self.embedder.size,) * 2)
            mended = exposed.maximum(rgb).lerp(smooth, dark[..., None, None])
            original = both_ways(self.embedder, mended) * (1 - share)
            adapted = _where_needed(self.adapted, exposed, share)
            blocks.append(normalize(original + adapted) * present(rgb))
        if "depth" in self.modalities:
            relief = relief_maps(resize_depth(blank if depth is None else depth, SIDE))
            weight = self.depth_weight * self.embedder.prior[1] / _USUAL_DEVIATION
            length = weight**0.5 * (1 + (_DEPTH_IN_THE_DARK - 1) * dark) * present(relief)
            blocks.append(self.wccn(both_ways(self.shape, relief)) * length)
        return normalize(torch.cat(blocks, dim=1))

    def _require_any(self, faces: Faces) -> None:
        if not set(faces.modalities) & set(self.modalities):
            raise UserError(
                f"These faces have no {' or '.join(self.modalities)}. Add "
                f"{' or '.join(faces.modalities)} to descriptor.modalities."
            )


def _where_needed(embedder: Embedder, rgb: Tensor, share: Tensor) -> Tensor:
    """(N, D) unit vectors times their (N, 1) `share`. A CPU skips the faces whose share is 0."""
    if not rgb.is_cpu or torch.compiler.is_compiling():
        return both_ways(embedder, rgb) * share
    rows = (share[:, 0] > 0).nonzero()[:, 0]
    vectors = both_ways(embedder, rgb[rows] if len(rows) else rgb[:1])
    return (
        vectors.new_zeros(len(rgb), vectors.shape[1]).index_put_((rows,), vectors[: len(rows)])
        * share
    )
