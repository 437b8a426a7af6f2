"""Principal component analysis, on which every whitening and subspace here is built."""

import torch
from torch import Tensor

# Time grows with the cube of this, and the leading axes have settled well before it.
MOST_SAMPLES = 2048
# An axis with less than this share of the first one's power is rounding error.
_NOISE = 1e-10


def spread_rows(count: int, most: int = MOST_SAMPLES) -> Tensor:
    """Evenly spaced row numbers.

    Args:
        count: how many rows there are.
        most: how many to take at most.

    Returns:
        (min(count, most),) int64 on the CPU.

    >>> spread_rows(10, most=4).tolist()
    [0, 2, 5, 7]
    """
    kept = min(count, most)
    return torch.arange(kept) * count // max(kept, 1)


def principal_axes(
    vectors: Tensor, most: int | None = None, samples: int = MOST_SAMPLES
) -> tuple[Tensor, Tensor]:
    """The directions in which vectors spread most (Pearson 1901). They are not centred here.

    Args:
        vectors: (N, D).
        most: how many axes to keep. There are never more than the rank.
        samples: how many of the rows, evenly spaced, to look at.

    Returns:
        (D, K) unit axes, strongest first, and the (K,) root mean square along each.

    >>> principal_axes(torch.tensor([[3.0, 0], [-3, 0]]))[1]
    tensor([3.])
    """
    sample = vectors[spread_rows(len(vectors), samples)].double()
    # The smaller of the two products has the same eigenvalues, and is quicker to solve.
    is_wide = sample.shape[1] > len(sample)
    power, axes = torch.linalg.eigh(sample @ sample.T if is_wide else sample.T @ sample)
    kept = min(most or len(power), int((power > power[-1] * _NOISE).sum()))
    lengths, axes = power.flip(0)[:kept].sqrt(), axes.flip(1)[:, :kept]
    axes = sample.T @ axes / lengths if is_wide else axes
    return axes.to(vectors.dtype), (lengths / len(sample) ** 0.5).to(vectors.dtype)


def pca_whitening(vectors: Tensor, most: int, strength: float) -> tuple[Tensor, Tensor]:
    """Centre vectors, project them on their principal axes, and even out the variances.

    Args:
        vectors: (N, D).
        most: how many components to keep.
        strength: 0 leaves the variances as they are, and 1 makes them all 1.

    Returns:
        `mean` (D,) and `projection` (D, K), to apply as `(vectors - mean) @ projection`.

    >>> points = torch.tensor([[3.0, 0], [-3, 0], [0, 1], [0, -1]])
    >>> mean, projection = pca_whitening(points, most=2, strength=1)
    >>> ((points - mean) @ projection).square().mean(0)
    tensor([1.0000, 1.0000])
    """
    sample = vectors[spread_rows(len(vectors))]
    mean = sample.double().mean(0).to(vectors.dtype)
    axes, spread = principal_axes(sample - mean, min(most, max(1, len(sample) - 1)))
    return mean, axes / spread**strength
