"""Each modality of a face crop as a one-channel picture."""

import torch
from kornia.color import rgb_to_grayscale
from torch import Tensor

from rgbd_face.structures.faces import FACE_DISTANCE, Modality

# Depth from this far behind the face's middle to this far before it, in metres, spans 0 to 1.
_BEHIND, _BEFORE = 0.12, 0.06
# Infrared of this many times the face's own level is 1.
_IR_WHITE = 2.0


def to_unit_range(crops: Tensor, modality: Modality) -> Tensor:
    """One modality as a grey picture. Near is bright, and a hole is 0.

    Args:
        crops: (N, C, S, S) as `Faces` holds that modality.

    Returns:
        (N, 1, S, S) from 0 to 1.

    >>> to_unit_range(torch.tensor([[[[0.0, 0.94, 1.12]]]]), "depth").round().flatten().tolist()
    [0.0, 1.0, 0.0]
    """
    if modality == "rgb":
        return rgb_to_grayscale(crops / 255)
    if modality == "ir":
        return (crops / _IR_WHITE).clamp(max=1)
    nearness = (FACE_DISTANCE + _BEHIND - crops) / (_BEHIND + _BEFORE)
    return torch.where(crops > 0, nearness.clamp(0, 1), 0)


def standardise(images: Tensor) -> Tensor:
    """Give each image mean 0 and deviation 1, so that exposure is no feature.

    Args:
        images: (N, C, H, W) float.

    Returns:
        The same shape. A flat image becomes 0.

    >>> standardise(torch.tensor([[[[10.0, 30]]]])).round().flatten().tolist()
    [-1.0, 1.0]
    """
    return torch.nn.functional.layer_norm(images, images.shape[1:], eps=1e-6)
