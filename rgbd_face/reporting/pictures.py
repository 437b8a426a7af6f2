"""What a recogniser sees and what it has learnt, as (3, H, W) pictures in 0 to 1."""

import torch
from torch import Tensor
from torchvision.utils import make_grid

from rgbd_face.ops.intensity import standardise, to_unit_range
from rgbd_face.recognition.mapping import CrossModalMapping
from rgbd_face.structures import Faces

_COLUMNS, _WEIGHT_ROWS = 12, 4


def _spread_out(faces: Faces, count: int) -> Faces:
    return faces[torch.linspace(0, len(faces) - 1, min(count, len(faces))).long()]


def _grid(rows: list[Tensor]) -> Tensor:
    tiles = torch.cat([row.expand(-1, 3, -1, -1).cpu() for row in rows])
    return make_grid(tiles, len(rows[0]), pad_value=1)


def _signed(images: Tensor) -> Tensor:
    """Each image around mid-grey, clipped at three deviations."""
    return (standardise(images) / 6 + 0.5).clamp(0, 1)


def probe_picture(faces: Faces) -> Tensor:
    """A row per modality."""
    shown = _spread_out(faces, _COLUMNS)
    crops = [(name, getattr(shown, name)) for name in shown.modalities]
    return _grid([c / 255 if name == "rgb" else to_unit_range(c, name) for name, c in crops])


@torch.no_grad()
def reconstruction_picture(mapping: CrossModalMapping, faces: Faces) -> Tensor:
    """Rows: the input, its reconstruction, and that minus the mean one (the thesis's eq. 4.1)."""
    device, shape = mapping.input_weights.device, (-1, 1, mapping.size, mapping.size)
    shown, many = _spread_out(faces, _COLUMNS).to(device), faces.to(device)
    source = to_unit_range(getattr(shown, mapping.source), mapping.source)
    rebuilt = mapping.reconstruct(mapping.pixels(shown)).view(shape)
    mean = mapping.reconstruct(mapping.pixels(many)).mean(0).view(shape)
    return _grid([source, rebuilt, _signed(rebuilt - mean)])


@torch.no_grad()
def weight_picture(mapping: CrossModalMapping) -> Tensor:
    """The input weights of the hidden units that have the largest ones."""
    weights = mapping.input_weights
    strongest = weights[weights.norm(dim=1).argsort(descending=True)[: _COLUMNS * _WEIGHT_ROWS]]
    return _grid(list(_signed(strongest.view(-1, 1, mapping.size, mapping.size)).split(_COLUMNS)))
