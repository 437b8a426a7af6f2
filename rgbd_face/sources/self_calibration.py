"""Finding a camera from a recording's own edges, and checking one that is stated."""

from collections.abc import Callable
from dataclasses import replace

from rgbd_face.errors import UserError
from rgbd_face.ops.edge_alignment import Edges, Fit, align_edges
from rgbd_face.sources.calibration import Size, same_shape
from rgbd_face.sources.captures import Reader
from rgbd_face.sources.lenses import stated_lenses
from rgbd_face.sources.nominal import Nominal, nominal_cameras, nominal_lens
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
OWN_CALIBRATION = "Give the camera's own in camera.yaml or with calibration=PATH."


def _is_clear(fit: Fit) -> bool:
    return fit.score >= _LEAST_SCORE and fit.clarity >= _LEAST_CLARITY


def _is_far_better(fit: Fit, edges: Edges, camera: Camera) -> bool:
    return fit.score > _FAR_BETTER * align_edges(edges, camera, trusted=True).score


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
    settings, lenses = reader.settings, stated_lenses(reader, color, depth)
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
        f"mirrored={str(candidate.mirrored).lower()} ({candidate.sensor}). {outcome}. "
        f"{OWN_CALIBRATION}"
    )
    return (fit or candidate).camera


def self_calibrated(reader: Reader, color: Size, depth: Size, evidence: Evidence) -> Camera:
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


def if_unregistered(reader: Reader, color: Size, depth: Size, evidence: Evidence) -> Camera | None:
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


def fits_mirrored(edges: Edges | None, camera: Camera) -> bool | None:
    """Whether a known camera fits better mirrored. None if neither way fits."""
    if edges is None:
        return None
    plain, mirrored = (
        align_edges(edges, way, trusted=True).score for way in (camera, camera.mirrored())
    )
    return plain <= _BETTER * mirrored if max(plain, mirrored) > _LEAST_SCORE else None
