"""Whether a head shows its face, and where, judged without a network.

There are two signs, and each has its own blind spot. A jaw juts out over the neck, as the back of
a head does not, though a bob of hair does. Eyes are two dark spots in lighter skin, as curls can
be by chance. So a face must show both, in their places, unless there is no picture to find eyes in.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d

from rgbd_face.detection.base import rising
from rgbd_face.detection.lighting import colour_patches, infrared_patches
from rgbd_face.ops.roi import pick_grid
from rgbd_face.structures import Frames

# Lengths are in centimetres. The patch is a square of this side, hung from the crown by the middle
# of its top, with two samples to the centimetre.
_SIDE = 32
# Where the jaw's edge and the eyes may be: to either side of the crown, and below it.
_JAW_REACH, _JAW_ROWS = 4, range(16, 25)
_EYE_REACH, _EYE_ROWS = 5, range(6, 17)
# The strength of each sign at which it counts for nothing, and for certain.
_JUT, _EYE_CONTRAST = (1.7, 3.7), (0.1, 0.7)
# The same for where the jaw is from the eyes.
_JAW_ASIDE, _JAW_BELOW = (6.5, 3.5), (3, 6)
# How far below the crown the eyes, the middle of the face and the jaw usually are, and how far the
# middle moves, across and down, with each sign that is found elsewhere.
_USUAL_EYES, USUAL_MIDDLE, _USUAL_JAW = 10.3, 12.9, 19.0
_EYE_PULL, _JAW_PULL = (0.22, 0.45), (0.55, 0.38)


def judge_faces(
    frames: Frames, frame: Tensor, crown: Tensor, distance: Tensor, focal: float
) -> tuple[Tensor, Tensor]:
    """(K,) `facing`, and (K, 2) metres from each crown to the middle of its face."""
    assert frames.depth is not None
    square = crown.new_tensor([-0.5, 0, 0.5, 1]) * _SIDE / 100
    boxes = crown.repeat(1, 2) + square * (focal / distance)[:, None]
    depth = pick_grid(frames.depth, frame, boxes / frames.depth_step, 2 * _SIDE, 2 * _SIDE)
    jut, jaw = _find_jaw(depth, distance)
    facing = rising(jut, *_JUT)
    shift = (jaw - jaw.new_tensor([0, _USUAL_JAW])) * jaw.new_tensor(_JAW_PULL)
    shift *= rising(jut, 1, 2)[:, None]
    if (grey := _grey_patches(frames, frame, boxes)) is not None:
        contrast, eyes = _find_eyes(grey)
        facing = facing.minimum(rising(contrast, *_EYE_CONTRAST))
        aside, below = (jaw - eyes).unbind(1)
        facing *= rising(aside.abs(), *_JAW_ASIDE) * rising(below, *_JAW_BELOW)
        pull = eyes.new_tensor(_EYE_PULL) * rising(facing, 0.2, 0.5)[:, None]
        shift += (eyes - eyes.new_tensor([0, _USUAL_EYES])) * pull
    middle = shift + shift.new_tensor([0, USUAL_MIDDLE])
    return facing, middle / 100


def _grey_patches(frames: Frames, frame: Tensor, boxes: Tensor) -> Tensor | None:
    """(K, 1, _SIDE, _SIDE) from colour, or from infrared where that is dark or absent."""
    patches = None if frames.ir is None else infrared_patches(frames, frame, boxes, 2 * _SIDE)
    if frames.rgb is not None:
        colour, dark = colour_patches(frames.rgb, frame, boxes, 2 * _SIDE)
        patches = colour if patches is None else patches.where(dark[:, None, None, None], colour)
    # Red and green carry the contrast of skin of every shade; blue is mostly noise.
    return None if patches is None else avg_pool2d((patches[:, :1] + patches[:, 1:2]) / 2, 2)


def _find_jaw(depth: Tensor, distance: Tensor) -> tuple[Tensor, Tensor]:
    """How far the jaw stands before the line from brow to neck, whatever the tilt, and where."""
    relief = (depth - distance[:, None, None, None]) * 100
    valid = (depth > 0) & (relief.abs() < 25)
    middle = slice(_SIDE - 2 * _JAW_REACH - 5, _SIDE + 2 * _JAW_REACH + 5)

    def level(offset: int, height: int) -> Tensor:
        """(K, rows, columns) mean relief of a box 5 wide, `offset` below each place tried."""
        rows = slice(2 * (_JAW_ROWS[0] + offset), 2 * (_JAW_ROWS[-1] + offset + height))
        sums = avg_pool2d(
            torch.cat([relief * valid, valid], 1)[..., rows, middle], (2 * height, 10), 2
        )
        return (sums[:, 0] / sums[:, 1]).where(sums[:, 1] > 0.3, torch.nan)

    brow, jaw, neck = level(-12, 4), level(-1, 2), level(4, 3)
    return _peak((brow.lerp(neck, 10 / 15.5) - jaw).nan_to_num(-10), _JAW_REACH, _JAW_ROWS, 0.4)


def _find_eyes(grey: Tensor) -> tuple[Tensor, Tensor]:
    """How much darker both eyes are than brow, bridge and cheeks, over the local contrast."""
    kernels = _eye_kernels().to(grey.device)
    left = _SIDE // 2 - _EYE_REACH - 5
    light = (grey[..., _EYE_ROWS[0] - 4 : _EYE_ROWS[-1] + 8, left:-left] + 15).log()
    light = light - light[..., :1, :1]  # Small values keep the variance below precise.
    sums, squares = conv2d(light, kernels), conv2d(light.square(), kernels[:1])
    spread = ((squares - sums[:, :1].square()).clamp(min=0) + 0.03**2).sqrt()
    weakest = (sums[:, 1:] / spread).unflatten(1, (3, 5)).amin(2).amax(1)
    return _peak(weakest, _EYE_REACH, _EYE_ROWS, 0.1)


@cache
def _eye_kernels() -> Tensor:
    """(16, 1, 12, 10): a window, then five contrasts for each of a face straight on and turned."""
    y, x = torch.meshgrid(torch.arange(12.0) - 3.5, torch.arange(10.0) - 4.5, indexing="ij")

    def spot(across: float, down: float, width: float, height: float) -> Tensor:
        weights = (-((x - across) / width).square() / 2 - ((y - down) / height).square() / 2).exp()
        return weights / weights.sum()

    kernels = [spot(0, 2, 3, 4)]
    for gap, nose in ((3.1, 0.0), (2.5, -0.5), (2.5, 0.5)):
        eyes = [spot(side * gap, 0, 1, 0.7) for side in (-1, 1)]
        kernels += [spot(side * gap, 3.2, 1, 0.8) - eyes[side > 0] for side in (-1, 1)]
        kernels += [spot(nose, 0.5, 0.6, 1) - eye for eye in eyes]
        kernels.append(spot(0, -3, 2, 0.6) - (eyes[0] + eyes[1]) / 2)
    return torch.stack(kernels)[:, None]


def _peak(values: Tensor, reach: int, rows: range, softness: float) -> tuple[Tensor, Tensor]:
    """The highest of (K, rows, 2 * reach + 1) and its (K, 2) place, softly so as not to jitter."""
    weights = (values.flatten(1) / softness).softmax(1).view_as(values)
    x = (weights.sum(1) * torch.arange(-reach, reach + 1, device=values.device)).sum(1)
    y = (weights.sum(2) * torch.arange(rows.start, rows.stop, device=values.device)).sum(1)
    return values.amax((1, 2)), torch.stack([x, y], dim=1)
