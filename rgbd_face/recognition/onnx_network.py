"""An ONNX graph as a torch module: on any device, in batches, and trainable."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self, get_args
from weakref import WeakKeyDictionary

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from torch import Tensor, nn

from rgbd_face.errors import UserError
from rgbd_face.ops.onnx_operators import OPERATORS, TAKE_SIZES
from rgbd_face.ops.onnx_session import CpuSession
from rgbd_face.recognition.frozen_network import equal_session

_OLDEST_OPSET, _USUAL_SIDE = 7, 112
Batching = Literal["as_written", "reshaped", "mapped"]
# Which inputs of an operator are weights. Other constants, such as a mean to subtract, stay fixed.
_LEARNT = {
    "Conv": slice(1, 3),
    "Gemm": slice(1, 3),
    "MatMul": slice(1, 2),
    "PRelu": slice(1, 2),
    "BatchNormalization": slice(1, 3),
    "LayerNormalization": slice(1, 3),
}
# Each network's session, and the weights and input that it is for. A copy starts with none.
_SESSIONS: WeakKeyDictionary[nn.Module, tuple[object, CpuSession | None]] = WeakKeyDictionary()
# Activations of more pictures than this no longer fit a CPU's cache.
_CPU_BATCH = 16


class OnnxNetwork(nn.Module):
    """One input and one output. `read` gives it its weights; a bundle needs no ONNX file.

    Args:
        nodes: each step's operator, inputs, output and attributes. The input is called `input`,
            and the last step's output is the network's.
        shapes: of each float constant, by name.
        integers: the other constants' values, by name. They are sizes, so they stay on the host.
        batching: for a graph that was exported for one picture. "reshaped" reads a leading 1 in
            a Reshape as the batch, and "mapped" runs the graph under `vmap`.
    """

    def __init__(
        self,
        nodes: list[dict[str, Any]],
        shapes: dict[str, list[int]],
        integers: dict[str, Any],
        batching: Batching = "reshaped",
    ) -> None:
        super().__init__()
        self.nodes, self.shapes, self.integers, self.batching = nodes, shapes, integers, batching
        learnt = {name for n in nodes for name in n["inputs"][_LEARNT.get(n["operator"], slice(0))]}
        for name, shape in shapes.items():
            unread = torch.full(shape, torch.nan)
            if name in learnt:
                self.register_parameter(name, nn.Parameter(unread))
            else:
                self.register_buffer(name, unread)
        self._last_use = {name: step for step, n in enumerate(nodes) for name in n["inputs"]}

    @classmethod
    def read(cls, path: Path) -> Self:
        """The steps that lead to the file's first output."""
        try:
            model = onnx.load(path)
        except DecodeError:
            raise UserError(f"{path} is not an ONNX file. Export the network to ONNX.") from None
        graph = model.graph
        arrays = {value.name: onnx.numpy_helper.to_array(value) for value in graph.initializer}
        inputs = [value.name for value in graph.input if value.name not in arrays]
        opset = max(
            (o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0
        )
        if len(inputs) != 1 or opset < _OLDEST_OPSET:
            raise UserError(
                f"{path} has {len(inputs)} inputs and opset {opset}. Export it with the picture as "
                f"its only input, and opset {_OLDEST_OPSET} or later."
            )
        # Names in a file may hold dots, which a module's may not.
        names, nodes = {graph.output[0].name: "output", inputs[0]: "input", "": ""}, []
        for node in reversed(graph.node):
            if not (used := [n for n, name in enumerate(node.output) if name and name in names]):
                continue
            attributes = {attribute.name: _value(attribute) for attribute in node.attribute}
            if node.op_type == "Constant":
                (arrays[node.output[0]],) = attributes.values()
                continue
            if node.op_type not in OPERATORS or (used != [0] and node.op_type != "Split"):
                raise UserError(
                    f"{path} uses the operator {node.op_type}, which cannot be run here. "
                    "Export the network in float32, for inference, and not quantised."
                )
            if node.op_type == "Softmax" and opset < 13:
                attributes = {"axis": 1, "flatten": 1} | attributes
            for part in used:
                if node.op_type == "Split":
                    attributes |= {"part": part, "parts": len(node.output)}
                step = {
                    "operator": node.op_type,
                    "inputs": [names.setdefault(name, f"v{len(names)}") for name in node.input],
                    "output": names[node.output[part]],
                    "attributes": {key: np.asarray(v).tolist() for key, v in attributes.items()},
                }
                nodes.append(step)
        constants = {names[name]: torch.tensor(a) for name, a in arrays.items() if name in names}
        floats = {name: value for name, value in constants.items() if value.is_floating_point()}
        integers = {name: value.tolist() for name, value in constants.items() if name not in floats}
        steps = [node for node in reversed(nodes) if not _fold(node, integers)]
        network = cls(steps, {name: list(v.shape) for name, v in floats.items()}, integers)
        network.load_state_dict(floats)
        (picture,) = (value for value in graph.input if value.name == inputs[0])
        sides = [axis.dim_value or _USUAL_SIDE for axis in picture.type.tensor_type.shape.dim[2:]]
        if len(sides) == 2 and max(sides) <= 1024:
            network._choose_batching(torch.rand(2, 3, *sides, generator=torch.Generator()))
        return network

    @torch.no_grad()
    def _choose_batching(self, pictures: Tensor) -> None:
        """The quickest way that gives each picture what it gets alone."""
        with suppress(RuntimeError, TypeError, ValueError, LookupError):
            self.batching = "as_written"
            alone = torch.cat([self.in_torch(picture) for picture in pictures.split(1)])
            for self.batching in get_args(Batching):
                with suppress(RuntimeError, LookupError):
                    together = self.in_torch(pictures)
                    is_shaped = together.shape == alone.shape
                    if is_shaped and (together - alone).norm() <= 1e-3 * alone.norm():
                        return

    def forward(self, pictures: Tensor) -> Tensor:
        if torch.is_grad_enabled() or torch.compiler.is_compiling():
            _SESSIONS.pop(self, None)  # The weights may be about to change.
            return self.in_torch(pictures)
        if pictures.device.type != "cpu":
            return self.in_torch(pictures)
        if len(pictures) and not torch.is_autocast_enabled("cpu"):  # noqa: SIM102
            if session := self._session(pictures[:1]):
                # Singly, a picture stays in the cache, and gets the same bits in any batch.
                return torch.cat([output for (output,) in session(pictures.split(1))])
        return torch.cat([self.in_torch(part) for part in pictures.split(_CPU_BATCH)])

    def _session(self, picture: Tensor) -> CpuSession | None:
        weights = self._parameters | self._buffers
        tensors = [tensor for tensor in weights.values() if tensor is not None]
        key = picture.shape, [(t.data_ptr(), t.is_inference() or t._version) for t in tensors]
        if _SESSIONS.get(self, (None,))[0] != key:
            constants = self.integers | {n: getattr(self, n).detach() for n in self.shapes}
            steps = []
            for node in self.nodes:  # A slope, say, may be a weight that is only reshaped.
                if set(node["inputs"]) <= constants.keys():
                    constants[node["output"]] = _run(node, constants)
                else:
                    steps.append(node)
            used = {
                name: constants[name] for s in steps for name in s["inputs"] if name in constants
            }
            _SESSIONS[self] = key, equal_session(steps, used, self.in_torch, picture)
        return _SESSIONS[self][1]

    def in_torch(self, pictures: Tensor) -> Tensor:
        if self.batching == "mapped":
            if not pictures.shape[0]:
                return self._steps(pictures.new_zeros(1, *pictures.shape[1:]))[:0]
            return torch.vmap(self._steps)(pictures[:, None])[:, 0]
        return self._steps(pictures)

    def _steps(self, pictures: Tensor) -> Tensor:
        values = self.integers | {name: getattr(self, name) for name in self.shapes}
        values["input"] = pictures
        for step, node in enumerate(self.nodes):
            values[node["output"]] = _run(node, values, self.batching == "reshaped")
            for name in node["inputs"]:
                if self._last_use[name] == step:
                    values.pop(name, None)
        return values["output"]


def _run(node: dict[str, Any], values: dict[str, Any], one_is_the_batch: bool = False) -> Tensor:
    arguments: list[Any] = [values[name] if name else None for name in node["inputs"]]
    # Sizes stay plain numbers where they may, since `export` cannot see into a tensor.
    count = 1 if node["operator"] in TAKE_SIZES else len(arguments)
    # What is worked out from sizes is on the host until it meets the pictures.
    devices = [a.device for a in arguments[:count] if isinstance(a, Tensor) and not a.is_cpu]
    for position, value in enumerate(arguments[:count]):
        if isinstance(value, int | list) or (devices and value is not None):
            arguments[position] = torch.as_tensor(value, device=devices[0] if devices else None)
    if one_is_the_batch and node["operator"] == "Reshape":
        pictures, sizes = arguments
        if pictures.is_floating_point() and pictures.ndim > 1 and sizes[0] == 1:
            arguments[1] = [pictures.shape[0], *map(int, sizes[1:])]
    return OPERATORS[node["operator"]](*arguments, **node["attributes"])


def _fold(node: dict[str, Any], integers: dict[str, Any]) -> bool:
    """Work out a step on constant sizes once, into `integers`. False if it is no such step."""
    if not set(node["inputs"]) <= integers.keys() or node["operator"] == "ConstantOfShape":
        return False
    if (result := _run(node, integers)).is_floating_point() or not result.numel():
        return False
    integers[node["output"]] = result.tolist()
    return True


def _value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value
