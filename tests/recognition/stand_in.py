"""A small ONNX network with random weights, laid out as SFace and ArcFace exports are."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save_graph(path, nodes, arrays, shape, opset=11):
    graph = helper.make_graph(
        nodes,
        "stand_in",
        [helper.make_tensor_value_info("data", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("fc1", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    onnx.save(model, path)
    return path


def save_stand_in(path):
    """(1, 3, 112, 112) RGB from 0 to 255 -> (1, 128)."""
    rng, nodes, arrays = np.random.default_rng(0), [], {}

    def add(operator, *constants, last=False, **attributes):
        names = [f"layer{len(nodes)}.{number}" for number in range(len(constants))]
        arrays.update({n: np.array(c, np.float32) for n, c in zip(names, constants, strict=True)})
        source = nodes[-1].output[0] if nodes else "data"
        output = "fc1" if last else f"layer{len(nodes)}"
        nodes.append(helper.make_node(operator, [source, *names], [output], **attributes))

    def normalise(width, last=False):
        scale, variance = rng.uniform(0.5, 1.5, (2, width))
        bias, mean = rng.normal(0, 0.01, (2, width))
        add("BatchNormalization", scale, bias, mean, variance, epsilon=1e-3, last=last)

    add("Sub", [127.5])
    add("Mul", [1 / 128])
    for inputs, outputs, group in ((3, 8, 1), (8, 8, 8), (8, 16, 1), (16, 16, 16)):
        weight = rng.normal(0, (9 * inputs / group) ** -0.5, (outputs, inputs // group, 3, 3))
        add("Conv", weight, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, group=group)
        normalise(outputs)
        add("PRelu", rng.uniform(0, 0.4, (outputs, 1, 1)))
    add("Dropout", ratio=0.4)
    add("Flatten")
    add("Gemm", rng.normal(0, 0.05, (128, 16 * 7 * 7)), np.zeros(128), transB=1)
    normalise(128, last=True)
    return save_graph(path, nodes, arrays, [1, 3, 112, 112])
