"""Local binary patterns (Ahonen et al. 2004), and those of patches (Wolf et al. 2008).

Each op takes (N, 1, H, W) and gives (N, H, W) uint8 codes. The border is repeated outwards. Bit i
belongs to the ring position i / 8 of a turn anticlockwise from the right, as in scikit-image.
"""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn.functional import pad

_POINTS = 8
# A hundredth of one squared grey level. Without it rounding would set the bits of flat regions.
_MARGIN = 0.01 / 255**2

UNIFORM_BINS = 59


def lbp(images: Tensor, radius: float = 1) -> Tensor:
    """A bit is set where the ring is no darker than its centre.

    Args:
        images: (N, 1, H, W) float.
        radius: of the ring, in pixels. Its points are interpolated.

    Returns:
        (N, H, W) uint8.

    >>> int(lbp(torch.tensor([[[[0.0, 1, 2]]]]))[0, 0, 1]) == 0b11000111
    True
    """
    shifted = _shifter(images, math.ceil(radius))

    def sample(y: float, x: float) -> Tensor:
        if y % 1:
            return sample(math.floor(y), x).lerp(sample(math.ceil(y), x), y % 1)
        if x % 1:
            return sample(y, math.floor(x)).lerp(sample(y, math.ceil(x)), x % 1)
        return shifted(int(y), int(x))

    centre = shifted(0, 0)
    return _pack((sample(y, x), centre) for y, x in _ring(radius))


def three_patch_lbp(images: Tensor, radius: int = 2, patch: int = 3, step: int = 5) -> Tensor:
    """Bit i is set where ring patch i is less like the central patch than patch i + `step` is.

    Args:
        images: (N, 1, H, W) in 0 to 1.
        radius: of the ring, in pixels. Patches are centred on the nearest whole pixel.
        patch: their odd side, in pixels.

    Returns:
        (N, H, W) uint8.

    >>> int(three_patch_lbp(torch.ones(1, 1, 8, 8)).max())
    0
    """
    distance = _patch_distances(images, radius, patch)
    to_centre = [distance(place, (0, 0)) for place in _ring(radius)]
    return _pack((to_centre[i], to_centre[(i + step) % _POINTS] + _MARGIN) for i in range(_POINTS))


def four_patch_lbp(
    images: Tensor, radii: tuple[int, int] = (4, 5), patch: int = 3, step: int = 1
) -> Tensor:
    """Bit i of four is set where pair i is less alike than the pair opposite.

    Args:
        images, patch: as in `three_patch_lbp`.
        radii: of the inner and the outer ring, in pixels.
        step: patch i of one ring is paired with patch i + `step` of the other.

    Returns:
        (N, H, W) uint8 below 16.

    >>> bool(four_patch_lbp(torch.rand(1, 1, 16, 16)).max() < 16)
    True
    """
    distance = _patch_distances(images, max(radii), patch)
    inner, outer = _ring(radii[0]), _ring(radii[1])
    pairs = [distance(inner[i], outer[(i + step) % _POINTS]) for i in range(_POINTS)]
    half = _POINTS // 2
    return _pack((pairs[i], pairs[i + half] + _MARGIN) for i in range(half))


def uniform_labels(codes: Tensor) -> Tensor:
    """Number the 58 codes with at most one run of set bits around the ring.

    Args:
        codes: uint8, from `lbp`.

    Returns:
        The same shape. All other codes get 58.

    >>> uniform_labels(torch.tensor([0, 0b01010101], dtype=torch.uint8)).tolist()
    [0, 58]
    """
    every = torch.arange(256, device=codes.device)
    bits = every[:, None] >> every[:_POINTS] & 1
    is_uniform = (bits != bits.roll(1, 1)).sum(1) <= 2
    labels = torch.where(is_uniform, is_uniform.cumsum(0) - 1, UNIFORM_BINS - 1)
    return labels.index_select(0, codes.flatten().int()).view_as(codes)


Offset = tuple[float, float]


def _ring(radius: float) -> list[Offset]:
    """Rows down and columns right, rounded so that those on the axes are whole."""
    angles = [math.tau * i / _POINTS for i in range(_POINTS)]
    return [(round(-radius * math.sin(a), 5), round(radius * math.cos(a), 5)) for a in angles]


def _shifter(images: Tensor, reach: int, border: int = 0) -> Callable[[int, int], Tensor]:
    """Gives (N, H + 2 border, W + 2 border) views, moved by up to `reach` rows and columns."""
    planes = pad(images.float(), (reach + border,) * 4, "replicate")[:, 0]
    height, width = (side + 2 * border for side in images.shape[-2:])
    return lambda y, x: planes.narrow(1, reach + y, height).narrow(2, reach + x, width)


def _patch_distances(images: Tensor, reach: int, patch: int) -> Callable[[Offset, Offset], Tensor]:
    """Gives (N, H, W) sums of squared differences between the patches at two offsets."""
    shifted = _shifter(images, reach, patch // 2)

    def distance(first: Offset, second: Offset) -> Tensor:
        total = (shifted(*map(round, first)) - shifted(*map(round, second))).square_()
        for axis in (1, 2):
            start, *others = total.unfold(axis, patch, 1).unbind(-1)
            total = sum(others, start)
        return total

    return distance


def _pack(pairs: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """Bit i is set where the first of pair i is at least the second."""
    # Comparing into floats is vectorised on a CPU, and comparing into bools is not.
    bits = (torch.ge(a, b, out=a.new_empty(a.shape)) for a, b in pairs)
    codes = next(bits)
    for place, bit in enumerate(bits, start=1):
        codes.add_(bit, alpha=2**place)
    return codes.byte()
