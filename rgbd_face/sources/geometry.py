"""Settling a recording's camera: from its keys, its calibration, or its own pictures."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rgbd_face.errors import UserError
from rgbd_face.ops.edge_alignment import Edges, Fit, align_edges
from rgbd_face.sources.calibration import KINECT_V2_DEPTH, Size, same_shape
from rgbd_face.sources.captures import Reader
from rgbd_face.sources.nominal import Nominal, nominal_cameras, nominal_lens
from rgbd_face.sources.settings import Lens, SourceSettings
from rgbd_face.structures import Camera, Intrinsics

# Gives the edges of at most so many frames, or of all that are sampled.
Evidence = Callable[[int | None], Edges | None]
# Enough frames to check a camera, though not to find one.
QUICK_LOOK = 2

# A fit is believed if it has this score and stands this many deviations above other shifts.
_LEAST_SCORE, _LEAST_CLARITY = 0.03, 5.0
# How many times better a fit must be to overrule the usual mirroring, and a camera as it stands.
_BETTER, _FAR_BETTER = 1.03, 1.3
# Px at 640 wide. A maker's own registration is off by up to this much.
_MAKERS_ERROR = 5
_OWN = "Give the camera's own in camera.yaml or with calibration=PATH."


def _intrinsics(reader: Reader, name: str, lens: Lens | None, size: Size) -> Intrinsics | None:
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


def _is_clear(fit: Fit) -> bool:
    return fit.score >= _LEAST_SCORE and fit.clarity >= _LEAST_CLARITY


def _is_far_better(fit: Fit, edges: Edges, camera: Camera) -> bool:
    return fit.score > _FAR_BETTER * align_edges(edges, camera, trusted=True).score


def _lenses(
    reader: Reader, color: Size, depth: Size
) -> tuple[Intrinsics | None, Intrinsics | None]:
    settings = reader.settings
    return _intrinsics(reader, "color", settings.color, color), _intrinsics(
        reader, "depth", settings.depth, depth
    )


def _plain_lens(size: Size) -> Intrinsics:
    width, height = size
    return nominal_lens(size) or Intrinsics(max(size), max(size), width / 2, height / 2, *size)


def one_view(color: Size, depth: Size) -> Camera:
    """The camera of depth that is registered already."""
    return Camera(_plain_lens(color), _plain_lens(color).resized(*depth))


def misfit(edges: Edges | None, camera: Camera) -> Fit | None:
    """A camera near this one that plainly fits better, if there is one."""
    if edges is None:
        return None
    fit = align_edges(edges, camera)
    is_off = _is_clear(fit) and fit.moved > _MAKERS_ERROR and _is_far_better(fit, edges, camera)
    return fit if is_off else None


def _candidates(reader: Reader, color: Size, depth: Size) -> list[Nominal]:
    """Cameras for the pictures as stored, with whatever is known in place of nominal values."""
    settings, lenses = reader.settings, _lenses(reader, color, depth)
    sensors = nominal_cameras(color, depth)
    sensors = [one for one in sensors if one.sensor == settings.sensor] or sensors
    if not sensors and all(lenses):
        sensors = [Nominal(settings.sensor or "unknown", Camera(None, None))]
    found = []
    for sensor, nominal, usual in sensors:
        camera = Camera(
            lenses[0] or nominal.color,
            lenses[1] or nominal.depth,
            settings.rotation or nominal.rotation,
            settings.translation or nominal.translation,
        )
        can_differ = (
            sensor.startswith("Kinect") and settings.translation is None and color[0] > color[1]
        )
        ways = [usual, not usual] if can_differ else [False]
        if settings.mirrored is not None:
            found.append(
                Nominal(
                    sensor, camera.mirrored() if settings.mirrored else camera, settings.mirrored
                )
            )
        elif any(lenses) and can_differ:
            x, y, z = camera.translation
            found += [
                Nominal(sensor, replace(camera, translation=(-x if way else x, y, z)))
                for way in ways
            ]
        else:
            found += [Nominal(sensor, camera.mirrored() if way else camera, way) for way in ways]
    if same_shape(color, depth) and not all(lenses):
        lens = lenses[0] or _plain_lens(color)  # Any sensor's, registered but badly.
        found.append(Nominal("unknown", Camera(lens, lens.resized(*depth))))
    return found


def _best_fit(
    reader: Reader, edges: Edges | None, candidates: list[Nominal]
) -> tuple[Nominal, Fit] | None:
    """The earlier of the candidates win a tie."""
    best = None
    for candidate in candidates if edges else []:
        assert edges is not None
        fit = align_edges(
            edges, candidate.camera, bool(reader.settings.color and reader.settings.depth)
        )
        if _is_clear(fit) and (best is None or fit.score > _BETTER * best[1].score):
            best = candidate, fit
    return best


def _take_fit(reader: Reader, candidate: Nominal, fit: Fit | None) -> Camera:
    settings = reader.settings
    missing = [key for key in ("color", "depth", "translation") if getattr(settings, key) is None]
    reader.assume(registered=False, mirrored=candidate.mirrored, sensor=candidate.sensor)
    outcome = (
        f"It was refined on the recording's edges, which moved depth by {fit.moved:.0f} px in 640"
        if fit
        else "Too few edges show to refine it, so depth can lie tens of pixels from colour"
    )
    reader.warn(
        f"{reader.location}: a nominal calibration stands in for {', '.join(missing)}, taken as "
        f"mirrored={str(candidate.mirrored).lower()} ({candidate.sensor}). {outcome}. {_OWN}"
    )
    return (fit or candidate).camera


def _self_calibrated(reader: Reader, color: Size, depth: Size, evidence: Evidence) -> Camera:
    candidates = _candidates(reader, color, depth)
    if not candidates:
        missing = [
            k for k in ("color", "depth", "translation") if getattr(reader.settings, k) is None
        ]
        raise UserError(
            f"{reader.location} has no calibration, so its {depth[0]}x{depth[1]} depth cannot be "
            f"registered to its {color[0]}x{color[1]} colour. Give calibration=PATH, or the keys "
            f"{', '.join(missing)}; or read colour alone with modalities=[rgb]."
        )
    return _take_fit(
        reader, *_best_fit(reader, evidence(None), candidates) or (candidates[0], None)
    )


def _is_right(edges: Edges, camera: Camera) -> bool:
    fit = align_edges(edges, camera)
    return _is_clear(fit) and fit.moved <= _MAKERS_ERROR and not _is_far_better(fit, edges, camera)


def _if_unregistered(reader: Reader, color: Size, depth: Size, evidence: Evidence) -> Camera | None:
    """The camera of depth that has colour's shape, if its edges show that it is raw."""
    how = "Too few edges show to tell, and both have one shape, so it was taken to be"
    same = one_view(color, depth)
    if (few := evidence(QUICK_LOOK)) and _is_right(few, same):
        return None
    if few and (edges := evidence(None)):
        best = _best_fit(reader, edges, _candidates(reader, color, depth))
        if best and _is_far_better(best[1], edges, same):
            return _take_fit(reader, *best)
        how = "No other reading fits its edges plainly better, so it was taken to be"
    reader.warn(
        f"{reader.location} does not say whether depth is registered. {how}. "
        "If the overlay is off, set registered=false."
    )
    return None


def _calibrated(
    reader: Reader, color: Size, depth: Size, evidence: Evidence, may_mirror: bool
) -> Camera:
    settings = reader.settings
    assert settings.translation is not None
    camera = Camera(*_lenses(reader, color, depth), translation=settings.translation)
    camera = replace(camera, rotation=settings.rotation or camera.rotation)
    if settings.mirrored is None and may_mirror:
        edges = evidence(None)
        plain, mirrored = (
            align_edges(edges, way, trusted=True).score if edges else 0
            for way in (camera, camera.mirrored())
        )
        verdict = plain <= max(_BETTER * mirrored, _LEAST_SCORE)
        fits = max(plain, mirrored) > _LEAST_SCORE
        why = "depth fits colour better so" if fits else "most Kinect v2 software writes them so"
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
    lens = _intrinsics(reader, name, getattr(settings, name), size)
    if lens is None and depth and (lens := nominal_lens(size)):
        reader.warn(
            f"{reader.location}: a nominal calibration stands in for {name}, so sizes in metres "
            f"are approximate. {_OWN}"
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
    if is_open and (camera := _if_unregistered(reader, color, depth, evidence)):
        return camera
    reader.assume(registered=is_open)
    settings = reader.settings
    if settings.registered:
        return _one_grid(reader, color, depth)
    if min(depth) < 2:
        raise UserError(f"{reader.location}: depth of {depth[0]}x{depth[1]} cannot be registered.")
    if settings.color is None or settings.depth is None or settings.translation is None:
        return _self_calibrated(reader, color, depth, evidence)
    # A user's own calibration is of the pictures as they are. A maker's is not.
    return _calibrated(
        reader, color, depth, evidence, depth == KINECT_V2_DEPTH and own.depth is None
    )
