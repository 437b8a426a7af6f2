"""What a recording holds, and whether its depth can be trusted."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from kornia.color import ColorMap
from pydantic import PositiveInt
from torch import Tensor, nn

from rgbd_face.devices import choose_device
from rgbd_face.errors import DiskFull, UserError
from rgbd_face.files.atomic import replacing, write_json
from rgbd_face.files.images import MAX_LEVEL, millimetres, write_picture
from rgbd_face.files.out_folder import claim, place
from rgbd_face.ops.outlines import outlines, shrink
from rgbd_face.parts import checked, describe
from rgbd_face.sources import Recording, Source, SourceSettings, survey
from rgbd_face.sources.self_calibration import QUICK_LOOK, misfit, one_view
from rgbd_face.sources.upright import turn_pictures
from rgbd_face.structures import Frames

log = logging.getLogger(__name__)

LIVE_FRAMES = 30
_SUMMARY = "summary.json"
_RESULTS = (_SUMMARY, "depth", "ir", "overlay")
_PICTURE_WIDTH = 1280
_OUTLINE_COLOR = (0, 255, 0)


def _grey(image: Tensor) -> Tensor:
    """(1, 1, H, W) as uint8 with three channels. The root keeps dim infrared visible."""
    brightest = image[..., ::8, ::8].quantile(0.99).clamp(min=1e-6)
    return (image / brightest).clamp_(max=1).sqrt_().mul_(255).byte().expand(-1, 3, -1, -1)


def _as_stored(frame: Frames, source: Source) -> Frames:
    pictures: dict[str, Any] = {
        m: turn_pictures(getattr(frame, m), -source.turn) for m in source.modalities
    }
    return Frames(**pictures)


def _pictures(frame: Frames, cleanup: nn.Module | None) -> Iterator[tuple[str, Tensor]]:
    if frame.ir is not None:
        yield "ir/000000.png", _grey(frame.ir)[0, :1]
    if frame.depth is None:
        return
    depth = frame.depth if cleanup is None else cleanup(frame.depth, frame.rgb)
    yield "depth/000000.png", millimetres(depth[0])
    behind = _grey(depth if frame.ir is None else frame.ir) if frame.rgb is None else frame.rgb
    rgb, depth = (images.cpu() for images in shrink(behind, depth, _PICTURE_WIDTH))
    outline_color = torch.tensor(_OUTLINE_COLOR, dtype=torch.uint8)[:, None, None]
    yield "overlay/edges.png", outline_color.where(outlines(depth)[0], rgb[0])
    # By inverse distance, which gives near things, such as people, most of the colours.
    nearness = (depth[depth > 0].median() / 2 / depth[0, 0]).nan_to_num_(0, 0).clamp_(max=1)
    palette = (ColorMap("turbo", 256).colors * 127).byte()
    blend = rgb[0] // 2 + palette[:, (nearness * 255).long()]
    yield "overlay/depth.png", blend.where(depth[0] > 0, rgb[0] // 4)


def _depth_figures(histogram: Tensor) -> dict[str, Any]:
    """From counts per millimetre, where 0 is a hole."""
    measured = histogram[1:].cumsum(0)
    figures: dict[str, Any] = {"holes": round(float(histogram[0] / histogram.sum()), 4)}
    if measured[-1] == 0:
        return figures | {"range_m": None}
    shares = {"min": 1e-12, "p1": 0.01, "median": 0.5, "p99": 0.99, "max": 1}
    ranks = torch.tensor(list(shares.values()), dtype=torch.float64) * measured[-1]
    levels = torch.searchsorted(measured, ranks.ceil().long()) + 1
    return figures | {"range_m": dict(zip(shares, (levels.double() / 1000).tolist(), strict=True))}


def _depth_warnings(source: Source, figures: dict[str, Any]) -> list[str]:
    where = source.reader.location
    if "depth" not in source.modalities:
        return [f"{where}: no depth was read, so there is nothing to register or to draw."]
    if figures["range_m"] is None:
        return [f"{where}: no pixel has a depth. Check depth_scale and the calibration."]
    if "rgb" in source.modalities and not source.reader.live:
        stated = source.camera if source.camera.depth else None
        camera = stated or one_view(source.sizes["rgb"], source.sizes["depth"])
        if fit := misfit(source.edges(QUICK_LOOK), camera):
            remedy = "Is the calibration this camera's, and is `mirrored` right?"
            return [
                f"{where}: by its edges, depth lies {fit.moved:.0f} px in 640 from colour. "
                + (remedy if stated else "If the overlay agrees, set registered=false.")
            ]
    return []


def _inspect_one(
    source: Source, out: Path, cleanup: nn.Module | None, examine: int | None, device: torch.device
) -> dict[str, Any]:
    histogram = torch.zeros(MAX_LEVEL + 1, dtype=torch.int64, device=device)
    count = examined = 0
    duration = 0.0
    for capture in source.captures():
        # The step doubles whenever the count does, so the time spent grows very slowly.
        step = 1 << (count // examine).bit_length() if examine else 1
        count, duration = count + 1, capture.time
        skipped = examined and (count - 1) % step
        if skipped or not len(frame := source.load([capture], device)):
            continue
        for name, picture in [] if examined else _pictures(_as_stored(frame, source), cleanup):
            with replacing(out / name) as scratch:
                write_picture(scratch, picture)
        examined += 1
        if frame.depth is not None:
            levels = millimetres(frame.depth).int().flatten()
            histogram += step * torch.bincount(levels, minlength=len(histogram))
    figures = _depth_figures(histogram.cpu()) if "depth" in source.modalities else {}
    settings = source.settings
    summary = {
        "recording": source.name,
        "sensor": settings.sensor or "unknown",
        "simulated": source.simulated,
        "streams": {m: source.reader.origins.get(m) for m in source.modalities},
        "modes": {m: source.reader.modes.get(m) for m in source.modalities},
        "sizes": source.sizes,
        "frames": count - source.damaged,
        "frames_examined": examined,
        "unpaired_frames": source.unpaired.total(),
        "dropped_frames": source.dropped,
        "damaged_frames": source.damaged,
        "fps": settings.fps,
        "duration_s": round(duration, 6),
        **figures,
        **settings.model_dump(include={"depth_scale", "depth_encoding", "registered"}),
        "mirrored": bool(settings.mirrored),
        "turn": source.turn,
        "camera": asdict(source.camera),
    }
    # Last, since another look at the frames starts their counts again.
    return summary | {"warnings": source.warnings + _depth_warnings(source, figures)}


def _report(summary: dict[str, Any]) -> None:
    streams = ", ".join(
        f"{name} {width}x{height} {summary['modes'][name] or ''}".strip()
        for name, (width, height) in summary["sizes"].items()
    )
    simulated = ", simulated" if summary["simulated"] else ""
    log.info("%s: %s%s; %s", summary["recording"], summary["sensor"], simulated, streams)
    for name, origin in summary["streams"].items():
        if origin:
            log.info("  %s: %s", name, origin)
    log.info("  frames: %(frames)d, unpaired: %(unpaired_frames)d, %(duration_s).2f s", summary)
    if distances := summary.get("range_m"):
        near, middle, far = (distances[key] for key in ("p1", "median", "p99"))
        holes = 100 * summary["holes"]
        log.info("  depth: %.2f to %.2f m, median %.2f m, %.1f%% holes", near, far, middle, holes)
    for warning in summary["warnings"]:
        log.warning("warning: %s", warning)


@checked
def inspect(
    source: str | Path | None,
    out: Path,
    settings: SourceSettings | None = None,
    cleanup: nn.Module | None = None,
    examine: PositiveInt | None = 16,
    device: str | torch.device = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write summary.json and pictures of the first frame under `out`, and return the summary.

    Every frame is counted. The first `examine` are decoded, and later ones at ever wider steps.
    Several recordings get a subfolder each; one that fails is raised after the rest are done.
    """
    device, found = choose_device(device), survey(source, settings)
    recordings = found.recordings
    settings = settings or SourceSettings()
    if recordings[0].live:
        settings = settings.over(SourceSettings(max_frames=LIVE_FRAMES))

    def run(recording: Recording, folder: Path) -> dict[str, Any]:
        summary = _inspect_one(recording.open(settings), folder, cleanup, examine, device)
        if not alone:
            write_json(folder / _SUMMARY, summary)
        _report(summary)
        return summary

    alone = len(recordings) == 1
    each = [f"{recording.name}/{name}" for recording in recordings for name in _RESULTS]
    identity = [place(source), settings.model_dump_json(), describe(cleanup), examine]
    results = _RESULTS if alone else [_SUMMARY, *each]
    with claim(out, "inspect", identity, results, overwrite, inputs=[source]):
        summary = run(recordings[0], out) if alone else _inspect_all(recordings, run, out)
        summary |= {"warnings": found.warnings + summary["warnings"], "unread": found.unread}
        write_json(out / _SUMMARY, summary)
    for warning in found.warnings:
        log.warning("warning: %s", warning)
    if found.unread:
        log.info(
            "Files not read: %d, listed in %s", sum(row["count"] for row in found.unread), _SUMMARY
        )
    log.info("Wrote %s", out)
    if failed := summary.get("failed"):
        first = summary["warnings"][-failed]
        raise UserError(f"{failed} of {len(recordings)} recordings failed. {first}")
    return summary


def _inspect_all(
    recordings: list[Recording], run: Callable[[Recording, Path], dict[str, Any]], out: Path
) -> dict[str, Any]:
    done, failures = [], []
    for recording in recordings:
        try:
            done.append(run(recording, out / recording.name))
        except DiskFull:
            raise
        except (UserError, OSError) as error:
            failures.append(str(error))
            log.warning("skipped: %s", error)
    return {
        "frames": sum(one["frames"] for one in done),
        "warnings": [warning for one in done for warning in one["warnings"]] + failures,
        "failed": len(failures),
        "recordings": done,
    }
