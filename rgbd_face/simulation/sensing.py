"""Giving a window, rendered at one size, the sharpness and noise of the sensor pixels under it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rgbd_face.simulation.rendering import Canvas
from rgbd_face.simulation.sensors import CAMERAS, Sensor, develop, structured_light, time_of_flight
from rgbd_face.structures import Frames


@dataclass(frozen=True, eq=False)
class Exposure:
    """(N, 3) `gain` per colour, (N, 2) x and y `blur` in sensor pixels, and `grain` in levels."""

    gain: Tensor
    blur: Tensor
    grain: float


def _weights(offsets: Tensor, width: Tensor) -> Tensor:
    """(N, 1, S, S) Gaussian resampling matrices from (N, S, S) offsets and (N,) widths."""
    exponent = -0.5 * (offsets / width[:, None, None]) ** 2
    weights = (exponent - exponent.amax(-1, keepdim=True)).clamp_(min=-20).exp_()
    return (weights / weights.sum(-1, keepdim=True))[:, None]


def _take(maps: Tensor, index: Tensor) -> Tensor:
    """The (N, S) rows and columns of (N, 1, S, S) maps."""
    rows = maps.gather(2, index[:, None, :, None].expand_as(maps))
    return rows.gather(3, index[:, None, None, :].expand_as(maps))


def sense_windows(
    canvas: Canvas, sensor: Sensor, exposure: Exposure, noise: torch.Generator
) -> Frames:
    """Resample each window to the sensor's pixels, measure there, and resample back.

    The sensor's pixels fill the top left corner of a tensor of the window's size, so windows at
    every distance stay in one batch.
    """
    view, camera = canvas.viewpoint, CAMERAS[sensor]
    assert view.windows is not None
    assert camera.depth is not None
    size = view.window_size
    centres = torch.arange(size, device=view.windows.device) + 0.5
    pitch = size / view.windows[:, 2]  # Window pixels per colour pixel.

    step = pitch.clamp(min=1)
    offsets = centres[:, None] * step[:, None, None] - centres
    across, down = (_weights(offsets, (blur * pitch).clamp(min=0.45)) for blur in exposure.blur.T)
    light = down @ canvas.colour @ across.mT * exposure.gain[..., None, None]
    # Where several sensor pixels share a window pixel, their noise averages out.
    levels = develop(light, exposure.grain * (pitch / step)[:, None, None, None], noise)
    enlarge = (1 - offsets.mT.abs() / step[:, None, None]).clamp_(min=0)[:, None]
    enlarge /= enlarge.sum(-1, keepdim=True)
    rgb = (enlarge @ levels.float() @ enlarge.mT).round_().byte()

    step = (pitch * view.lens.fx / camera.depth.fx).clamp(min=1)[:, None]
    sampled, enlarged = (centres * step).long().clamp_(max=size - 1), (centres / step).long()
    ideal = _take(canvas.depth, sampled), _take(canvas.infrared, sampled)
    if sensor == "kinect1":
        return Frames(rgb, _take(structured_light(*ideal, noise), enlarged))
    depth, infrared = time_of_flight(*ideal, noise)
    return Frames(rgb, _take(depth, enlarged), _take(infrared, enlarged))
