"""YuNet (Wu, Peng and Yu 2023), run in torch from the weights that OpenCV publishes."""

from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate, pad

from rgbd_face.devices import full_precision
from rgbd_face.files.weights import Weights
from rgbd_face.ops.roi import boxes_around
from rgbd_face.structures import Detections

_FILE = "face_detection_yunet_2023mar.onnx"
WEIGHTS = Weights(
    _FILE,
    f"https://huggingface.co/opencv/face_detection_yunet/resolve/main/{_FILE}",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
_STRIDES = (8, 16, 32)
_STRIP_ROWS, _STEM_REACH = 192, 24
_Layer = tuple[Tensor, Tensor]


def _read_layers() -> list[_Layer]:
    """The weight and bias of each convolution, in the graph's order."""
    import onnx  # Slow to import, and `detector=depth` never needs it.

    graph = onnx.load(WEIGHTS.path()).graph
    values = {v.name: torch.tensor(onnx.numpy_helper.to_array(v)) for v in graph.initializer}
    return [(values[n.input[1]], values[n.input[2]]) for n in graph.node if n.op_type == "Conv"]


class _Pointwise(nn.Conv2d):
    """A 1x1 convolution by each device's quickest way."""

    def forward(self, maps: Tensor) -> Tensor:
        assert self.bias is not None
        if maps.device.type == "cpu":
            # Dilating one tap changes nothing, but keeps torch on oneDNN, which is twice as fast.
            return conv2d(maps, self.weight, self.bias, dilation=2)
        weight = self.weight.flatten(1).expand(maps.shape[0], -1, -1)
        return self.bias[:, None].baddbmm(weight, maps.flatten(2)).unflatten(2, maps.shape[2:])


def _convolution(weight: Tensor, bias: Tensor, stride: int = 1) -> nn.Conv2d:
    outputs, inputs, size, _ = weight.shape
    groups, kind = outputs if inputs == 1 else 1, _Pointwise if size == 1 else nn.Conv2d
    layer = kind(inputs * groups, outputs, size, stride, size // 2, 1, groups, device="meta")
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer


def _units(layers: Iterator[_Layer], count: int) -> nn.Sequential:
    """A unit is a pointwise and then a depthwise convolution."""
    modules: list[nn.Module] = []
    for _ in range(count):
        modules += [_convolution(*next(layers)), _convolution(*next(layers)), nn.ReLU(inplace=True)]
    return nn.Sequential(*modules)


class _Halve(nn.Module):
    """2x2 max pooling of even sides. `max_pool2d` also finds indices, and takes thrice as long."""

    def forward(self, maps: Tensor) -> Tensor:
        rows = torch.maximum(maps[:, :, ::2], maps[:, :, 1::2])
        return torch.maximum(rows[..., ::2], rows[..., 1::2])


def _joined(layers: list[_Layer]) -> nn.Conv2d:
    weights, biases = zip(*layers, strict=True)
    return _convolution(torch.cat(weights), torch.cat(biases))


class YuNet(nn.Module):
    """Finds faces of about 10 to 300 pixels, with five landmarks, in pictures of any size."""

    def __init__(self) -> None:
        super().__init__()
        layers = iter(_read_layers())
        weight, bias = next(layers)
        first = _convolution(weight.flip(1), bias, stride=2)  # The weights are for BGR.
        self.stem = nn.Sequential(first, nn.ReLU(inplace=True))
        for count in (1, 4):
            *units, relu = _units(layers, count)
            self.stem.extend([*units, _Halve(), relu])
        self.stages = nn.ModuleList(_units(layers, 2) for _ in _STRIDES)
        for stage in self.stages[1:]:
            stage.insert(0, _Halve())  # type: ignore[operator]
        self.laterals = nn.ModuleList(_units(layers, 1) for _ in _STRIDES)
        # Class, box, objectness and landmarks each have a unit for each stride. They run as one.
        rest = list(layers)
        self.heads = nn.ModuleList(
            nn.Sequential(_joined(rest[start::6]), _joined(rest[start + 1 :: 6]))
            for start in (0, 2, 4)
        )
        self.requires_grad_(False)

    def forward(self, rgb: Tensor, min_score: float) -> Detections:
        """Every answer for (N, 3, H, W) pictures from 0 to 255, overlapping ones included."""
        pixels = 1 << (19 if rgb.device.type == "cpu" else 25)  # Bounds memory.
        pieces = rgb.split(max(1, pixels // (rgb.shape[2] * rgb.shape[3])))
        return Detections.cat([self._answers(piece, min_score) for piece in pieces])

    def _answers(self, rgb: Tensor, min_score: float) -> Detections:
        count, _, height, width = rgb.shape
        # cuDNN plans the first layer anew for each shape, so a GPU is given few batch sizes.
        spare = (1 << (count - 1).bit_length()) - count if rgb.is_cuda and count else 0
        if spare or height % 32 or width % 32:
            rgb = pad(rgb, (0, -width % 32, 0, -height % 32, 0, 0, 0, spare))
        with full_precision():
            answers = torch.cat([m[:count].flatten(2).mT for m in self._maps(rgb)], dim=1)
        cells = _cells(*rgb.shape[2:], rgb.device)
        scores = (answers[..., 0].sigmoid() * answers[..., 5].sigmoid()).sqrt()
        frame, cell = (scores >= min_score).nonzero().T
        answers, corner, stride = answers[frame, cell], cells[cell, :2], cells[cell, 2:]
        boxes = boxes_around(corner + answers[:, 1:3] * stride, answers[:, 3:5].exp() * stride)
        landmarks = corner[:, None] + answers[:, 6:].unflatten(1, (5, 2)) * stride[:, None]
        return Detections(frame, boxes, landmarks, scores[frame, cell], frame_count=count)

    def _maps(self, pictures: Tensor) -> list[Tensor]:
        """(N, 16, H / stride, W / stride) for each stride."""
        features = [self.stages[0](self._early_features(pictures))]
        for stage in self.stages[1:]:
            features.append(stage(features[-1]))
        levels: list[Tensor] = []
        for lateral, feature in zip(self.laterals, reversed(features), strict=True):
            if levels:
                feature = interpolate(levels[0], scale_factor=2.0).add_(feature)
            levels.insert(0, lateral(feature))
        return [head(level) for head, level in zip(self.heads, levels, strict=True)]

    def _early_features(self, pictures: Tensor) -> Tensor:
        """(N, 64, H / 8, W / 8). On a CPU it is made in strips, which stay in the cache."""
        if pictures.device.type != "cpu":
            # Channels first keeps the later layers off cuDNN, which takes over 30 s to plan them.
            return self.stem(pictures.float().contiguous())
        height, rows = pictures.shape[2], _STRIP_ROWS
        if height <= rows:
            return self.stem(pictures.to(torch.float32, memory_format=torch.channels_last))
        strips = []
        for top in range(0, height, rows):
            start = max(0, top - _STEM_REACH)
            strip = pictures[:, :, start : top + rows + _STEM_REACH]
            features = self.stem(strip.to(torch.float32, memory_format=torch.channels_last))
            strips.append(features[:, :, (top - start) // 8 :][:, :, : rows // 8])
        return torch.cat(strips, dim=2).contiguous(memory_format=torch.channels_last)


@lru_cache(maxsize=8)
def _cells(height: int, width: int, device: torch.device) -> Tensor:
    """(cells, 3) x and y of each answer's corner in the picture, and its stride."""
    levels = []
    for stride in _STRIDES:
        y, x = torch.cartesian_prod(*(torch.arange(0, n, stride) for n in (height, width))).T
        levels.append(torch.stack([x, y, torch.full_like(x, stride)], dim=1))
    return torch.cat(levels).to(device, torch.float32)
