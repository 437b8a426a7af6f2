"""Hair, beards and glasses. `habit` is a person's own stream, and `day` varies it by session."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rgbd_face.simulation.face_paint import Painter
from rgbd_face.simulation.head_shape import AXIS_Z, EYE_X, EYE_Y, MOUTH_Y, ramp
from rgbd_face.simulation.randomness import floats

_BEARD_ODDS = {"none": 0.5, "stubble": 0.24, "moustache": 0.07, "goatee": 0.07, "full": 0.12}


def paint_beard(painter: Painter, habit: Generator, day: Generator, hair: np.ndarray) -> None:
    style = habit.choice(list(_BEARD_ODDS), p=list(_BEARD_ODDS.values()))
    if style == "none":
        return
    side, y = painter.side, painter.y
    moustache = ramp(painter.spot(0, -20, 29, 7), 0.25, 0.6)
    cheek_line = habit.uniform(-38, -22) + 42 * ramp(side, 30, 78)
    jaw = ramp(y - cheek_line, 6, -10) * ramp(painter.z, 10, 35) * ramp(y, -100, -82)
    jaw *= 1 - ramp(painter.spot(0, MOUTH_Y - 2, 29, 13), 0.2, 0.45)
    whole = moustache.maximum(jaw)
    grown = {"moustache": moustache, "goatee": whole * ramp(side, 36, 26), "full": whole}
    cover = day.uniform(0, 0.3) * whole
    if style in grown:
        cover = cover.maximum(day.uniform(0.5, 0.9) * grown[style])
    painter.coat(hair, (cover * (1 + 0.15 * painter.grain(day, 90, 100))).clamp_(0, 1))


def paint_glasses(painter: Painter, habit: Generator, day: Generator) -> None:
    """A quarter of people own glasses, and wear them on most days."""
    if habit.random() > 0.25 or day.random() > 0.7:
        return
    width, height, power = habit.uniform(22, 26), habit.uniform(13, 19), habit.uniform(2.2, 5)
    across, up = (painter.side - EYE_X - 1).abs(), (painter.y - EYE_Y + 2).abs()
    outside = (((across / width) ** power + (up / height) ** power) ** (1 / power) - 1) * height
    rims = ramp(outside.abs(), habit.uniform(1.6, 3), 0.6) * painter.front
    bar = ramp((painter.y - EYE_Y - 5).abs(), 3, 1) * (outside > 0) * (painter.z > 0)
    painter.coat((0.6, 0.63, 0.68, 0.5), day.uniform(0.03, 0.2) * (outside < 0) * painter.front)
    painter.coat((*habit.uniform(0.05, 0.25, 3), 0.15), rims.maximum(bar))


def grow_hair(
    painter: Painter, habit: Generator, day: Generator, hair: np.ndarray, long: bool | None = None
) -> Tensor:
    """Paint the hair, and return how far it stands off the head: (3, h, w) in mm.

    Give `long` for someone whose hair is known from a portrait, which also shows any fringe.
    """
    x, y, z = painter.x, painter.y, painter.z
    invented = long is None
    long = habit.random() < 0.4 if invented else long
    bald = habit.random() < 0.1 and invented and not long
    loose = long and day.random() < 0.7
    angle = torch.atan2(painter.side, z - AXIS_Z)

    hairline = habit.normal(103, 7) + habit.uniform(-8, 10) * ramp(painter.side, 10, 45)
    if invented:
        fall = max(habit.normal(2, 10) + day.normal(0, 8), 0)
        hairline -= fall * (1 + (habit.normal(0, 0.5) + day.normal(0, 0.4)) * x / 50)
    hairline = hairline.clamp_(min=62).lerp(y.new_tensor(40), ramp(angle, 0.65, 1.25))
    inside = y - hairline + 85 * ramp(angle, 1.7, 2.3)  # Millimetres from the edge of the hair.
    if loose:
        lowest, edge = habit.uniform(-150, -60) + day.normal(0, 10), day.uniform(1.05, 1.25)
        inside = inside.maximum(torch.minimum(70 * (angle - edge), y - lowest))
    cover = ramp(inside + 2 * painter.grain(day, 8, 70), -4, 4)
    if bald:
        cover *= 0.8 * ramp(y, 95, 65)
    strands = day.normal(1, 0.06) + 0.13 * painter.grain(day, 7, 100)
    painter.coat(floats(hair, x.device)[:, None, None] * strands, cover)

    bulk = (2 if bald else habit.uniform(6, 17)) * day.uniform(0.65, 1.35)
    thickness = bulk * ramp(inside, -3, 25) * (1 + 0.2 * painter.grain(day, 6, 9))
    radial = torch.stack([x, (y - 50).clamp(min=0), z - AXIS_Z])
    radius = radial.square().sum(0).sqrt()
    if loose:  # It hangs straight down from the widest part of the skull, over the ears.
        thickness += (80 - radius) * ramp(inside, 4, 24) * ramp(y, 60, 40)
    return radial * (thickness / radius)
