"""Turning a file's depth values into metres, without guessing where two readings are possible."""

import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.sources.captures import Reader
from rgbd_face.sources.settings import SourceSettings

_NO_DISPARITY = 2047
_CHOICES = (
    "Set depth_scale, in camera.yaml or on the command line, to the units per metre: 1000 for "
    "millimetres, 5000 for TUM files, 1 for metres. For a Kinect v1's raw values set "
    "depth_encoding=disparity, or depth_encoding=shifted for its SDK's."
)


def to_metres(raw: Tensor, settings: SourceSettings) -> Tensor:
    """Depth in the file's units as float32 metres, with 0 missing."""
    raw = raw.float()
    if settings.depth_encoding == "disparity":
        # Nicolas Burrus's fit for a typical Kinect v1. It turns negative past 1084.
        inverse = 3.3309495161 - 0.0030711016 * raw
        return inverse.reciprocal().masked_fill_((raw <= 0) | (inverse < 0.05), 0)
    if settings.depth_encoding == "shifted":
        return (raw / 8).floor_() / 1000  # The low three bits number the players.
    assert settings.depth_scale is not None
    return raw / settings.depth_scale


def is_plausible(median_metres: float) -> bool:
    """Whether a Kinect could see a scene that has this median distance."""
    return 0.2 <= median_metres <= 8


def _doubt_about_millimetres(values: Tensor, size: tuple[int, ...]) -> str | None:
    median, far = (float(values.kthvalue(int(q * len(values)) + 1).values) for q in (0.5, 0.99))
    levels = values.unique()
    if levels[-1] == _NO_DISPARITY and (levels[:-1] < 1100).all():
        return "its values look like 11-bit disparity"
    # Only a Kinect v1 writes 640x480, and it sees no further than 10 m.
    if not is_plausible(median / 1000) or far > (10_000 if size == (480, 640) else 20_000):
        return f"as millimetres its median would be {median / 1000:.3g} m, up to {far / 1000:.3g} m"
    for factor in (5, 8):
        if len(levels) >= 30 and median >= 400 * factor and (levels % factor == 0).all():
            return f"every value is a multiple of {factor}"
    return None


def settle_units(reader: Reader, raw: Tensor) -> None:
    """Give the reader a `depth_scale`, judged from a (1, H, W) frame, if nothing states one."""
    if reader.settings.depth_scale or reader.settings.depth_encoding != "linear":
        return
    if raw.dtype == torch.uint8:
        raise UserError(
            f"{reader.location}: depth is saved as 8-bit or colour pictures, whose levels are not "
            "distances. Export it as 16-bit, or read colour alone with modalities=[rgb]."
        )
    values = raw[raw > 0]
    if not len(values):
        raise UserError(f"{reader.location}: depth starts empty, so it has no units. {_CHOICES}")
    median, size = float(values.median()), tuple(raw.shape[1:])
    doubt = _doubt_about_millimetres(values, size)
    could_be_tum = reader.tum_style and size == (480, 640) and 0.5 <= median / 5000 <= 8
    if is_plausible(median) and values.max() < 100:
        scale, meaning = 1, "metres"
    elif could_be_tum and doubt:
        scale, meaning = 5000, "5000 units a metre, as in TUM files"
    elif doubt or could_be_tum:
        doubt = doubt or "the folder is laid out like TUM's, but the values fit millimetres too"
        raise UserError(f"{reader.location}: the units of depth are unclear: {doubt}. {_CHOICES}")
    else:
        scale, meaning = 1000, "millimetres"
    reader.assume(depth_scale=scale)
    reader.warn(f"{reader.location} states no depth_scale. Its units were taken as {meaning}.")
