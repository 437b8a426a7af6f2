"""Typical calibrations of each sensor, for recordings that come without their own."""

import math
from dataclasses import replace
from typing import NamedTuple

from rgbd_face.sources.calibration import (
    AZURE_DEPTH_MODES,
    KINECT_V2_COLOR,
    KINECT_V2_DEPTH,
    Size,
    same_shape,
)
from rgbd_face.structures import Camera, Intrinsics

_VGA, _HD = (640, 480), (1280, 720)
# OpenCV's order. Rounded from real units: two of each kind.
_V2_COLOR_DISTORTION = (0.058, -0.068, 0, 0, 0.016)
_V2_DEPTH_DISTORTION = (0.1, -0.29, 0, 0, 0.11)
_AZURE_COLOR_DISTORTION = (0.33, -2.49, 0, 0, 1.45, 0.21, -2.3, 1.37)
_AZURE_DEPTH_DISTORTION = (0.565, -0.007, 0, 0, -0.002, 0.908, 0.106, -0.01)
_AZURE_TILT = 0.09  # radians by which the depth camera looks down


class Nominal(NamedTuple):
    """A sensor's camera for un-mirrored pictures, and whether its software mostly mirrors them."""

    sensor: str
    camera: Camera
    mirrored: bool = False


def _lens(focal: float, full: Size, size: Size, distortion: tuple[float, ...] = ()) -> Intrinsics:
    """With `focal` in pixels of pictures of the `full` size."""
    return Intrinsics(
        focal, focal, (full[0] - 1) / 2, (full[1] - 1) / 2, *full, distortion
    ).resized(*size)


def nominal_lens(size: Size) -> Intrinsics | None:
    """For pictures on one grid, where their shape tells a Kinect's."""
    for full, focal in {KINECT_V2_COLOR: 1060, KINECT_V2_DEPTH: 366, _VGA: 525}.items():
        if same_shape(size, full):
            return _lens(focal, full, size)
    return _azure_depth(size) if size in AZURE_DEPTH_MODES else None


def _azure_depth(size: Size) -> Intrinsics:
    _, side, left, top = AZURE_DEPTH_MODES[size]
    focal, centre = 0.493 * side, 0.505 * side
    return Intrinsics(
        focal, focal, centre - left, centre - top, *size, _AZURE_DEPTH_DISTORTION, 1.7
    )


def _azure(color: Size, depth: Size) -> Camera:
    lens = replace(_lens(0.478 * color[0], color, color, _AZURE_COLOR_DISTORTION), max_radius=1.7)
    cos, sin = math.cos(_AZURE_TILT), math.sin(_AZURE_TILT)
    rotation = (1, 0, 0), (0, cos, sin), (0, -sin, cos)
    return Camera(lens, _azure_depth(depth), rotation, (-0.032, -0.002, 0.004))


def _upright_sensors(color: Size, depth: Size) -> list[Nominal]:
    is_wide, is_vga = same_shape(color, _HD), same_shape(color, _VGA)
    found = []
    if is_wide and same_shape(depth, KINECT_V2_DEPTH):
        lenses = (
            _lens(1060, KINECT_V2_COLOR, color, _V2_COLOR_DISTORTION),
            _lens(366, KINECT_V2_DEPTH, depth, _V2_DEPTH_DISTORTION),
        )
        found.append(Nominal("Kinect v2", Camera(*lenses, translation=(-0.052, 0, 0)), True))
    if (is_wide or is_vga) and depth in AZURE_DEPTH_MODES:
        found.append(Nominal("Azure Kinect", _azure(color, depth)))
    if same_shape(depth, _VGA) and (is_vga or color == (1280, 1024)):
        # The largest colour mode is the usual picture doubled, with 64 more rows below.
        lens = replace(_lens(525, _VGA, (color[0], round(color[0] * 0.75))), height=color[1])
        camera = Camera(lens, _lens(580, _VGA, depth), translation=(-0.025, 0, 0))
        found.append(Nominal("Kinect v1", camera))
    if (is_wide or is_vga) and any(same_shape(depth, full) for full in (_VGA, _HD)):
        # Its 4:3 modes are cut from the middle of the wide ones.
        depth_focal = 388 / 640 if same_shape(depth, _VGA) else 0.503
        lenses = _lens(1.28 * color[1], color, color), _lens(depth_focal * depth[0], depth, depth)
        found.append(Nominal("RealSense D435", Camera(*lenses, translation=(0.015, 0, 0))))
    return found


def nominal_cameras(color: Size, depth: Size) -> list[Nominal]:
    """The sensors that write pictures of these shapes, the likeliest first."""
    if color[0] >= color[1]:
        return _upright_sensors(color, depth)
    # Someone has turned the files of a camera on its side, one way or the other.
    return [
        nominal._replace(camera=nominal.camera.turned(turn))
        for nominal in _upright_sensors(color[::-1], depth[::-1])
        for turn in (90, 270)
    ]
