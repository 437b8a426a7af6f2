"""Small pictures of tracks, for people to know them by."""

import math
from base64 import b64encode
from io import BytesIO

import torch
from PIL import Image

from rgbd_face.ops.cropping import BOX_ASPECT, Cropper
from rgbd_face.ops.intensity import to_unit_range
from rgbd_face.structures import Detections, Faces, Frames

_CROPPER = Cropper(size=96, scale=1.3)
# Mean colour levels, of 255: below which infrared or depth shows a face better, and what a dim face
# is raised to.
_DARK, _WELL_LIT = 20, 90


class Thumbnails:
    """A JPEG for each track, of up to `faces` of its best shots side by side.

    Args:
        among: how many of the best shots they are chosen from, evenly over time.
    """

    def __init__(self, faces: int, among: int) -> None:
        self._faces, self._among = faces, among
        self._jpegs: dict[int, bytes] = {}
        self._track = -1
        self._shots: dict[int, tuple[Frames, Detections]] = {}

    def add(self, frames: Frames, found: Detections, quality: float) -> None:
        """One shot. They come by track, and best first."""
        assert found.track is not None
        assert frames.index is not None
        if int(found.track) != self._track:
            self._end_track()
            self._track = int(found.track)
        if len(self._shots) < self._among:
            self._shots[int(frames.index)] = frames, found

    def jpegs(self) -> dict[int, bytes]:
        self._end_track()
        return self._jpegs

    def _end_track(self) -> None:
        if order := sorted(self._shots):
            steps = torch.linspace(0, len(order) - 1, min(self._faces, len(order))).round().long()
            faces = Faces.cat([_CROPPER(*self._shots[order[step]]) for step in steps])
            _strip(faces).save(jpeg := BytesIO(), "jpeg", quality=85)
            self._jpegs[self._track], self._shots = jpeg.getvalue(), {}


def _strip(faces: Faces) -> Image.Image:
    quarter, last, tiles = _CROPPER.size // 4, faces.modalities[-1], faces.rgb
    middle = None if tiles is None else tiles[..., quarter:-quarter, quarter:-quarter].float()
    level = None if middle is None else middle.mean((1, 2, 3), keepdim=True)
    if tiles is None or level is None or level.min() < _WELL_LIT:
        tiles = (to_unit_range(getattr(faces, last), last) * 255).byte().expand(-1, 3, -1, -1)
        if faces.rgb is not None and level is not None:
            gamma = math.log(_WELL_LIT / 255) / (level.clamp(_DARK, _WELL_LIT) / 255).log()
            tiles = (255 * (faces.rgb / 255) ** gamma).byte().where(level >= _DARK, tiles)
    # Crops are stretched to a square, and a face is easier to know in its own shape.
    strip = Image.fromarray(tiles.permute(2, 0, 3, 1).flatten(1, 2).contiguous().numpy())
    return strip.resize((len(tiles) * round(strip.height * BOX_ASPECT), strip.height))


def jpeg_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"
