"""What a Kinect makes of an ideal picture. Every function works on the sensor's own pixels."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from rgbd_face.simulation.rendering import GAMMA
from rgbd_face.structures import Camera, Intrinsics

Sensor = Literal["kinect1", "kinect2"]

CAMERAS: dict[Sensor, Camera] = {
    # The v1 matches patches of dots, so its 640x480 depth has about half that resolution.
    "kinect1": Camera(
        Intrinsics(525, 525, 319.5, 239.5, 640, 480), Intrinsics(290, 290, 159.5, 119.5, 320, 240)
    ),
    "kinect2": Camera(
        Intrinsics(1060, 1060, 959.5, 539.5, 1920, 1080),
        Intrinsics(366, 366, 255.5, 211.5, 512, 424),
        translation=(-0.052, 0, 0),
    ),
}
DEPTH_RANGE = (0.5, 8.0)
# The v1's disparity at 1 m in its steps of 1/8 pixel: focal length 580, baseline 75 mm.
_DISPARITY = 8 * 580 * 0.075
# Infrared counts from a white wall at 1 m.
_INFRARED_COUNTS = 12_000


def _normal(like: Tensor, noise: torch.Generator) -> Tensor:
    return torch.randn(like.shape, generator=noise, device=like.device)


def develop(light: Tensor, grain: Tensor | float, noise: torch.Generator) -> Tensor:
    """(N, 3, H, W) linear light to uint8. `grain` is the noise in levels, of 255.

    After the gamma curve, shot noise is about the same size at every brightness.
    """
    levels = light.clamp(1e-6, 1).log_().div_(GAMMA).exp_().mul_(255)
    return levels.add_(_normal(levels, noise).mul_(grain)).clamp_(0, 255).round_().byte()


def _jump(depth: Tensor) -> Tensor:
    """How far each pixel is from the mean of its four neighbours: large only at outlines."""
    padded = F.pad(depth, (1, 1, 1, 1), mode="replicate")
    around = padded[..., 1:-1, 2:] + padded[..., 1:-1, :-2]
    return (around + padded[..., 2:, 1:-1] + padded[..., :-2, 1:-1]) / 4 - depth


def _in_range(measured: Tensor, valid: Tensor) -> Tensor:
    valid = valid & (measured >= DEPTH_RANGE[0]) & (measured <= DEPTH_RANGE[1])
    return (measured * 1000).round_().div_(1000).where(valid, 0)


def time_of_flight(
    depth: Tensor, infrared: Tensor, noise: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Kinect v2 and Azure Kinect: (N, 1, H, W) ideal maps to depth in metres and infrared counts.

    Noise grows as the return weakens. Weak returns are holes, and outlines are holes or fly.
    """
    signal = infrared * _INFRARED_COUNTS
    counts = (signal + _normal(signal, noise) * (9 + 0.4 * signal).sqrt()).round_().clamp_(1, 65535)
    spread = 0.001 + 0.08 * signal.clamp(min=1).rsqrt()
    jump = _jump(depth)
    outline = jump.abs() > 0.02 + 0.01 * depth
    measured = depth + spread * _normal(depth, noise) + jump * outline
    kept = ~outline | (_normal(depth, noise) > 1)
    return _in_range(measured, kept & (counts > 14) & (depth > 0)), counts


def structured_light(depth: Tensor, infrared: Tensor, noise: torch.Generator) -> Tensor:
    """Kinect v1: (N, 1, H, W) ideal maps to depth in metres, in steps that grow with its square.

    Outlines are ragged, and the projector, which is beside the lens, leaves shadows.
    """
    disparity = (_DISPARITY / depth).nan_to_num_(posinf=0)
    error = F.avg_pool2d(_normal(depth, noise), 3, stride=1, padding=1)
    measured = _DISPARITY / (disparity + 1.1 * error).round_()
    # A point is lit if nothing to its right lands left of it in the projector's picture.
    lit_at = torch.arange(depth.shape[-1], device=depth.device) - disparity / 16
    shadowed = lit_at > lit_at.flip(-1).cummin(-1).values.flip(-1) + 0.5
    ragged = (_jump(disparity).abs() > 2) & (_normal(depth, noise) > 0)
    faint = infrared < 0.002 * (1 + error)
    return _in_range(measured, ~(shadowed | ragged | faint))
