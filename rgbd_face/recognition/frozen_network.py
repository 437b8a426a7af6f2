"""Handing an `OnnxNetwork` that is not being trained to onnxruntime."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import torch
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor

from rgbd_face.ops.onnx_session import CpuSession

# A network does not record its opset. From 13 on, what earlier ones had as attributes are inputs.
_OPSETS = (17, 11)
_ONLY_IN_TRAINING = ("spatial", "momentum", "ratio")
_TOLERANCE = 1e-4

Step = dict[str, Any]


def equal_session(
    steps: list[Step], constants: dict[str, Any], in_torch: Callable[[Tensor], Tensor], like: Tensor
) -> CpuSession | None:
    """One that gives for a picture what torch gives; None if onnxruntime cannot do that.

    Args:
        like: (1, C, H, W), a picture that the network takes.
    """
    picture = like + torch.rand(like.shape, generator=torch.Generator())
    expected = in_torch(picture)
    for split_prelu, opset in product((True, False), _OPSETS):
        with suppress(Exception):  # onnxruntime's errors share no narrower class.
            session = CpuSession(_serialised(steps, constants, picture, opset, split_prelu))
            ((given,),) = session([picture])
            error = (given - expected).norm()
            if given.shape == expected.shape and error <= _TOLERANCE * expected.norm():
                return session
    return None


def _serialised(
    steps: list[Step], constants: dict[str, Any], picture: Tensor, opset: int, split_prelu: bool
) -> bytes:
    arrays = {name: np.asarray(value) for name, value in constants.items()}
    nodes = [node for step in steps for node in _nodes(step, arrays, split_prelu)]
    graph = helper.make_graph(
        nodes,
        "embedder",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, picture.shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    return bytes(model.SerializeToString())


def _nodes(step: Step, arrays: dict[str, np.ndarray], split_prelu: bool) -> Iterator[NodeProto]:
    """A step's nodes. Any weights that they need are added to `arrays`."""
    operator, inputs, output = step["operator"], step["inputs"], step["output"]
    slope = arrays.get(inputs[1]) if operator == "PRelu" and split_prelu else None
    if slope is not None and slope.size > 1:
        # As a * x + (1 - a) * relu(x), it stays in the convolutions' blocked memory layout.
        # Leaving that layout for each PRelu takes two thirds of a MobileFaceNet's time.
        yield helper.make_node("Relu", inputs[:1], [f"{output}.relu"])
        for name, source, gain in (("a", inputs[0], slope), ("b", f"{output}.relu", 1 - slope)):
            arrays[weight := f"{output}.{name}.weight"] = gain.reshape(-1, 1, 1, 1)
            yield helper.make_node("Conv", [source, weight], [f"{output}.{name}"], group=slope.size)
        yield helper.make_node("Add", [f"{output}.a", f"{output}.b"], [output])
        return
    attributes = {k: v for k, v in step["attributes"].items() if k not in _ONLY_IN_TRAINING}
    yield helper.make_node(operator, inputs, [output], **attributes)
