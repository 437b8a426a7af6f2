"""Images of mixed sizes as a few batches, since a batch is cropped much faster than its faces."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from rgbd_face.structures import Frames

# Larger batches fall out of the processor's cache, and are slower.
_VALUES_PER_PASS = 2**22
# What a tiny picture counts for, since its crop is no smaller than another's.
_LEAST_VALUES = 2**13

# One face's modalities, each (C, H, W) and all of one size.
Images = dict[str, Tensor]


def size_of(images: Images) -> tuple[int, int]:
    """Width and height."""
    _, height, width = next(iter(images.values())).shape
    return width, height


def alike(
    rows: Iterable[Images], band: Callable[[int], int] = int.bit_length
) -> Iterator[dict[int, Images]]:
    """Rows by position, in groups of one type whose sides are in one `band`: by default, octave."""
    groups: dict[Any, dict[int, Images]] = defaultdict(dict)
    values = 0
    for position, images in enumerate(rows):
        types = ((name, image.dtype) for name, image in images.items())
        groups[*types, *map(band, size_of(images))][position] = images
        values += max(_LEAST_VALUES, sum(image.numel() for image in images.values()))
        if values > _VALUES_PER_PASS:
            yield from groups.values()
            groups, values = defaultdict(dict), 0
    yield from groups.values()


def stacked(rows: list[Images], *, repeat_border: bool) -> Frames:
    """Padded to one size with what a crop would read beyond the image, so that no crop changes.

    That is holes in a map, and in colour either the border or black.
    """
    width, height = map(max, zip(*map(size_of, rows), strict=True))

    def padded(name: str, image: Tensor) -> Tensor:
        margins = (0, width - image.shape[2], 0, height - image.shape[1])
        mode = "replicate" if name == "rgb" and repeat_border else "constant"
        return pad(image, margins, mode) if any(margins) else image

    stacks: dict[str, Any] = {n: torch.stack([padded(n, row[n]) for row in rows]) for n in rows[0]}
    return Frames(**stacks, intrinsics=None)
