"""Plausible other views of a face crop, for training and for galleries with few images."""

import math
from typing import Annotated

import torch
from kornia.geometry import axis_angle_to_rotation_matrix
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from rgbd_face.ops.cropping import BOX_ASPECT
from rgbd_face.ops.degradation import Draws, blur_colour, relight
from rgbd_face.ops.regions import crop_grid, resample
from rgbd_face.parts import checked
from rgbd_face.structures import Faces
from rgbd_face.structures.faces import FACE_DISTANCE

# Lengths here are in half-widths of the face box, which is this many metres.
_HALF_WIDTH = 0.072
# The head is taken to be an ellipsoid with these semi-axes: across, down, and front to back.
_HEAD = (1.0, 1.6, 1.4)
# The warp is smooth, so it is worked out on a grid this size and enlarged.
_WARP_SIZE = 32


class Augmenter(nn.Module):
    """Turns, shifts, relights and mirrors crops. Each amount is the most, in either direction.

    Args:
        yaw, pitch, roll: degrees.
        shift, zoom: shares of the face's half-width.
        light: natural log of the gain, overall and from the crop's centre to its edge.
        mirror: flip half of the copies.
        colour: natural log of each channel's gain. Above 0, tone curve and saturation vary too.
        blur: how many times fewer pixels colour may have across, with a sensor's noise.

    >>> faces = Faces(rgb=torch.full((2, 3, 16, 16), 100, dtype=torch.uint8))
    >>> Augmenter()(faces, torch.Generator().manual_seed(0)).rgb.shape
    torch.Size([2, 3, 16, 16])
    """

    @checked
    def __init__(
        self,
        yaw: NonNegativeFloat = 55,
        pitch: NonNegativeFloat = 25,
        roll: NonNegativeFloat = 8,
        shift: NonNegativeFloat = 0.07,
        zoom: NonNegativeFloat = 0.07,
        light: NonNegativeFloat = 0.1,
        mirror: bool = True,
        colour: NonNegativeFloat = 0,
        blur: Annotated[float, Field(ge=1)] = 1,
    ) -> None:
        super().__init__()
        self.yaw, self.pitch, self.roll = yaw, pitch, roll
        self.shift, self.zoom, self.light, self.mirror = shift, zoom, light, mirror
        self.colour, self.blur = colour, blur

    def forward(self, faces: Faces, generator: torch.Generator) -> Faces:
        """One random copy of each face. `generator` is on the CPU, so every device draws alike."""
        sample = next(iter(faces.tensors().values()))
        size, device = sample.shape[-1], sample.device
        draws = (torch.rand(len(faces), 11, generator=generator) * 2 - 1).to(device)
        turn, shift, zoom, light, flip = draws.split([3, 2, 2, 3, 1], dim=1)
        angles = turn * turn.new_tensor([self.pitch, self.yaw, self.roll]) * math.pi / 180
        rotation = axis_angle_to_rotation_matrix(angles)

        box = draws.new_tensor([1, 1 / BOX_ASPECT])
        seen = crop_grid(_WARP_SIZE, device) * box * (zoom * self.zoom).exp()[:, None, None]
        source = _onto_head(seen + shift[:, None, None] * self.shift, rotation)
        source = interpolate(source.movedim(3, 1), size, mode="bilinear").movedim(1, 3)
        grid = source / box
        if self.mirror:
            grid[..., 0] *= flip.sign()[..., None]

        rgb = depth = ir = None
        if faces.rgb is not None:
            slope = torch.einsum("hwc,nc->nhw", crop_grid(size, device), light[:, :2])
            gain = ((slope + light[:, 2:, None]) * self.light).exp()[:, None]
            rgb = self._exposed(resample(faces.rgb.float(), grid).mul_(gain), generator)
            rgb = rgb.round_().clamp_(0, 255).byte()
        if faces.depth is not None:
            depth = resample(faces.depth, grid, faces.depth > 0)
            points = torch.cat([source * _HALF_WIDTH, depth.movedim(1, 3) - FACE_DISTANCE], dim=3)
            turned = torch.einsum("nhwc,nc->nhw", points, rotation[:, 2])[:, None]
            depth = torch.where(depth > 0, turned + FACE_DISTANCE, 0)
        if faces.ir is not None:
            ir = resample(faces.ir, grid, faces.ir > 0)
        return Faces(rgb=rgb, depth=depth, ir=ir, labels=faces.labels)

    def _exposed(self, rgb: Tensor, generator: torch.Generator) -> Tensor:
        if not self.colour and self.blur == 1:
            return rgb
        draws = Draws.seeded(len(rgb), rgb.device, generator)
        if self.colour:
            rgb = relight(rgb, draws) * draws.uniform(-self.colour, self.colour, channels=3).exp()
        return blur_colour(rgb, draws.between(1, self.blur), draws) if self.blur > 1 else rgb


def _onto_head(seen: Tensor, rotation: Tensor) -> Tensor:
    """Where points (N, H, W, 2) in the box of a turned head lie on the same head facing front."""
    axes = seen.new_tensor(_HEAD)
    # A face box follows the face: to the outline on the side it turns to, and partly up and down.
    front = -rotation[:, :2, 2] * axes[2]
    outline = (rotation[:, 0] * axes).norm(dim=1)
    centre = torch.stack([front[:, 0].sign() * (outline - axes[0]), front[:, 1] * 0.6], dim=1)

    # In these coordinates the head is the unit sphere.
    to_sphere = rotation / axes
    origin = (seen + centre[:, None, None]) @ to_sphere[:, None, :2]
    ray = normalize(to_sphere[:, 2])[:, None, None]
    nearest = origin - (origin * ray).sum(3, keepdim=True) * ray
    miss = nearest.square().sum(3, keepdim=True) - 1
    hit = nearest - (-miss).relu().sqrt() * ray
    # The back of the head was never seen, so it repeats the skin just inside the outline.
    flat = torch.where(hit[..., 2:] > 0, normalize(hit[..., :2], dim=3) * 0.9, hit[..., :2])
    # Past the outline a ray sees the room, as the crop's own edge does.
    room = seen * (1 + front[:, 0].abs())[:, None, None, None]
    return torch.where(miss > 0, room, flat * axes[:2])
