"""Local entropy, from sliding histograms.

A window of n pixels has entropy log n - S / n, where S sums c log c over the counts c of its grey
levels. Several counts share each 64-bit word, so one addition moves them all, and S is read from
a table, 16 bits at a time.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from rgbd_face.ops.rank_filters import window_sums

# Words of histogram per pass. On a CPU they must stay in its cache.
_CPU_CHUNK, _GPU_CHUNK = 2**17, 2**23


def local_entropy(
    images: Tensor, window: int = 9, valid: Tensor | None = None, levels: int = 256
) -> Tensor:
    """Entropy in bits of the square window around each pixel.

    Args:
        images: (N, C, H, W) uint8.
        window: its odd side, in pixels.
        valid: (N, C, H, W) bool. False pixels, like those past the border, are not counted.
        levels: every valid pixel is below this. Fewer take less time.

    Returns:
        (N, C, H, W) float32.

    >>> local_entropy(torch.tensor([[[[0, 9]]]], dtype=torch.uint8), window=3)
    tensor([[[[1., 1.]]]])
    """
    if images.dtype != torch.uint8 or window % 2 == 0 or window**2 >= 2**15:
        raise ValueError("Entropy takes uint8 images and an odd window of up to 181.")
    if images.numel() == 0:
        return images.float()
    # Fixed point keeps the sums exact, so that a flat region is exactly 0.
    counts = torch.arange(window**2 + 1, dtype=torch.float64, device=images.device)
    scale = 2**30 / max(window**2 * math.log2(window**2), 1)
    c_log_c = (torch.xlogy(counts, counts) / math.log(2) * scale).round().int()

    counted = torch.ones_like(images) if valid is None else valid.byte()
    # One more column on the left is what the first window of each row drops.
    margins = (window // 2 + 1, *[window // 2] * 3)
    grey, counted = (pad(planes.flatten(0, 1), margins) for planes in (images * counted, counted))
    total = _sum_over_levels(grey, counted, window, levels, c_log_c)
    present = window_sums(window_sums(counted[..., 1:], window, 1).int(), window, 2).flatten()
    entropy = (c_log_c.index_select(0, present) - total) / present.clamp(min=1)
    return entropy.div_(scale).view(images.shape)


def _sum_over_levels(
    grey: Tensor, counted: Tensor, window: int, levels: int, table: Tensor
) -> Tensor:
    """(P, H + window - 1, W + window) uint8 -> (P * H * W,): `table` summed over the counts."""
    bits = 8 if window**2 < 2**7 else 16
    if bits == 8:
        table = (table[:, None] + pad(table, (0, 256 - len(table)))).flatten()
    lanes = 64 // bits
    most = math.ceil(levels / lanes)
    rows = max(1, (_GPU_CHUNK if grey.is_cuda else _CPU_CHUNK) // (grey.shape[2] * most))
    planes = max(1, rows // grey.shape[1])
    word, lane = grey >> (lanes.bit_length() - 1), grey & (lanes - 1)

    sums = []
    for part in zip(*(x.split(planes) for x in (word, lane * bits, counted)), strict=True):
        where, shift, one = (x.long() for x in part)
        # Words above the brightest pixel stay empty. A GPU would have to stop to be asked.
        words = int(part[0].max()) + 1 if grey.is_cpu else most
        upright = (x.unfold(1, window, 1).split(rows, dim=1) for x in (where, one << shift))
        for places, ones in zip(*upright, strict=True):
            columns = ones.new_zeros(*ones.shape[:3], words).scatter_add_(3, places, ones)
            # A running total may spill from one count into the next, and the difference undoes it.
            running = columns.cumsum_(2)
            windows = running[:, :, window:] - running[:, :, :-window]
            entries = windows.view(torch.int16).flatten(0, 2).long()
            terms = table.expand(len(entries), -1).gather(1, entries)
            sums.append(terms.sum(1, dtype=torch.int32))
    return torch.cat(sums)
