"""YuNet (Wu, Peng and Yu 2023), from the file that OpenCV publishes.

A CPU runs its graph in onnxruntime, and any other device runs the same layers in torch.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from rgbd_face.devices import full_precision
from rgbd_face.files.weights import Weights
from rgbd_face.ops.onnx_session import CpuSession
from rgbd_face.ops.padding import rows_where
from rgbd_face.ops.roi import boxes_around
from rgbd_face.structures import Detections

_FILE = "face_detection_yunet_2023mar.onnx"
WEIGHTS = Weights(
    _FILE,
    f"https://huggingface.co/opencv/face_detection_yunet/resolve/main/{_FILE}",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
_STRIDES = (8, 16, 32)
# Of a picture with more pixels, a CPU makes the first layers' maps in strips, to bound memory.
_STRIP_PIXELS, _STEM_REACH = 2**21, 24
# Pixels at a time, on a CPU's core and on a GPU.
_CPU_PIECE, _GPU_PIECE = 2**16, 2**25
_Layer = tuple[Tensor, Tensor]


def _read_layers(graph: Any) -> list[_Layer]:
    """The weight and bias of each convolution, in the graph's order."""
    from onnx.numpy_helper import to_array

    values = {v.name: torch.tensor(to_array(v)) for v in graph.initializer}
    return [(values[n.input[1]], values[n.input[2]]) for n in graph.node if n.op_type == "Conv"]


def _sessions(graph: Any) -> list[CpuSession]:
    """For RGB of any size: all of `YuNet._maps`, its stem, and what follows the stem."""
    from onnx import TensorProto, helper, numpy_helper

    nodes = [n for n in graph.node if n.op_type not in ("Transpose", "Reshape", "Sigmoid")]
    weights = {value.name: numpy_helper.to_array(value) for value in graph.initializer}
    weights[nodes[0].input[1]] = weights[nodes[0].input[1]][:, ::-1]
    ends = [node.output[0] for node in nodes[-23::2]]
    maps = [f"stride{stride}" for stride in _STRIDES]
    nodes += [helper.make_node("Concat", ends[n::3], [name], axis=1) for n, name in enumerate(maps)]
    cut = [n for n, node in enumerate(nodes) if node.op_type == "MaxPool"][1] + 1

    def session(part: list[Any], channels: int, outputs: list[str]) -> CpuSession:
        port = partial(helper.make_tensor_value_info, elem_type=TensorProto.FLOAT)
        first = port(part[0].input[0], shape=["n", channels, "h", "w"])
        last = [port(name, shape=None) for name in outputs]
        used = weights.keys() & {name for node in part for name in node.input}
        arrays = [numpy_helper.from_array(weights[name], name) for name in sorted(used)]
        model = helper.make_model_gen_version(
            helper.make_graph(part, "yunet", [first], last, arrays),
            opset_imports=[helper.make_opsetid("", 11)],
        )
        return CpuSession(model.SerializeToString())

    return [
        session(nodes, 3, maps),
        session(nodes[:cut], 3, nodes[cut].input[:1]),
        session(nodes[cut:], 64, maps),
    ]


class _Pointwise(nn.Conv2d):
    """A 1x1 convolution as a matrix product, which cuDNN need not plan."""

    def forward(self, maps: Tensor) -> Tensor:
        assert self.bias is not None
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
        import onnx  # Slow to import, and `detector=depth` never needs it.

        graph = onnx.load(WEIGHTS.path()).graph
        self._whole, self._stem, self._rest = _sessions(graph)
        layers = iter(_read_layers(graph))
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
        count, _, height, width = rgb.shape
        if not count:
            nothing = rgb.new_empty(0, dtype=torch.float32)
            return Detections(
                nothing.long(), nothing.view(0, 4), nothing.view(0, 5, 2), nothing, frame_count=0
            )
        step, tables = max(1, _GPU_PIECE // (height * width)), []
        for first in range(0, count, step):
            found = self._answers(rgb[first : first + step], min_score)
            frame = (found.frame + first).where(found.frame >= 0, -1) if first else found.frame
            tables.append(replace(found, frame=frame, frame_count=count))
        return Detections.merge(tables)

    def _answers(self, rgb: Tensor, min_score: float) -> Detections:
        count, _, height, width = rgb.shape
        # cuDNN plans the first layer anew for each shape, so a GPU is given few batch sizes.
        spare = (1 << (count - 1).bit_length()) - count if rgb.is_cuda else 0
        if spare or height % 32 or width % 32:
            rgb = pad(rgb, (0, -width % 32, 0, -height % 32, 0, 0, 0, spare))
        maps = self._maps_on_cpu(rgb) if rgb.device.type == "cpu" else self._maps(rgb)
        answers = torch.cat([level[:count].flatten(2) for level in maps], dim=2)
        cells = _cells(*rgb.shape[2:], rgb.device)
        scores = (answers[:, 0].sigmoid() * answers[:, 5].sigmoid()).sqrt().flatten()
        rows = rows_where(scores >= min_score)
        frame, cell = rows // len(cells), rows % len(cells)
        answers, corner, stride = answers[frame, :, cell], cells[cell, :2], cells[cell, 2:]
        boxes = boxes_around(corner + answers[:, 1:3] * stride, answers[:, 3:5].exp() * stride)
        landmarks = corner[:, None] + answers[:, 6:].unflatten(1, (5, 2)) * stride[:, None]
        return Detections(frame, boxes, landmarks, scores[rows])

    @full_precision()
    def _maps(self, pictures: Tensor) -> list[Tensor]:
        """(N, 16, H / stride, W / stride) for each stride."""
        # Channels first keeps the later layers off cuDNN, which takes over 30 s to plan them.
        features = [self.stages[0](self.stem(pictures.float().contiguous()))]
        for stage in self.stages[1:]:
            features.append(stage(features[-1]))
        levels: list[Tensor] = []
        for lateral, feature in zip(self.laterals, reversed(features), strict=True):
            if levels:
                feature = interpolate(levels[0], scale_factor=2.0).add_(feature)
            levels.insert(0, lateral(feature))
        return [head(level) for head, level in zip(self.heads, levels, strict=True)]

    def _maps_on_cpu(self, pictures: Tensor) -> list[Tensor]:
        height, width = pictures.shape[2:]
        if height * width <= 8 * _CPU_PIECE:
            pieces = self._whole(pictures.split(max(1, _CPU_PIECE // (height * width))))
        elif height * width <= _STRIP_PIXELS:
            pieces = [self._whole([one])[0] for one in pictures.split(1)]
        else:
            pieces = [self._rest([self._stem_in_strips(one)])[0] for one in pictures.split(1)]
        return [torch.cat(level) for level in zip(*pieces, strict=True)]

    def _stem_in_strips(self, picture: Tensor) -> Tensor:
        rows = max(96, _STRIP_PIXELS // 2 // picture.shape[3] // 32 * 32)
        tops, reach = range(0, picture.shape[2], rows), _STEM_REACH
        strips = [
            self._stem([picture[:, :, max(0, t - reach) : t + rows + reach]])[0] for t in tops
        ]
        own = (s[:, :, min(t, reach) // 8 :] for t, (s,) in zip(tops, strips, strict=True))
        return torch.cat([strip[:, :, : rows // 8] for strip in own], dim=2)


@lru_cache(maxsize=8)
def _cells(height: int, width: int, device: torch.device) -> Tensor:
    """(cells, 3) x and y of each answer's corner in the picture, and its stride."""
    levels = []
    for stride in _STRIDES:
        y, x = torch.cartesian_prod(*(torch.arange(0, n, stride) for n in (height, width))).T
        levels.append(torch.stack([x, y, torch.full_like(x, stride)], dim=1))
    return torch.cat(levels).to(device, torch.float32)
