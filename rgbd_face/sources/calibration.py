"""Makers' calibration files, turned into the keys of camera.yaml."""

import json
import re
from pathlib import Path
from typing import Any

from rgbd_face.errors import UserError
from rgbd_face.files.limits import read_small
from rgbd_face.files.listing import list_files
from rgbd_face.sources.yaml_files import read_yaml

Size = tuple[int, int]  # width, height

# Picture size: the mode's name, the side of the sensor at that binning, and the crop's corner.
AZURE_DEPTH_MODES = {
    (320, 288): ("NFOV_2X2BINNED", 512, 96, 90),
    (640, 576): ("NFOV_UNBINNED", 1024, 192, 180),
    (512, 512): ("WFOV_2X2BINNED", 512, 0, 0),
    (1024, 1024): ("WFOV_UNBINNED", 1024, 0, 0),
}
KINECT_V2_COLOR, KINECT_V2_DEPTH = (1920, 1080), (512, 424)
# libfreenect2's registered depth has a blank row above and below the colour picture.
BIG_DEPTH = (1920, 1082)
# What picking numbers out of a document of the wrong shape can raise.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def same_shape(a: Size, b: Size) -> bool:
    return abs(a[0] * b[1] / (a[1] * b[0]) - 1) < 0.01


def _azure_lens(entry: dict[str, Any], size: Size, sensor: tuple[float, ...]) -> dict[str, Any]:
    """`sensor` is the full sensor's width and height, and the picture's corner on it."""
    parameters = map(float, entry["Intrinsics"]["ModelParameters"])
    cx, cy, fx, fy, k1, k2, k3, k4, k5, k6, _, _, p2, p1, *_ = parameters
    if entry["SensorWidth"] * 9 == entry["SensorHeight"] * 16:
        cy, fy = 0.75 * cy + 0.125, 0.75 * fy  # Calibrated on the middle of the 4:3 sensor.
    width, height, left, top = sensor
    return {
        "fx": fx * width,
        "fy": fy * height,
        "cx": cx * width - left - 0.5,
        "cy": cy * height - top - 0.5,
        "width": size[0],
        "height": size[1],
        "distortion": (k1, k2, p1, p2, k3, k4, k5, k6),
        "max_radius": entry["MetricRadius"] or 1.7,
    }


def parse_azure(
    text: str | bytes, color: Size | None, depth: Size | None, origin: object
) -> dict[str, Any]:
    """An Azure Kinect's calibration.json, for pictures of the given sizes."""
    keys: dict[str, Any] = {"sensor": "Azure Kinect"}
    try:
        # The device hands its calibration over as a C string, and recorders keep the final NUL.
        text = text.rstrip(b"\0") if isinstance(text, bytes) else text.rstrip("\0")
        cameras = json.loads(text)["CalibrationInformation"]["Cameras"]
        entries = {entry["Location"].rpartition("Location")[2]: entry for entry in cameras}
        if color:
            full_height = color[0] * 3 / 4
            sensor = (color[0], full_height, 0, (full_height - color[1]) / 2)
            pose = entries["PV0"]["Rt"]
            keys["color"] = _azure_lens(entries["PV0"], color, sensor)
            keys |= {"rotation": pose["Rotation"], "translation": pose["Translation"]}
        if depth in AZURE_DEPTH_MODES:
            _, side, left, top = AZURE_DEPTH_MODES[depth]
            keys["depth"] = _azure_lens(entries["D0"], depth, (side, side, left, top))
    except _MALFORMED as error:
        raise UserError(
            f"{origin} is not an Azure Kinect calibration ({type(error).__name__}: {error}). "
            "Use the calibration.json that the SDK saves."
        ) from None
    return keys


def _iai_lens(path: Path, size: Size) -> dict[str, Any]:
    keys = read_yaml(path)
    fx, _, cx, _, fy, cy, _, _, _ = keys["cameraMatrix"]["data"]
    lens = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "width": size[0], "height": size[1]}
    return lens | {"distortion": keys["distortionCoefficients"]["data"]}


def read_iai(folder: Path) -> dict[str, Any]:
    """The calib_*.yaml files that iai_kinect2 writes for one Kinect v2."""
    files = {path.stem.lower(): path for path in list_files(folder, (".yaml", ".yml"))}
    if missing := [name for name in ("calib_color", "calib_ir", "calib_pose") if name not in files]:
        raise UserError(
            f"{folder} has no {missing[0]}.yaml. An iai_kinect2 calibration is calib_color.yaml, "
            "calib_ir.yaml and calib_pose.yaml in one folder."
        )
    keys: dict[str, Any] = {"sensor": "Kinect v2"}
    try:
        keys["color"] = _iai_lens(path := files["calib_color"], KINECT_V2_COLOR)
        keys["depth"] = _iai_lens(path := files["calib_ir"], KINECT_V2_DEPTH)
        pose = read_yaml(path := files["calib_pose"])
        keys |= {name: pose[name]["data"] for name in ("rotation", "translation")}
        if "calib_depth" in files:
            millimetres = read_yaml(path := files["calib_depth"])["depthShift"]
            keys["depth_shift"] = float(millimetres) / 1000
    except _MALFORMED as error:
        raise UserError(
            f"{path} is not as iai_kinect2 writes it ({type(error).__name__}: {error}). "
            "Copy it again from the calibration's output."
        ) from None
    return keys


def is_calibration(path: Path) -> bool:
    return bool(
        re.fullmatch(r"calibration\.json|calib_(color|ir|pose|depth)\.ya?ml", path.name.lower())
    )


def find_calibration(folder: Path) -> Path | None:
    """A calibration kept beside a recording."""
    return next(filter(is_calibration, list_files(folder, (".json", ".yaml", ".yml"))), None)


def calibration_files(path: Path) -> list[Path]:
    """The files that `calibration=path` stands for."""
    if path.suffix.lower() == ".json":
        return [path] if path.is_file() else []
    return list(filter(is_calibration, list_files(path if path.is_dir() else path.parent)))


def read_calibration(path: Path, color: Size | None, depth: Size | None) -> dict[str, Any]:
    """An Azure Kinect .json, or an iai_kinect2 folder or any file of it."""
    if not path.exists():
        raise UserError(f"calibration={path} does not exist.")
    if path.is_dir():
        path = find_calibration(path) or path
    if path.suffix.lower() == ".json":
        return parse_azure(read_small(path), color, depth, path)
    return read_iai(path if path.is_dir() else path.parent)
