"""An ONNX graph as a torch module: on any device, in batches, and trainable."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from torch import Tensor, nn

from rgbd_face.errors import UserError
from rgbd_face.ops.onnx_operators import OPERATORS, TAKE_SIZES

_OLDEST_OPSET = 7
# Which inputs of an operator are weights. Other constants, such as a mean to subtract, stay fixed.
_LEARNT = {
    "Conv": slice(1, 3),
    "Gemm": slice(1, 3),
    "MatMul": slice(1, 2),
    "PRelu": slice(1, 2),
    "BatchNormalization": slice(1, 3),
}


class OnnxNetwork(nn.Module):
    """One input and one output. `read` gives it its weights; a bundle needs no ONNX file.

    Args:
        nodes: each step's operator, inputs, output and attributes. The input is called `input`,
            and the last step's output is the network's.
        shapes: of each float constant, by name.
        integers: the other constants' values, by name. They are sizes, so they stay on the host.
    """

    def __init__(
        self, nodes: list[dict[str, Any]], shapes: dict[str, list[int]], integers: dict[str, Any]
    ) -> None:
        super().__init__()
        self.nodes, self.shapes, self.integers = nodes, shapes, integers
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
            if node.output[0] not in names:
                continue
            attributes = {attribute.name: _value(attribute) for attribute in node.attribute}
            if node.op_type == "Constant":
                (arrays[node.output[0]],) = attributes.values()
            elif node.op_type in OPERATORS:
                step = {
                    "operator": node.op_type,
                    "inputs": [names.setdefault(name, f"v{len(names)}") for name in node.input],
                    "output": names[node.output[0]],
                    "attributes": {key: np.asarray(v).tolist() for key, v in attributes.items()},
                }
                nodes.append(step)
            else:
                raise UserError(
                    f"{path} uses the operator {node.op_type}, which cannot be run here. "
                    "Use a convolutional network in float32, not quantised."
                )
        constants = {names[name]: torch.tensor(a) for name, a in arrays.items() if name in names}
        floats = {name: value for name, value in constants.items() if value.is_floating_point()}
        integers = {name: value.tolist() for name, value in constants.items() if name not in floats}
        steps = [node for node in reversed(nodes) if not _fold(node, integers)]
        network = cls(steps, {name: list(v.shape) for name, v in floats.items()}, integers)
        network.load_state_dict(floats)
        return network

    def forward(self, pictures: Tensor) -> Tensor:
        values = self.integers | {name: getattr(self, name) for name in self.shapes}
        values["input"] = pictures
        for step, node in enumerate(self.nodes):
            values[node["output"]] = _run(node, values)
            for name in node["inputs"]:
                if self._last_use[name] == step:
                    values.pop(name, None)
        return values["output"]


def _run(node: dict[str, Any], values: dict[str, Any]) -> Tensor:
    arguments = [values[name] if name else None for name in node["inputs"]]
    # Sizes stay plain numbers where they may, since `export` cannot see into a tensor.
    tensors = 1 if node["operator"] in TAKE_SIZES else len(arguments)
    arguments[:tensors] = [
        torch.tensor(a) if isinstance(a, int | list) else a for a in arguments[:tensors]
    ]
    return OPERATORS[node["operator"]](*arguments, **node["attributes"])


def _fold(node: dict[str, Any], integers: dict[str, Any]) -> bool:
    """Work out a step on constant sizes once, into `integers`. False if it is no such step."""
    if not set(node["inputs"]) <= integers.keys():
        return False
    if (result := _run(node, integers)).is_floating_point():
        return False
    integers[node["output"]] = result.tolist()
    return True


def _value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value
