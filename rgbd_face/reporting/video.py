"""A recording with the heads that have no name hidden, and its tracks and names drawn on."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont, ImageStat

from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.structures import Frames

Blur = bool | Literal["scene"]

_NAMED, _UNNAMED = (60, 220, 90), (255, 190, 40)
# A cover's corners are rounded by this share of its shorter side.
_ROUNDING = 0.35
_SCENE_CELLS = 24
# With mbtree, x264's output depends on what was in memory before, and two runs would differ.
_ENCODER = {"preset": "veryfast", "x264-params": "mbtree=0"}
# x264's quality for a picture of up to so many pixels, whose detail is in single ones, and beyond.
_SMALL, _SMALL_CRF, _LARGE_CRF = 1024 * 768, 12, 17
_CLOCK = Fraction(1, 1000)
_FARTHEST = 8.0  # metres; black in a recording without colour


@dataclass(frozen=True)
class VideoStyle:
    """blur: True covers the heads that have no name, and "scene" also blurs all but named faces.

    boxes, captions: a box round each face; its track and name above it.
    """

    blur: Blur = True
    boxes: bool = True
    captions: bool = True


def _picture(frame: Frames) -> Image.Image:
    if frame.rgb is not None:
        pixels = frame.rgb[0].permute(1, 2, 0)
    elif frame.depth is not None:
        depth = frame.depth[0, 0]
        pixels = ((1 - depth / _FARTHEST).clamp(min=0) * (depth > 0) * 255).byte()
    else:
        assert frame.ir is not None
        pixels = ((frame.ir[0, 0] / frame.ir.max().clamp(min=1e-6)).sqrt() * 255).byte()
    return Image.fromarray(pixels.cpu().numpy()).convert("RGB")


def _blur_all_but(picture: Image.Image, faces: np.ndarray) -> Image.Image:
    cells = _SCENE_CELLS, max(1, round(_SCENE_CELLS * picture.height / picture.width))
    blurred = picture.resize(cells, Image.Resampling.BOX)
    blurred = blurred.resize(picture.size, Image.Resampling.NEAREST)
    margins = 0.15 * np.tile(faces[:, 2:] - faces[:, :2], 2) * (-1, -1, 1, 1)
    for region in (faces + margins).round().clip(0, picture.size * 2).astype(int).tolist():
        blurred.paste(picture.crop(region), region)
    return blurred


def _cover(picture: Image.Image, covers: pd.DataFrame, named: np.ndarray) -> Image.Image:
    """One flat colour each: a blur or a mosaic leaves a face that a network can still read."""
    flat = picture.copy()
    for box in covers[BOX_COLUMNS].to_numpy().round().astype(int):
        left, top, right, bottom = box.clip(0, picture.size * 2).tolist()
        if right > left and bottom > top:
            colour = ImageStat.Stat(picture.crop((left, top, right, bottom))).median
            _rounded(ImageDraw.Draw(flat), box, tuple(colour))
    return Image.composite(flat, picture, _hidden_area(picture.size, covers, named))


def _hidden_area(size: tuple[int, int], covers: pd.DataFrame, named: np.ndarray) -> Image.Image:
    """The covers, less the named faces that lie over those that are `behind`."""
    area, boxes = Image.new("1", size), covers[BOX_COLUMNS].to_numpy().round().astype(int)
    draw, is_behind = ImageDraw.Draw(area), covers["behind"].to_numpy()
    for box in boxes[is_behind]:
        _rounded(draw, box, 1)
    for box in named:
        draw.ellipse(box.tolist(), 0)
    for box in boxes[~is_behind]:
        _rounded(draw, box, 1)
    return area


def _rounded(draw: ImageDraw.ImageDraw, box: np.ndarray, fill: int | tuple[int, ...]) -> None:
    draw.rounded_rectangle(box.tolist(), int(_ROUNDING * (box[2:] - box[:2]).min()), fill)


def _free_place(label: np.ndarray, taken: list[np.ndarray], width: int) -> np.ndarray:
    """A label's box inside the picture, raised clear of those `taken`, or else lowered."""
    label = label + np.array([1, 0, 1, 0]) * max(-label[0], min(0, width - label[2]))
    step = np.array([0, 1, 0, 1]) * (label[3] - label[1] + 1)
    places = (label + sign * n * step for sign in (-1, 1) for n in range(2 * len(taken) + 3))
    for place in places:
        if place[1] >= 0 and not any(
            (place[:2] < t[2:]).all() and (t[:2] < place[2:]).all() for t in taken
        ):
            return place
    return label


def _annotate(
    picture: Image.Image, faces: pd.DataFrame, font: ImageFont.FreeTypeFont, style: VideoStyle
) -> None:
    draw, line = ImageDraw.Draw(picture), max(2, picture.height // 360)
    taken = list(faces[BOX_COLUMNS].to_numpy(float))
    labels = []
    for face in faces.itertuples():
        colour, middle = _NAMED if face.subject else _UNNAMED, (face.x1 + face.x2) / 2
        if style.boxes:
            box = face.x1 - line, face.y1 - line, face.x2 + line, face.y2 + line
            draw.rectangle(box, outline=colour, width=line)
        if style.captions:
            text = " ".join(f"{face.track} {face.subject}".split())
            half, bottom = font.getlength(text) / 2 + line, face.y1 - 2 * line
            above = np.array([middle - half, bottom - font.size - 2 * line, middle + half, bottom])
            taken.append(place := _free_place(above, taken, picture.width))
            labels.append((text, colour, place))
            edge = face.y1 if place[1] < face.y1 else face.y2
            draw.line((middle, edge, middle, place[3]), colour, line)
    for text, colour, place in labels:  # Last, so that no line crosses one.
        draw.rectangle(place.tolist(), colour)
        draw.text(((place[:2] + place[2:]) / 2).tolist(), text, "black", font, "mm")


def write_video(
    path: Path,
    frames: Iterable[Frames],
    faces: pd.DataFrame,
    covers: pd.DataFrame,
    style: VideoStyle,
) -> None:
    """H.264 of batches of one frame.

    Args:
        faces: frame, track, subject and a box.
        covers: frame and a box of what to hide, and whether it goes `behind` named faces.
    """
    import av
    from matplotlib import get_data_path

    rows, covered = faces.groupby("frame").indices, covers.groupby("frame").indices
    stream, stamp = None, -1
    with av.open(str(path.absolute()), "w", options={"movflags": "faststart"}) as container:
        for frame in frames:
            assert frame.index is not None
            assert frame.time is not None
            picture, index = _picture(frame), int(frame.index)
            if stream is None:
                rate = Fraction(frame.fps or 30).limit_denominator(1001)
                crf = _SMALL_CRF if picture.width * picture.height <= _SMALL else _LARGE_CRF
                stream = container.add_stream("libx264", rate, _ENCODER | {"crf": str(crf)})
                # The codec takes even sizes only.
                stream.codec_context.width, stream.codec_context.height = (
                    side + side % 2 for side in picture.size
                )
                stream.codec_context.time_base = _CLOCK
                typeface = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
                font = ImageFont.truetype(typeface, max(11, picture.height // 36))
            here = faces.iloc[rows.get(index, [])]
            named = here[here["subject"] != ""][BOX_COLUMNS].to_numpy(float)
            if style.blur == "scene":
                picture = _blur_all_but(picture, named)
            if index in covered:
                picture = _cover(picture, covers.iloc[covered[index]], named)
            _annotate(picture, here, font, style)
            encoded = av.VideoFrame.from_image(
                picture.crop((0, 0, stream.codec_context.width, stream.codec_context.height))
            )
            encoded.pts = stamp = max(stamp + 1, round(float(frame.time) / _CLOCK))
            encoded.time_base = _CLOCK
            container.mux(stream.encode(encoded))
        if stream is not None:
            container.mux(stream.encode())
