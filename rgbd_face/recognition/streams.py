"""The four networks behind `fusion`. Each turns a head crop into a vector of unit length."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, normalize

from rgbd_face.ops.head_crops import LANDMARKS, expose, relief_maps, resize, resize_depth
from rgbd_face.ops.regions import crop_grid, landmark_regions, template_points
from rgbd_face.recognition.embedder import Embedder

# The side of the crops that the learnt networks are trained on, and are later given.
LEARNT_SIZE = 64
HEAD_FEATURES = 128
_HEAD_SIZE = 48


class HeadNetwork(nn.Sequential):
    """(N, channels, 48, 48) -> (N, `HEAD_FEATURES`). Small enough to train on a CPU in minutes."""

    def __init__(self, channels: int, width: int) -> None:
        layers: list[nn.Module] = []
        for multiple, kernel, stride in ((1, 4, 2), (2, 3, 2), (2, 3, 1), (4, 3, 2), (4, 3, 1)):
            convolution = nn.Conv2d(channels, width * multiple, kernel, stride, 1, bias=False)
            channels = width * multiple
            layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        output = nn.Linear(channels * (_HEAD_SIZE // 8) ** 2, HEAD_FEATURES, bias=False)
        super().__init__(*layers, nn.Flatten(), output, nn.BatchNorm1d(HEAD_FEATURES))

    def forward(self, maps: Tensor) -> Tensor:
        output = super().forward(maps.contiguous(memory_format=torch.channels_last))
        return normalize(output.float())


class HeadNetworks(nn.Module):
    """`appearance` reads colour with depth, if there is any. `shape` reads depth alone."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.appearance, self.shape = HeadNetwork(6, width), HeadNetwork(3, width)

    @staticmethod
    def relief(depth: Tensor) -> Tensor:
        """(N, 1, `LEARNT_SIZE`, `LEARNT_SIZE`) depth as both networks take it."""
        return relief_maps(resize_depth(depth, _HEAD_SIZE))

    @staticmethod
    def with_colour(relief: Tensor, rgb: Tensor) -> Tensor:
        return torch.cat([resize(expose(rgb), _HEAD_SIZE) / 64 - 1.5, relief], dim=1)


class FaceWindow(nn.Module):
    """A copy of an embedder that is given its own part of (N, 3, S, S) head crops, well exposed."""

    grid: Tensor

    def __init__(self, embedder: Embedder) -> None:
        super().__init__()
        self.embedder = copy.deepcopy(embedder)
        template = template_points(embedder.template, embedder.size)
        (region,) = landmark_regions(LANDMARKS[None], template, in_crop=True)
        grid = crop_grid(embedder.size, region.device) @ region[:, :2].T + region[:, 2]
        self.register_buffer("grid", grid, persistent=False)

    def forward(self, rgb: Tensor) -> Tensor:
        grid = self.grid.expand(rgb.shape[0], -1, -1, -1)
        return normalize(self.embedder(grid_sample(expose(rgb), grid, align_corners=False)).float())
