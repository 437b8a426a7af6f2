"""From frames and detections to face crops that say nothing of where the person stood."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from rgbd_face.ops.padding import constant
from rgbd_face.ops.regions import (
    box_regions,
    landmark_regions,
    scale_regions,
    template_points,
)
from rgbd_face.ops.roi import roi_align
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Faces, Frames
from rgbd_face.structures.faces import FACE_DISTANCE

# Eyes, nose tip and mouth corners of a frontal face, in half-widths of its box from the centre.
TEMPLATE = ((-0.45, -0.34), (0.45, -0.34), (0.0, 0.23), (-0.41, 0.63), (0.41, 0.63))
# A face box's width over its height.
BOX_ASPECT = 0.73
# Depth further than this from the face, in metres, is the room or someone else.
HEAD_REACH = 0.15
# The median distance of a face's surface from its median depth, in metres.
_TYPICAL_RELIEF = 0.015
_PROBE_SIZE = 16

# The five landmarks in a crop's pixels, whose centres are whole numbers, as OpenCV counts them.
Template = Annotated[tuple[tuple[float, float], ...], Field(min_length=5, max_length=5)]


class Cropper(nn.Module):
    """Cuts every modality of each detected face to one square grid.

    Args:
        size: side of the crop in pixels.
        scale: the crop's extent as a multiple of the face box.
        align: place the crop by the five landmarks, where a face has them, and not by its box.
        depth: a cleanup or enhancer, called on the depth crops with the colour crops as guide.
        template: where the landmarks go, for a face network. The crop is then not stretched, and
            `scale` and `align` do not apply. A face without landmarks gets usual ones for its box.
        reach: read nothing beyond this multiple of the face box, or beyond the frame: it is 0.

    >>> frames = Frames(depth=torch.full((1, 1, 48, 64), 2.5))
    >>> face = Detections(torch.tensor([0]), torch.tensor([[8.0, 8, 30, 38]]))
    >>> Cropper(16)(frames, face).depth.mean().round(decimals=3)
    tensor(1.)
    """

    @checked
    def __init__(
        self,
        size: Annotated[int, Field(ge=16, le=512)] = 64,
        scale: Annotated[float, Field(ge=0.25, le=4)] = 1.0,
        align: bool = False,
        depth: nn.Module | None = None,
        template: Template | None = None,
        reach: Annotated[float, Field(ge=1)] | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale, self.align, self.depth = size, scale, align, depth
        self.template, self.reach = template, reach

    def forward(self, frames: Frames, detections: Detections) -> Faces:
        """Landmarks may be NaN for a face without them. uint8 depth is relative, near bright."""
        frame, face = detections.frame, self._face_regions(detections)
        regions = self._crop_regions(detections, face)
        bounds = self._bounds(detections.boxes)
        rgb = depth = ir = None
        if frames.rgb is not None:
            rgb = roi_align(frames.rgb, frame, regions, self.size, bounds=bounds).round().byte()
        if (step := frames.depth_step) > 1:
            face, regions = face / step, regions / step
            bounds = None if bounds is None else bounds / step
        if frames.ir is not None:
            # Infrared fades with the square of the distance, so its level would give that away.
            level = face_median(frames.ir, frame, face)[:, None, None, None]
            ir = roi_align(frames.ir, frame, regions, self.size, _any_value(frame), bounds)
            ir = torch.where(level > 0, ir / level, 0)
        if frames.depth is not None:
            depth = self._cut_depth(frames.depth, frame, face, regions, bounds)
            depth = depth if self.depth is None else self.depth(depth, rgb)
        return Faces(rgb=rgb, depth=depth, ir=ir)

    def _face_regions(self, detections: Detections) -> Tensor:
        regions = box_regions(detections.boxes)
        if not self.align or detections.landmarks is None:
            return regions
        aligned = landmark_regions(detections.landmarks, constant(TEMPLATE, regions.device))
        aligned = aligned * constant((1, 1 / BOX_ASPECT, 1), regions.device)
        return torch.where(aligned.isfinite().flatten(1).all(1)[:, None, None], aligned, regions)

    def _crop_regions(self, detections: Detections, face: Tensor) -> Tensor:
        if self.template is None:
            return scale_regions(face, self.scale)
        landmarks = usual_landmarks(detections.boxes)
        if detections.landmarks is not None:
            landmarks = detections.landmarks.where(detections.landmarks.isfinite(), landmarks)
        template = template_points(self.template, self.size, landmarks.device).to(landmarks)
        return landmark_regions(landmarks, template, in_crop=True)

    def _bounds(self, boxes: Tensor) -> Tensor | None:
        if self.reach is None:
            return None
        return boxes + (boxes - boxes.roll(2, dims=1)) * (self.reach - 1) / 2

    def _cut_depth(
        self, maps: Tensor, frame: Tensor, face: Tensor, regions: Tensor, bounds: Tensor | None
    ) -> Tensor:
        middle = face_median(maps, frame, face)
        if maps.is_floating_point():
            keep = torch.stack([middle - HEAD_REACH, middle + HEAD_REACH], dim=1)
            crops = roi_align(maps, frame, regions, self.size, keep, bounds)
            relief = crops - middle[:, None, None, None]
        else:
            crops = roi_align(maps, frame, regions, self.size, _any_value(frame), bounds)
            relief = middle[:, None, None, None] - crops
            spread = torch.where(crops > 0, relief.abs(), torch.nan).flatten(1).nanmedian(1).values
            relief = relief * _TYPICAL_RELIEF / spread.clamp(min=1)[:, None, None, None]
        return torch.where((crops > 0) & (relief.abs() <= HEAD_REACH), relief + FACE_DISTANCE, 0)


def usual_landmarks(boxes: Tensor) -> Tensor:
    """(K, 4) boxes -> (K, 5, 2) landmarks of a face that looks at the camera from each."""
    regions = box_regions(boxes)
    usual = constant(TEMPLATE, boxes.device) * constant((1, BOX_ASPECT), boxes.device)
    return usual @ regions[..., :2] + regions[:, None, :, 2]


def _any_value(frame: Tensor) -> Tensor:
    return constant((0, torch.inf), frame.device).expand(len(frame), 2)


def face_median(maps: Tensor, frame: Tensor, regions: Tensor) -> Tensor:
    """(K,) median of a map with holes over the middle of each face; 0 where that is all holes.

    Args:
        maps: (N, 1, H, W) depth or infrared; 0 is missing.
        frame, regions: as for `roi_align`, with (K, 2, 3) regions.
    """
    middle = scale_regions(regions, 0.6)
    samples = roi_align(maps, frame, middle, _PROBE_SIZE, _any_value(frame)).flatten(1)
    return torch.where(samples > 0, samples, torch.nan).nanmedian(1).values.nan_to_num(0)
