"""Depth and infrared moved onto the colour camera's pixels.

Each depth pixel is drawn as the small rectangle that it covers in the colour picture, so surfaces
have no gaps, and the nearest surface wins each pixel. What the depth camera cannot see stays 0.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from rgbd_face.structures import Camera, Intrinsics

# Stands for a hole, in metres. It loses to any surface, and is too large to blend unnoticed.
FAR = 1e9
# A blank canvas is nearer than that, so a hole never draws its infrared.
_EMPTY = FAR / 100
_EMPTY_BITS = int(torch.tensor(_EMPTY).view(torch.int32))
# Rectangles are this much larger than at rest, since parallax stretches a slanted surface.
OVERLAP = 1.2
# Neighbours whose depths differ by more than this fraction are not interpolated.
MAX_BLEND = 0.01
# Pixels that the colour camera would not see at any of these distances are never projected.
_VISIBLE_AT = (0.2, 0.5, 2.0, 100.0)


@dataclass(frozen=True, eq=False)
class Plan:
    """All that depends on the calibration alone, for the K depth pixels that colour can see.

    canvas: the grid drawn on: the colour grid, or a whole fraction of it near depth's own detail.
    pixels: (K,) positions in the flat depth picture.
    directions: (3, K) their rays, turned to the colour camera's axes.
    half_size: (2, K) half the width and height of their rectangles on the canvas.
    span: the most pixels that a rectangle can cover along a side.
    """

    canvas: Intrinsics
    pixels: Tensor
    directions: Tensor
    half_size: Tensor
    span: int


def _extent(position: Tensor) -> Tensor:
    """How far an (H, W) coordinate moves across one pixel; NaN at the rim of the lens."""
    down, across = torch.gradient(position)
    return (down.abs() + across.abs()).flatten()


@lru_cache(maxsize=4)
def plan_registration(camera: Camera, device: torch.device) -> Plan:
    if camera.color is None or camera.depth is None:
        raise ValueError("Registration needs both lenses.")
    color = camera.color
    shrink = max(1, round(color.fx / camera.depth.fx / 1.2))
    canvas = color.resized(-(-color.width // shrink), -(-color.height // shrink))
    rotation = torch.tensor(camera.rotation, dtype=torch.float32)
    directions = torch.einsum("ij,hwj->ihw", rotation, camera.depth.rays()).contiguous()
    offset = torch.tensor(camera.translation)[:, None, None]

    size = torch.zeros(2, directions[0].numel())
    for distance in _VISIBLE_AT:
        x, y = canvas.project_planes(*(directions * distance + offset))
        seen = (x > -8) & (x < canvas.width + 8) & (y > -8) & (y < canvas.height + 8)
        extent = torch.stack([_extent(x), _extent(y)]).nan_to_num_(0)
        size = extent.where(seen.flatten() & (extent > 0).all(0), size)
    pixels = size[0].nonzero()[:, 0]
    size = (size[:, pixels] * OVERLAP).clamp_(1, 16)
    return Plan(
        canvas=canvas,
        pixels=pixels.to(device),
        directions=directions.flatten(1)[:, pixels].to(device),
        half_size=(size / 2).to(device),
        span=int(size.max().ceil()) if len(pixels) else 0,
    )


def _lines(centre: Tensor, half: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The first canvas line that each rectangle covers, and how many more it covers, as int32.

    Lines count from 1. Whatever falls outside goes to the border lines 0 and `length + 1`.
    """
    centre = centre.nan_to_num_(-99).add_(1)
    first = (centre - half).ceil_().clamp_(0, length + 1).int()
    return first, centre.add_(half).clamp_(0, length + 1).int().sub_(first)


def _draw(values: Tensor, x: Tensor, y: Tensor, plan: Plan, empty: int) -> Tensor:
    """(N, K) values as rectangles on an (N, 1, h, w) canvas, keeping the least at each pixel."""
    height, pitch = plan.canvas.height, plan.canvas.width + 2
    canvas = values.new_full((len(values), (height + 2) * pitch), empty)
    left, wider = _lines(x, plan.half_size[0], plan.canvas.width)
    top, taller = _lines(y, plan.half_size[1], height)
    corner = left.add_(top, alpha=pitch)
    # Most rectangles are within 2x2 pixels, which this goes round.
    across, down = wider.clamp(max=1), taller.clamp(max=1)
    index = torch.empty_like(corner, dtype=torch.int64)
    for steps, size in ((across, 1), (down, pitch), (across, -1), (down, -pitch)):
        canvas.scatter_reduce_(1, index.copy_(corner), values, "amin")
        corner.add_(steps, alpha=size)
    # The ever fewer larger ones get one more row and column at a time.
    corner += torch.arange(len(values), device=corner.device)[:, None] * canvas.shape[1]
    rest = [part.flatten() for part in (values, corner, wider, taller)]
    for line in range(2, plan.span):
        if canvas.device.type == "cpu":  # A GPU draws the others again sooner than it counts them.
            larger = rest[2].maximum(rest[3]).sub_(line - 1).relu_().nonzero()[:, 0]
            rest = [part.index_select(0, larger) for part in rest]
        values, corner, wider, taller = rest
        for column, row in {cell for n in range(line + 1) for cell in ((n, line), (line, n))}:
            index = wider.clamp(max=column).add_(taller.clamp(max=row), alpha=pitch).add_(corner)
            canvas.view(-1).scatter_reduce_(0, index.long(), values, "amin")
    return canvas.view(-1, 1, height + 2, pitch)[..., 1:-1, 1:-1]


def _zero_from(values: Tensor, limit: float) -> Tensor:
    return torch.threshold_(values.neg_(), -limit, -0.0).neg_()


def _register(depth: Tensor, ir: Tensor | None, camera: Camera, plan: Plan) -> list[Tensor]:
    """Views of the canvas: depth with `_EMPTY` at holes, and infrared if there is any."""
    pixels = plan.pixels.expand(len(depth), -1)
    distance = torch.threshold_(depth.flatten(1).gather(1, pixels), 0, FAR)
    x, y, z = (
        (distance * direction).add_(offset)
        for direction, offset in zip(plan.directions, camera.translation, strict=True)
    )
    x, y = plan.canvas.project_planes(x, y, z)
    # Positive floats sort as their bits do, and a minimum of integers is several times as fast.
    if ir is None:
        return [_draw(z.view(torch.int32), x, y, plan, _EMPTY_BITS).view(torch.float32)]
    # With depth in the upper half, the nearest surface carries its infrared along.
    pairs = torch.view_as_real(torch.complex(ir.flatten(1).gather(1, pixels), z))
    drawn = _draw(pairs.view(torch.int64)[..., 0], x, y, plan, _EMPTY_BITS << 32)
    return [*reversed(drawn[..., None].view(torch.float32).unbind(-1))]


def enlarge(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, C, h, w) to (N, C, *size) with no value that was not there."""
    return maps if maps.shape[-2:] == size else interpolate(maps, size, mode="nearest-exact")


def enlarge_depth(depth: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, 1, h, w) metres to (N, 1, *size): smooth along a surface, and sharp at its edges.

    >>> enlarge_depth(torch.tensor([[[[1.0, 3.0]]]]), (1, 4))[0, 0, 0]
    tensor([1., 1., 3., 3.])
    """
    if depth.shape[-2:] == size:
        return depth
    # In place: on a CPU, fresh memory of this size costs more than the arithmetic.
    nearest = enlarge(depth, size)
    change = interpolate(torch.threshold(depth, 0, FAR), size, mode="bilinear")
    change = torch.threshold_(change.div_(nearest).sub_(1), -MAX_BLEND, 0)
    return nearest.addcmul_(nearest, _zero_from(change, MAX_BLEND))


def register(
    depth: Tensor, camera: Camera, ir: Tensor | None = None, coarse: bool = False
) -> tuple[Tensor, Tensor | None]:
    """Move depth, and infrared with it, onto the colour camera's pixels.

    Args:
        depth: (N, 1, h, w) float32 metres on the depth camera's pixels.
        camera: both lenses, and the pose between them.
        ir: (N, 1, h, w) float32.
        coarse: the result may stay a whole number of times smaller, with all the sensor's detail.

    Returns:
        (N, 1, H, W) distance along the colour camera's axis, with 0 where nothing was measured,
        and the infrared if any was given.

    >>> lens = Intrinsics(50, 50, 15.5, 15.5, 32, 32)
    >>> camera = Camera(lens.resized(64, 64), lens, translation=(0, 0, -0.5))
    >>> register(torch.full((1, 1, 32, 32), 8.0), camera)[0].unique()
    tensor([7.5000])
    """
    plan = plan_registration(camera, depth.device)
    # One frame's arrays fit in a processor's cache, and a batch's do not.
    step = 1 if depth.device.type == "cpu" else max(1, len(depth))
    parts = [
        _register(depth[rows], None if ir is None else ir[rows], camera, plan)
        for rows in (slice(start, start + step) for start in range(0, len(depth) or 1, step))
    ]
    depth, *infrared = (torch.cat(pieces) for pieces in zip(*parts, strict=True))
    depth, ir = _zero_from(depth, _EMPTY), next(iter(infrared), None)

    assert camera.color is not None
    size = (camera.color.height, camera.color.width)
    times = size[1] // plan.canvas.width
    if coarse and size == (plan.canvas.height * times, plan.canvas.width * times):
        return depth, ir
    return enlarge_depth(depth, size), None if ir is None else enlarge(ir, size)
