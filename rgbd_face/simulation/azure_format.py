"""Writing a recording as an Azure Kinect .mkv."""

import json
import math
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rgbd_face.files.images import millimetres
from rgbd_face.simulation.scenes import Shot
from rgbd_face.sources.calibration import AZURE_DEPTH_MODES, parse_azure
from rgbd_face.structures import Camera, Intrinsics

# Rows of colour: the sizes of colour and depth.
SIZES = {1080: ((1920, 1080), (640, 576)), 720: ((1280, 720), (320, 288))}


def _lens(
    location: str,
    purpose: str,
    sensor: tuple[int, int],
    parameters: list[float],
    tilt: float = 0,
    translation: tuple[float, float, float] = (0, 0, 0),
) -> dict[str, Any]:
    cos, sin = math.cos(tilt), math.sin(tilt)
    return {
        "Intrinsics": {
            "ModelParameterCount": len(parameters),
            "ModelParameters": parameters,
            "ModelType": "CALIBRATION_LensDistortionModelBrownConrady",
        },
        "Location": f"CALIBRATION_CameraLocation{location}",
        "Purpose": f"CALIBRATION_CameraPurpose{purpose}",
        "MetricRadius": 1.7,
        "Rt": {"Rotation": [1, 0, 0, 0, cos, sin, 0, -sin, cos], "Translation": translation},
        "SensorWidth": sensor[0],
        "SensorHeight": sensor[1],
    }


# An invented unit with the traits of real ones: a barrel-shaped depth lens, tilted 6 degrees down.
_DEPTH_LENS = [0.5, 0.5, 0.49, 0.49, 0.5, 0, 0, 0.84, 0.09, 0, 0, 0, -5e-5, 3e-5]
_COLOUR_LENS = [0.5, 0.505, 0.475, 0.475 * 4 / 3, 0.1, 0, 0, 0.02, 0.04, 0, 0, 0, -2e-4, 4e-4]
CALIBRATION = json.dumps(
    {
        "CalibrationInformation": {
            "Cameras": [
                _lens("D0", "Depth", (1024, 1024), _DEPTH_LENS),
                _lens(
                    "PV0", "PhotoVideo", (4096, 3072), _COLOUR_LENS, 0.105, (-0.032, -0.002, 0.004)
                ),
            ],
            "InertialSensors": [],
            "Metadata": {"SerialId": "simulated"},
        }
    }
)


def camera(resolution: int) -> Camera:
    keys = parse_azure(CALIBRATION, *SIZES[resolution], "The simulator's calibration")
    rotation: Any = tuple(map(tuple, np.reshape(keys["rotation"], (3, 3)).tolist()))
    lenses = Intrinsics(**keys["color"]), Intrinsics(**keys["depth"])
    return Camera(*lenses, rotation, tuple(keys["translation"]))


def write(path: Path, shots: Iterable[Shot], resolution: int, fps: int) -> Path:
    import av

    path = path.with_suffix(".mkv")
    colour_size, depth_size = SIZES[resolution]
    tracks = (
        ("COLOR", f"MJPG_{resolution}P", "mjpeg", "yuvj420p", colour_size),
        ("DEPTH", AZURE_DEPTH_MODES[depth_size][0], "rawvideo", "gray16be", depth_size),
        ("IR", "ACTIVE", "rawvideo", "gray16be", depth_size),
    )
    # Without `bitexact`, FFmpeg writes random identifiers, and one seed would give different files.
    # And unless `strict` is relaxed, it drops the tag that says depth is big-endian 16-bit.
    options = {"strict": "unofficial", "fflags": "+bitexact"}
    with av.open(str(path), "w", "matroska", container_options=options) as container:
        container.metadata.update(
            title="Azure Kinect",
            RGBD_FACE_SIMULATED="1",
            K4A_DEPTH_DELAY_NS="0",
            K4A_WIRED_SYNC_MODE="STANDALONE",
            K4A_START_OFFSET_NS="0",
        )
        streams = []
        for number, (title, mode, codec, pixels, size) in enumerate(tracks, 1):
            stream: Any = container.add_stream(codec, rate=fps)
            (
                stream.codec_context.width,
                stream.codec_context.height,
                stream.codec_context.pix_fmt,
            ) = *size, pixels
            if codec == "rawvideo":
                stream.codec_context.codec_tag = "b16g"
            stream.metadata.update(
                {"title": title, f"K4A_{title}_TRACK": str(number), f"K4A_{title}_MODE": mode}
            )
            streams.append(stream)
        container.add_attachment(
            "calibration.json", "application/octet-stream", CALIBRATION.encode()
        )
        for frame, shot in enumerate(shots):
            maps = millimetres(shot.depth), shot.ir.to(torch.uint16)
            payloads = shot.jpeg(), *(m.cpu().numpy().astype(">u2").tobytes() for m in maps)
            for stream, payload in zip(streams, payloads, strict=True):
                packet = av.Packet(payload)
                packet.stream, packet.time_base = stream, Fraction(1, fps)
                packet.pts = packet.dts = frame
                packet.duration, packet.is_keyframe = 1, True
                container.mux(packet)
    return path
