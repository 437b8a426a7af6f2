"""Cartoon faces, on which a face network can be tried without anybody's photograph."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from rgbd_face.ops.cropping import Template

_SKIN, _HAIR, _LIPS = torch.tensor([[0.85, 0.62, 0.5], [0.8, 0.68, 0.56], [0.85, 0.6, 0.65]])[
    ..., None, None
]
_WARP, _MOTTLE = 0.08, 0.2


def draw_faces(count: int, size: int, template: Template) -> Tensor:
    """Symmetric faces that differ in shape, colour and shading; the same ones at each call.

    Args:
        count: how many.
        size: their side in pixels.
        template: the five landmarks in those pixels, of which the eyes place the face.

    Returns:
        (count, 3, size, size) float32 RGB from 0 to 255, on the CPU.

    >>> draw_faces(2, 16, [(5, 7), (10, 7), (8, 10), (6, 13), (10, 13)]).shape
    torch.Size([2, 3, 16, 16])
    """
    generator = torch.Generator().manual_seed(0)

    def uniform(channels: int = 1) -> Tensor:
        return torch.rand(count, channels, 1, 1, generator=generator)

    def smooth_noise(cells: int) -> Tensor:
        coarse = torch.randn(count, 1, cells, cells, generator=generator)
        noise = interpolate(coarse, size, mode="bicubic")
        return (noise + noise.flip(3)) / 2**0.5

    # From the midline and the eye line, in distances between the eyes.
    eyes = torch.tensor(template[:2], dtype=torch.float32)
    x, y = (torch.arange(size) - eyes.mean(0)[:, None]) / (eyes[1] - eyes[0]).norm()
    x, y = x.abs() + _WARP * smooth_noise(6), y[:, None] + _WARP * smooth_noise(6)

    def oval(across: float, down: float, width: float, height: float, sharpness: int) -> Tensor:
        varied = zip((across, down, width, height), (0.12, 0.15, 0.3, 0.4), strict=True)
        x0, y0, w, h = (usual * (1 + share * (2 * uniform() - 1)) for usual, share in varied)
        return torch.exp(-((((x - x0) / w) ** 2 + ((y - y0) / h) ** 2) ** sharpness))

    skin = _SKIN * (0.4 + 0.7 * uniform()) + 0.06 * (uniform(3) - 0.5)
    hair = _HAIR * uniform() ** 2
    picture = uniform(3)
    for shape, colour, opacity in (
        ((0, -0.2, 1.4, 1.5, 6), hair, 1),
        ((0, 0.35, 1.1, 1.5, 6), skin, 1),
        ((0.5, -0.28, 0.28, 0.06, 2), 0.5 * hair, 0.8),  # Brows
        ((0.5, -0.02, 0.3, 0.15, 1), 0.6 * skin, 0.6),  # Sockets
        ((0.5, 0, 0.2, 0.07, 2), torch.tensor(0.85), 0.7),  # Eyes
        ((0.5, 0, 0.09, 0.08, 2), 0.3 * hair, 0.95),
        ((0.2, 0.45, 0.08, 0.25, 1), 0.6 * skin, 0.5),  # Nose
        ((0.13, 0.68, 0.12, 0.05, 2), 0.3 * skin, 0.7),
        ((0, 1.12, 0.45, 0.13, 2), _LIPS * skin, 0.8),  # Mouth
        ((0, 1.12, 0.45, 0.03, 2), 0.3 * skin, 0.6),
    ):
        picture = picture + (colour - picture) * opacity * oval(*shape)
    shading = _MOTTLE * (smooth_noise(5) + smooth_noise(12) + smooth_noise(28) / 2)
    return (255 * picture * shading.exp()).clamp(0, 255)
