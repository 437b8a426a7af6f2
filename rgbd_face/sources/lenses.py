"""The lenses that a recording's keys state, checked against its pictures."""

from typing import Any

from rgbd_face.errors import UserError
from rgbd_face.sources.calibration import Size, same_shape
from rgbd_face.sources.captures import Reader
from rgbd_face.sources.settings import Lens
from rgbd_face.structures import Intrinsics


def stated_lens(reader: Reader, name: str, lens: Lens | None, size: Size) -> Intrinsics | None:
    if lens is None:
        return None
    keys: dict[str, Any] = {"width": size[0], "height": size[1]}
    keys |= lens.model_dump(exclude_none=True)
    if missing := [f"{name}.{key}" for key in ("fx", "fy", "cx", "cy") if key not in keys]:
        raise UserError(f"{reader.location}: {missing[0]} is missing. Give fx, fy, cx and cy.")
    given = Intrinsics(**keys)
    if not same_shape(size, (given.width, given.height)):
        raise UserError(
            f"{reader.location}: the {name} lens is calibrated for {given.width}x{given.height}, "
            f"and its pictures are {size[0]}x{size[1]}. Use this camera's own calibration."
        )
    for key in ("fx", "fy"):
        if keys[key] < given.width / 20:
            raise UserError(
                f"{reader.location}: {name}.{key}={keys[key]} is too small. Give it in pixels."
            )
    if max(abs(given.cx / given.width - 0.5), abs(given.cy / given.height - 0.5)) > 0.15:
        reader.warn(
            f"{reader.location}: the {name} lens has its centre at ({given.cx:g}, {given.cy:g}), "
            f"far from the middle of its {size[0]}x{size[1]} pictures. If it was calibrated at "
            f"another size, give that as {name}.width and {name}.height."
        )
    return given.resized(*size)


def stated_lenses(
    reader: Reader, color: Size, depth: Size
) -> tuple[Intrinsics | None, Intrinsics | None]:
    settings = reader.settings
    return stated_lens(reader, "color", settings.color, color), stated_lens(
        reader, "depth", settings.depth, depth
    )
