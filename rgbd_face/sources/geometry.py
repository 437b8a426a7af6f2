"""Settling a recording's camera: from its keys, its calibration, or its own pictures."""

from dataclasses import replace

from rgbd_face.errors import UserError
from rgbd_face.sources.calibration import KINECT_V2_DEPTH, Size, same_shape
from rgbd_face.sources.captures import Reader
from rgbd_face.sources.lenses import stated_lens, stated_lenses
from rgbd_face.sources.nominal import nominal_lens
from rgbd_face.sources.self_calibration import (
    OWN_CALIBRATION,
    Evidence,
    fits_mirrored,
    if_unregistered,
    self_calibrated,
)
from rgbd_face.sources.settings import SourceSettings
from rgbd_face.structures import Camera


def _calibrated(
    reader: Reader, color: Size, depth: Size, evidence: Evidence, may_mirror: bool
) -> Camera:
    settings = reader.settings
    assert settings.translation is not None
    camera = Camera(*stated_lenses(reader, color, depth), translation=settings.translation)
    camera = replace(camera, rotation=settings.rotation or camera.rotation)
    if settings.mirrored is None and may_mirror:
        measured = fits_mirrored(evidence(None), camera)
        verdict = measured is not False
        why = (
            "most Kinect v2 software writes them so"
            if measured is None
            else "depth fits colour better so"
        )
        reader.assume(mirrored=verdict)
        reader.warn(
            f"{reader.location} does not say whether its pictures are mirrored. They were "
            f"taken as mirrored={str(verdict).lower()}, since {why}. Check the overlay, and set it."
        )
    return camera.mirrored() if reader.settings.mirrored else camera


def _read_calibration(reader: Reader, color: Size | None, depth: Size | None) -> None:
    makers = reader.calibration(color, depth)
    reader.settings = reader.settings.over(
        SourceSettings.parse(makers, reader.settings.calibration or reader.location)
    )


def _one_grid(reader: Reader, color: Size | None, depth: Size | None) -> Camera:
    size, settings = color or depth, reader.settings
    assert size is not None
    name = "color" if color or settings.registered else "depth"
    if color and depth and settings.color is None and settings.depth is not None:
        name = "depth"
    lens = stated_lens(reader, name, getattr(settings, name), size)
    if lens is None and depth and (lens := nominal_lens(size)):
        reader.warn(
            f"{reader.location}: a nominal calibration stands in for {name}, so sizes in metres "
            f"are approximate. {OWN_CALIBRATION}"
        )
    lens = lens.mirrored() if lens and settings.mirrored else lens
    return Camera(lens, None) if color else Camera(None, lens)


def settle_camera(
    reader: Reader, color: Size | None, depth: Size | None, evidence: Evidence
) -> Camera:
    """The camera of the pictures as stored. It has both lenses only if depth still has to be
    registered, and otherwise at most that of the pictures' one grid.
    """
    own = reader.settings
    if depth == KINECT_V2_DEPTH:
        reader.assume(sensor="Kinect v2")
    if not (color and depth):
        _read_calibration(reader, color, depth)
        return _one_grid(reader, color, depth)
    if own.registered and not same_shape(color, depth):
        raise UserError(
            f"{reader.location}: registered is true, but colour is {color[0]}x{color[1]} and depth "
            f"is {depth[0]}x{depth[1]}. Set registered=false."
        )
    is_open = own.registered is None and own.translation is None and same_shape(color, depth)
    _read_calibration(reader, color, None if own.registered or is_open else depth)
    if is_open and (camera := if_unregistered(reader, color, depth, evidence)):
        return camera
    reader.assume(registered=is_open)
    settings = reader.settings
    if settings.registered:
        return _one_grid(reader, color, depth)
    if min(depth) < 2:
        raise UserError(f"{reader.location}: depth of {depth[0]}x{depth[1]} cannot be registered.")
    if settings.color is None or settings.depth is None or settings.translation is None:
        return self_calibrated(reader, color, depth, evidence)
    # A user's own calibration is of the pictures as they are. A maker's is not.
    return _calibrated(
        reader, color, depth, evidence, depth == KINECT_V2_DEPTH and own.depth is None
    )
