"""Small recordings in each format. Frame n has colour level 10 n and depth 1000 + n mm."""

from fractions import Fraction

import av
import cv2
import numpy as np
import yaml
from PIL import Image

from rgbd_face.sources import SourceSettings, find_recordings
from rgbd_face.structures import Frames

SMALL = (64, 48)
SMALL_KEYS = {
    "depth_scale": 1000,
    "registered": True,
    "color": {"fx": 52.5, "fy": 52.5, "cx": 31.5, "cy": 23.5},
}


def open_source(path, **keys):
    settings = SourceSettings.parse(keys)
    (recording,) = find_recordings(path, settings)
    return recording.open(settings)


def read(path, **keys):
    """All the frames, and the warnings as one text."""
    source = open_source(path, **keys)
    return Frames.cat(list(source.batches(3))), " ".join(source.warnings)


def numbers(frames):
    """Which frame each row's colour and depth came from, by their middle pixels."""
    row, column = (side // 2 for side in frames.rgb.shape[-2:])
    color = (frames.rgb[:, 0, row, column] / 10).round().int()
    depth = (frames.depth[:, 0, row, column] * 1000 - 1000).round().int()
    return list(zip(color.tolist(), depth.tolist(), strict=True))


def pairs(*frames):
    return [(n, n) for n in frames]


def color(n, size=SMALL):
    return np.full((*size[::-1], 3), (10 * n % 256, 100, 200), np.uint8)


def depth(n, size=SMALL):
    return np.full(size[::-1], 1000 + n, np.uint16)


def jpeg(rgb):
    return cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path, compress_level=1)


def write_folder(
    folder, colors=range(4), depths=range(4), names=("{}.png", "{}.png"), keys=SMALL_KEYS
):
    for n in colors:
        save(folder / "color" / names[0].format(n), color(n))
    for n in depths:
        save(folder / "depth" / names[1].format(n), depth(n))
    if keys:
        (folder / "camera.yaml").write_text(yaml.safe_dump(keys))
    return folder


def write_video(path, pictures, codec="mpeg4"):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options={"qmax": "2", "bf": "2"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return path


def write_mkv(path, tracks, packets, calibration=None, **tags):
    """`tracks` maps titles to (pixel format, size); `packets` are (title, seconds, bytes)."""
    options = {"allow_raw_vfw": "1", "strict": "unofficial"}  # Or FFmpeg drops the b16g tag.
    with av.open(str(path), "w", "matroska", container_options=options) as container:
        container.metadata.update(tags)
        streams = {}
        for title, (pixels, size) in tracks.items():
            stream = container.add_stream("mjpeg" if pixels == "yuvj420p" else "rawvideo", rate=30)
            (
                stream.codec_context.width,
                stream.codec_context.height,
                stream.codec_context.pix_fmt,
            ) = *size, pixels
            stream.metadata["title"] = title
            if pixels == "gray16be":
                stream.codec_context.codec_tag = "b16g"
            streams[title] = stream
        if calibration:
            container.add_attachment("calibration.json", "application/octet-stream", calibration)
        for title, seconds, data in packets:
            packet = av.Packet(data)
            packet.stream, packet.time_base = streams[title], Fraction(1, 1000)
            packet.pts = packet.dts = round(seconds * 1000)
            packet.is_keyframe = True
            container.mux(packet)
    return path


def write_small_mkv(path, count, delay=0.0, start=0.0, skip=(), broken=()):
    """To be read with `SMALL_KEYS`. `skip` holds (title, frame) pairs to leave out."""

    def packets():
        for n in range(count):
            seconds = start + n / 30
            if ("COLOR", n) not in skip:
                yield "COLOR", seconds, jpeg(color(n))[: -20 if n in broken else None]
            if ("DEPTH", n) not in skip:
                yield "DEPTH", seconds + delay, depth(n).astype(">u2").tobytes()

    tracks = {"COLOR": ("yuvj420p", SMALL), "DEPTH": ("gray16be", SMALL)}
    return write_mkv(path, tracks, packets(), K4A_DEPTH_DELAY_NS=str(round(delay * 1e9)))


def board_scene(lens, rotation=None, translation=(0, 0, 0)):
    """(H, W) metres: a board 1 m and a wall 3 m from the colour camera, ray-cast by OpenCV.

    `rotation` and `translation` take this lens's points to the colour camera.
    """
    pixels = np.stack(np.meshgrid(range(lens.width), range(lens.height)), -1).astype(float)
    matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    flat = cv2.undistortPoints(pixels.reshape(-1, 1, 2), matrix, np.array(lens.distortion))
    rays = cv2.convertPointsToHomogeneous(flat).reshape(lens.height, lens.width, 3)
    rays = rays if rotation is None else rays @ np.array(rotation).T
    board, wall = ((z - translation[2]) / rays[..., 2] for z in (1, 3))
    x, y, _ = np.moveaxis(rays * board[..., None] + translation, -1, 0)
    return np.where((abs(x - 0.1) < 0.2) & (abs(y) < 0.25), board, wall).astype(np.float32)
