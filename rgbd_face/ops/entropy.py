"""Local entropy, with no histograms.

A window of n pixels has entropy log n - S / n, where S sums c log c over the counts c of its grey
levels. Sliding by one pixel adds a column and drops one, and each of those pixels changes S by an
amount that depends only on how many of the others equal it. Laying all the images end to end in
one stream turns those counts into comparisons of shifted copies, and S into a running sum.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

_ABSENT = -1
# Pixels per pass. On a CPU the shifted copies must stay in its cache.
_CPU_CHUNK, _GPU_CHUNK = 2**15, 2**22


def local_entropy(images: Tensor, window: int = 9, valid: Tensor | None = None) -> Tensor:
    """Entropy in bits of the square window around each pixel.

    Args:
        images: (N, C, H, W) uint8.
        window: its odd side, in pixels.
        valid: (N, C, H, W) bool. False pixels, like those past the border, are not counted.

    Returns:
        (N, C, H, W) float32.

    >>> local_entropy(torch.tensor([[[[0, 9]]]], dtype=torch.uint8), window=3)
    tensor([[[[1., 1.]]]])
    """
    if images.dtype != torch.uint8 or window % 2 == 0:
        raise ValueError("Entropy takes uint8 images and an odd window.")
    if images.numel() == 0:
        return images.float()
    height, width = images.shape[-2:]
    levels = images.short() if valid is None else images.short().masked_fill(~valid, _ABSENT)
    levels = pad(levels, (0, window // 2, 0, window // 2), value=_ABSENT)
    planes = levels.flatten(0, 1)
    chunk = max(1, (_GPU_CHUNK if images.is_cuda else _CPU_CHUNK) // planes[0].numel())

    # Fixed point keeps the running sum exact, so that a flat region is exactly 0.
    counts = torch.arange(window**2 + 1, dtype=torch.float64)
    exact = torch.xlogy(counts, counts) / torch.tensor(2.0, dtype=torch.float64).log()
    scale = 2**30 / max(float(exact[-1]), 1)
    c_log_c = (exact * scale).round().int().to(images.device)

    entropy = torch.cat([_stream_entropy(part, window, c_log_c) for part in planes.split(chunk)])
    return entropy.view(levels.shape)[..., :height, :width] / scale


def _stream_entropy(planes: Tensor, window: int, c_log_c: Tensor) -> Tensor:
    """(P, H, W) int16 with absent margins -> flat entropy in the units of `c_log_c`."""
    pitch, length, radius = planes.shape[-1], planes.numel(), window // 2
    lead = (radius + 1) * (pitch + 1)  # Far enough back that the first window is empty.
    reach = (3 * radius + 1) * (pitch + 1)
    stream = pad(planes.flatten(), (lead + reach, reach), value=_ABSENT)
    steps = lead + length

    def shifted(top: int, rows: int, left: int, count: int) -> Tensor:
        """(rows, count) view: the pixels `top` or more rows below, and `left` to the right."""
        return stream.as_strided((rows, count), (pitch, 1), reach + top * pitch + left)

    def column_gain(column: int, toward: int) -> Tensor:
        """What the window's edge column adds to S, given the others, which lie `toward` (+-1)."""
        span = steps + 2 * radius * pitch
        pixel = shifted(-radius, 1, column, span)
        # matches[2 radius + d]: how many pixels of the other columns, d rows below, are equal.
        matches = stream.new_zeros(2 * window - 1, span)
        equal = torch.empty_like(matches)
        for step in range(1, window):
            others = shifted(-3 * radius, len(matches), column + toward * step, span)
            matches += torch.eq(others, pixel, out=equal)
        above = equal[: 2 * radius]
        torch.eq(shifted(-3 * radius, len(above), column, span), pixel, out=above)
        count = matches[2 * radius :].sum(0, dtype=torch.int16)
        gain = increments.index_select(0, count[:steps].int())
        for row in range(1, window):
            count += matches[2 * radius - row] + above[-row] - matches[-row]
            gain += increments.index_select(0, count[row * pitch :][:steps].int())
        return gain

    increments = c_log_c.diff()
    change = column_gain(radius, -1) - column_gain(-radius - 1, 1)
    total = change.cumsum(0, dtype=torch.int32)[lead:] + c_log_c[-1]

    # Absent pixels were counted as one more grey level; take it out again.
    entering = (shifted(-radius, window, radius, steps) != _ABSENT).sum(0, dtype=torch.int32)
    leaving = pad(entering, (window, 0))[:steps]
    present = (entering - leaving).cumsum(0, dtype=torch.int32)[lead:]
    ceiling = c_log_c + c_log_c.flip(0)
    return (ceiling.index_select(0, present) - total) / present.clamp(min=1)
