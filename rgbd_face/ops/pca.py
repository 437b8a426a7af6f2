"""The directions in which a set of vectors spreads most."""

import torch
from torch import Tensor

# Time grows with the cube of this, and the leading axes have settled well before it.
MOST_SAMPLES = 2048
# An axis with less than this share of the first one's power is rounding error.
_NOISE = 1e-10


def spread_rows(count: int) -> Tensor:
    """At most `MOST_SAMPLES` row numbers below `count`, evenly spaced, on the CPU."""
    kept = min(count, MOST_SAMPLES)
    return torch.arange(kept) * count // max(kept, 1)


def principal_axes(vectors: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """(N, D) -> (D, K) unit axes, strongest first, and the (K,) root mean square along each.

    K is `most`, or the rank if that is less. The vectors are not centred here.

    >>> principal_axes(torch.tensor([[3.0, 0], [-3, 0]]), most=2)[1]
    tensor([3.])
    """
    sample = vectors[spread_rows(len(vectors))].double()
    power, mixes = torch.linalg.eigh(sample @ sample.T)
    kept = min(most, int((power > power[-1] * _NOISE).sum()))
    lengths = power.flip(0)[:kept].sqrt()
    axes = sample.T @ mixes.flip(1)[:, :kept] / lengths
    return axes.to(vectors.dtype), (lengths / len(sample) ** 0.5).to(vectors.dtype)
