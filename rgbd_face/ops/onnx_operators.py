"""The ONNX operators that convolutional face networks use, from opset 7 on, as torch functions.

Inputs come by position and attributes by name, so an attribute that is not handled is a TypeError.
An argument that was an attribute in early opsets and is an input in later ones takes either.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Numbers = Tensor | Sequence[int]
_TYPES = {1: torch.float32, 6: torch.int32, 7: torch.int64, 9: torch.bool, 11: torch.float32}


def _list(numbers: Numbers) -> list[int]:
    return numbers.tolist() if isinstance(numbers, Tensor) else list(numbers)


def _pad(
    x: Tensor, pads: Numbers, value: Tensor | float | None = None, *, mode: str = "constant"
) -> Tensor:
    pads = _list(pads)
    half = len(pads) // 2
    sides = [pads[axis + end] for axis in reversed(range(half)) for end in (0, half)]
    if mode != "constant":
        return F.pad(x, sides[:4], {"edge": "replicate"}.get(mode, mode))
    return F.pad(x, sides, value=float(value or 0))


def _margins(
    x: Tensor, pads: Sequence[int], auto_pad: str, kernel: Sequence[int], strides: Sequence[int]
) -> list[int]:
    """Top, left, bottom and right."""
    if not auto_pad.startswith("SAME"):
        return list(pads)
    totals = [
        max(size - (side % step or step), 0)
        for side, size, step in zip(x.shape[2:], kernel, strides, strict=True)
    ]
    less, more = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
    return less + more if auto_pad == "SAME_UPPER" else more + less


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    dilations: Sequence[int] = (1, 1),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    auto_pad: str = "NOTSET",
) -> Tensor:
    span = [(size - 1) * gap + 1 for size, gap in zip(weight.shape[2:], dilations, strict=True)]
    pads = _margins(x, pads, auto_pad, span, strides)
    if pads[:2] != pads[2:]:
        x, pads = _pad(x, pads), [0, 0]
    return F.conv2d(x, weight, bias, tuple(strides), tuple(pads[:2]), tuple(dilations), group)


def _pooling(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def operator(
        x: Tensor,
        *,
        kernel_shape: Sequence[int],
        strides: Sequence[int] = (1, 1),
        pads: Sequence[int] = (0, 0, 0, 0),
        dilations: Sequence[int] = (1, 1),
        ceil_mode: int = 0,
        count_include_pad: int = 0,
        auto_pad: str = "NOTSET",
        storage_order: int = 0,
    ) -> Tensor:
        pads = _margins(x, pads, auto_pad, kernel_shape, strides)
        if pads[:2] != pads[2:] or max(dilations) > 1:
            raise ValueError("pooling with dilation or uneven padding is not supported")
        counting = {"count_include_pad": bool(count_include_pad)} if pool is F.avg_pool2d else {}
        return pool(x, kernel_shape, strides, pads[:2], ceil_mode=bool(ceil_mode), **counting)

    return operator


def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    return F.batch_norm(x, mean.detach(), variance.detach(), scale, bias, eps=epsilon)


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | float = 0.0,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    return alpha * (a.T if transA else a) @ (b.T if transB else b) + beta * c


def _reshape(x: Tensor, shape: Numbers, *, allowzero: int = 0) -> Tensor:
    sizes = [x.shape[axis] if size == 0 else size for axis, size in enumerate(_list(shape))]
    # A network that was exported for one picture has 1 where it means the batch.
    if x.is_floating_point() and x.ndim > 1 and sizes[0] == 1:
        sizes[0] = x.shape[0]
    return x.reshape(sizes)


def _slice(
    x: Tensor, starts: Numbers, ends: Numbers, axes: Numbers | None = None, steps: Numbers = ()
) -> Tensor:
    starts = _list(starts)
    axes = range(len(starts)) if axes is None else _list(axes)
    cuts = zip(axes, starts, _list(ends), _list(steps) or [1] * len(starts), strict=True)
    for axis, start, end, step in cuts:
        kept = range(x.shape[axis])[start:end:step]
        x = x.index_select(axis, torch.tensor(kept, dtype=torch.int64, device=x.device))
    return x


def _unsqueeze(x: Tensor, axes: Numbers) -> Tensor:
    rank = x.ndim + len(axes)
    for axis in sorted(axis % rank for axis in _list(axes)):
        x = x.unsqueeze(axis)
    return x


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def operator(
        x: Tensor, axes: Numbers, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        return reduce(x, dim=_list(axes), keepdim=bool(keepdims))

    return operator


def _clip(
    x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    return x.clamp(min, max)  # type: ignore[arg-type]


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    if slope.numel() == 1 or (slope.numel() == x.shape[1] and math.prod(slope.shape[2:]) == 1):
        return F.prelu(x, slope.flatten().to(x.dtype))
    return x.where(x > 0, x * slope)


# After their first input, these take sizes or axes, as tensors or as lists.
TAKE_SIZES = {"Expand", "Pad", "Reshape", "Slice", "Squeeze", "Unsqueeze"}
TAKE_SIZES |= {"ReduceL2", "ReduceMean", "ReduceSum"}
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "AveragePool": _pooling(F.avg_pool2d),
    "BatchNormalization": _batch_norm,
    "Cast": lambda x, *, to: x.to(_TYPES[to]),
    "Clip": _clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "ConstantOfShape": lambda shape, *, value=(0.0,): torch.full(_list(shape), value[0]),
    "Conv": _conv,
    "Div": lambda a, b: a.div(b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Dropout": lambda x, *_, **__: x,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, _list(shape))),
    "Flatten": lambda x, *, axis=1: x.flatten(axis).flatten(0, axis - 1),
    "Gather": lambda x, index, *, axis=0: x[(slice(None),) * (axis % x.ndim) + (index,)],
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": F.hardswish,
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, *, alpha=0.01: F.leaky_relu(x, alpha),
    "MatMul": torch.matmul,
    "MaxPool": _pooling(F.max_pool2d),
    "Mul": torch.mul,
    "Pad": _pad,
    "Pow": torch.pow,
    "PRelu": _prelu,
    "ReduceL2": _reduction(torch.linalg.vector_norm),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Shape": lambda x, *, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(_list(axes)),
    "Sub": torch.sub,
    "Transpose": lambda x, *, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
}
