"""The ONNX operators of convolutional and attention networks, from opset 7 on, as torch functions.

Inputs come by position and attributes by name, so an attribute that is not handled is a TypeError.
An argument that was an attribute in early opsets and is an input in later ones takes either.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce as fold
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
    return x.reshape(sizes)


def _slice(
    x: Tensor, starts: Numbers, ends: Numbers, axes: Numbers | None = None, steps: Numbers = ()
) -> Tensor:
    starts = _list(starts)
    axes = range(len(starts)) if axes is None else _list(axes)
    cuts = zip(axes, starts, _list(ends), _list(steps) or [1] * len(starts), strict=True)
    for axis, start, end, step in cuts:
        if step > 0:
            x = x[(slice(None),) * (axis % x.ndim) + (slice(start, end, step),)]
        else:
            kept = range(x.shape[axis])[start:end:step]
            x = x.index_select(axis, torch.tensor(kept, dtype=torch.int64, device=x.device))
    return x


def _split(
    x: Tensor, split: Numbers = (), *, part: int, parts: int, axis: int = 0, num_outputs: int = 0
) -> Tensor:
    """One of its outputs: `OnnxNetwork` makes a step of each."""
    return (x.split(_list(split), axis) if len(split) else x.chunk(parts, axis))[part]


def _softmax(x: Tensor, *, axis: int = -1, flatten: int = 0) -> Tensor:
    """Before opset 13 it ran over all axes from `axis` on, which `flatten` asks for."""
    return x.flatten(axis).softmax(-1).reshape(x.shape) if flatten else x.softmax(axis)


def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    return F.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    is_causal: int = 0,
    softcap: float = 0,
    qk_matmul_output_mode: int = 0,
) -> Tensor:
    if softcap or query.ndim != 4:
        raise ValueError("attention with a soft cap or unsplit heads is not supported")
    return F.scaled_dot_product_attention(query, key, value, mask, 0, bool(is_causal), scale=scale)


def _cumulative_sum(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    dim = int(axis)
    sums = x.flip(dim).cumsum(dim).flip(dim) if reverse else x.cumsum(dim)
    return sums - x if exclusive else sums


def _scatter(x: Tensor, index: Tensor, values: Tensor, *, reduction: str = "none") -> Tensor:
    if reduction not in ("none", "add"):
        raise ValueError(f"scattering by {reduction} is not supported")
    return x.index_put(index.unbind(-1), values, accumulate=reduction == "add")


def _unsqueeze(x: Tensor, axes: Numbers) -> Tensor:
    rank = x.ndim + len(axes)
    for axis in sorted(axis % rank for axis in _list(axes)):
        x = x.unsqueeze(axis)
    return x


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def operator(
        x: Tensor, axes: Numbers = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        if noop_with_empty_axes and not len(axes):
            return x
        return reduce(x, dim=_list(axes) or list(range(x.ndim)), keepdim=bool(keepdims))

    return operator


def _clip(
    x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    return x.clamp(min, max)  # type: ignore[arg-type]


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    if x.requires_grad and x.is_cpu:  # There, the gradient of torch's own is not vectorised.
        return x.relu().lerp(x, slope.to(x.dtype))
    if slope.numel() == 1 or (slope.numel() == x.shape[1] and math.prod(slope.shape[2:]) == 1):
        return F.prelu(x, slope.flatten().to(x.dtype))
    return x.where(x > 0, x * slope)


# After their first input, these take sizes or axes, as tensors or as lists.
TAKE_SIZES = {"Expand", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Unsqueeze"}
TAKE_SIZES |= {"ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum"}
OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "And": torch.logical_and,
    "Attention": _attention,
    "AveragePool": _pooling(F.avg_pool2d),
    "BatchNormalization": _batch_norm,
    "Cast": lambda x, *, to, saturate=1: x.to(_TYPES[to]),
    "CastLike": lambda x, other, *, saturate=1: x.to(other.dtype),
    "Ceil": torch.ceil,
    "Clip": _clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "ConstantOfShape": lambda shape, *, value=(0.0,): torch.full(_list(shape), value[0]),
    "Conv": _conv,
    "Cos": torch.cos,
    "CumSum": _cumulative_sum,
    "Div": lambda a, b: a.div(b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Dropout": lambda x, *_, **__: x,
    "Einsum": lambda *operands, equation: torch.einsum(equation, *operands),
    "Equal": torch.eq,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, _list(shape))),
    "Flatten": lambda x, *, axis=1: x.flatten(axis).flatten(0, axis - 1),
    "Floor": torch.floor,
    "Gather": lambda x, index, *, axis=0: x[(slice(None),) * (axis % x.ndim) + (index,)],
    "Gelu": lambda x, *, approximate="none": F.gelu(x, approximate=approximate),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax((2, 3), keepdim=True),
    "Greater": torch.gt,
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": F.hardswish,
    "Identity": lambda x: x,
    "InstanceNormalization": lambda x, scale, bias, *, epsilon=1e-5: F.instance_norm(
        x, weight=scale, bias=bias, eps=epsilon
    ),
    "IsNaN": torch.isnan,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda x, *, alpha=0.01: F.leaky_relu(x, alpha),
    "Less": torch.lt,
    "Log": torch.log,
    "LpNormalization": lambda x, *, axis=-1, p=2: F.normalize(x, p, axis),
    "MatMul": torch.matmul,
    "Max": lambda *parts: fold(torch.maximum, parts),
    "MaxPool": _pooling(F.max_pool2d),
    "Min": lambda *parts: fold(torch.minimum, parts),
    "Mod": lambda a, b, *, fmod=0: a.fmod(b) if fmod else a.remainder(b),
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Not": torch.logical_not,
    "Pad": _pad,
    "Pow": torch.pow,
    "PRelu": _prelu,
    "Range": lambda *limits: torch.arange(*(limit.item() for limit in limits)),
    "Reciprocal": torch.reciprocal,
    "ReduceL2": _reduction(torch.linalg.vector_norm),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "Relu": torch.relu,
    "Reshape": _reshape,
    "ScatterND": _scatter,
    "Shape": lambda x, *, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Sigmoid": torch.sigmoid,
    "Sin": torch.sin,
    "Slice": _slice,
    "Softmax": _softmax,
    "Softplus": F.softplus,
    "Split": _split,
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes=(): x.squeeze(_list(axes)) if len(axes) else x.squeeze(),
    "Sub": torch.sub,
    "Sum": lambda *parts: fold(torch.add, parts),
    "Tanh": torch.tanh,
    "Tile": lambda x, repeats: x.repeat(_list(repeats)),
    "Transpose": lambda x, *, perm=(): x.permute(perm or list(reversed(range(x.ndim)))),
    "Unsqueeze": _unsqueeze,
    "Where": torch.where,
}
