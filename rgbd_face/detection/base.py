"""What every detector is."""

from dataclasses import replace
from itertools import chain, groupby
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from rgbd_face.errors import UserError
from rgbd_face.files.pictures import as_levels, as_pictures
from rgbd_face.structures import Detections, Frames
from rgbd_face.structures.faces import Modality

Score = Annotated[float, Field(gt=0, le=1)]

# An adult's face box, forehead to chin, in metres.
FACE_WIDTH, FACE_HEIGHT = 0.14, 0.19
# Focal length over picture width where the lens is unknown: between a Kinect v1's and a v2's.
_USUAL_FOCAL = 0.7
# Frames a second where the rate is unknown. Too slow a guess only widens the search; too fast a
# one loses people.
_SLOW_FPS = 5


class Detector(nn.Module):
    """Finds faces in consecutive batches of one recording, and may keep state between them.

    Rows come in order of frame, and how the recording is cut into batches does not change them.

    Call it on `Frames`, or on anything that `as_pictures` takes. Those are unrelated pictures, and
    `frame` is each one's position.

    takes_coarse_depth: whether it heeds `Frames.depth_step`, which saves enlarging every frame.
    reads_infrared: whether it looks at infrared where there is colour too.
    is_light: whether a frame takes it about as long as reading one, so that the two share cores.
    takes_unrelated_photos: whether frames of colour alone are each searched on their own.
    """

    takes_coarse_depth = False
    reads_infrared = True
    is_light = False
    takes_unrelated_photos = False

    def __call__(self, frames: Any) -> Detections:
        if not isinstance(frames, Frames):
            batches = [
                torch.stack(list(run)) for _, run in groupby(as_pictures(frames), Tensor.size)
            ]
            if not self.takes_unrelated_photos:
                batches = [picture for batch in batches for picture in batch.split(1)]
            return Detections.cat([self._in_pictures(batch) for batch in batches])
        if frames.rgb is not None and frames.rgb.is_floating_point():
            frames = replace(frames, rgb=as_levels(frames.rgb))
        found: Detections = super().__call__(frames)
        return found

    def _in_pictures(self, pictures: Tensor) -> Detections:
        self.reset()
        device = next(chain(self.parameters(), self.buffers()), pictures).device
        return replace(self(Frames(pictures.to(device), still=True)), frame_count=len(pictures))

    def forward(self, frames: Frames) -> Detections:
        raise NotImplementedError

    def refine(self, frames: Frames, found: Detections) -> Detections:
        """The same faces, placed as exactly as can be. It gets only those that may be described."""
        return found

    def reset(self) -> None:
        """Forget the last recording. Call this before each new one."""
        for part in self.children():
            if isinstance(part, Detector):
                part.reset()


def require(frames: Frames, modality: Modality, detector: str) -> Tensor:
    """The pictures that `detector=` cannot do without."""
    images: Tensor | None = getattr(frames, modality)
    if images is None:
        kind, other = ("depth", "face") if modality == "depth" else ("colour", "depth")
        raise UserError(
            f"detector={detector} needs {kind}, and this recording has none. Use detector={other}."
        )
    return images


def focal_length(frames: Frames) -> float:
    """In pixels."""
    if frames.intrinsics is not None:
        return frames.intrinsics.fy
    return _USUAL_FOCAL * max(next(iter(frames.tensors().values())).shape[-2:])


def frame_times(frames: Frames, frames_before: int) -> Tensor:
    """(N,) float64 seconds into the recording, at a slow rate if the frames do not say."""
    if frames.time is not None and not frames.fps_assumed:
        return frames.time.double()
    device = next(iter(frames.tensors().values())).device
    return (frames_before + torch.arange(len(frames), device=device).double()) / _SLOW_FPS


def rising(value: Tensor, zero: float, one: float) -> Tensor:
    """From 0 at `zero` to 1 at `one`, which may be the smaller. 0 for NaN."""
    return ((value - zero) / (one - zero)).clamp(0, 1).nan_to_num(0)
