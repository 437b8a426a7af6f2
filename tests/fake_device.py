"""A second device for machines that have none.

Real meta tensors hold no values, so they stop at the first op whose shape depends on the data.
These say that they are on `meta`, keep their values, and refuse to mix as a GPU's tensors do.
"""

import inspect
import sys

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

FAKE, _CPU = torch.device("meta"), torch.device("cpu")


def _is_away(value):
    return isinstance(value, Tensor) and value.__dict__.get("away", False)


def _send_away(tensor):
    tensor.away = True
    return tensor


def _is_fake_name(value):
    return isinstance(value, str | torch.device) and str(value) == str(FAKE)


def forget_cached_constants():
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("rgbd_face.") else ():
            if inspect.isroutine(value) and hasattr(value, "cache_clear"):
                value.cache_clear()


class FakeDevice(TorchFunctionMode):
    """Within it, tensors can be sent to `FAKE`."""

    def __enter__(self):
        forget_cached_constants()  # Real meta tensors and these must never meet.
        return super().__enter__()

    def __exit__(self, *error):
        forget_cached_constants()
        return super().__exit__(*error)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func == Tensor.device.__get__:
            return FAKE if _is_away(args[0]) else _CPU
        if func == Tensor.data.__set__:  # As `Module.to` moves a parameter.
            args[0].away = _is_away(args[1])
            return func(*args)
        if func in (torch._has_compatible_shallow_copy_type, torch._C._nn._parse_to, torch.device):
            return func(*args)
        given = tree_leaves((args, kwargs or {}))
        tensors = [value for value in given if isinstance(value, Tensor)]
        named = [str(v) for v in given if isinstance(v, str | torch.device)]
        asked = [name for name in named if name in ("meta", "cpu")] + ["cpu"] * (func is Tensor.cpu)
        moves = func in (Tensor.to, Tensor.cpu, Tensor.copy_)
        # A tensor on the host may index one that is not, and a lone number goes anywhere.
        bound = (
            [args[0], *args[2:]] if func in (Tensor.__getitem__, Tensor.__setitem__) else tensors
        )
        away = any(map(_is_away, tensors))
        at_home = any(isinstance(t, Tensor) and t.ndim and not _is_away(t) for t in bound)
        if away and ((at_home and not moves) or func in (Tensor.numpy, Tensor.__array__)):
            raise RuntimeError(f"{func} mixes the host's tensors with the device's")
        args, kwargs = tree_map(lambda v: _CPU if _is_fake_name(v) else v, (args, kwargs or {}))
        result = func(*args, **kwargs)
        if moves:
            result = result if func is Tensor.copy_ else result.clone()
            away = _is_away(tensors[0 if func is Tensor.copy_ else -1])
        if asked == ["meta"] or (away and not asked):
            tree_map_only(Tensor, _send_away, result)
        return result


# Each makes a real GPU's host wait: it gives a value, or a tensor whose size depends on values.
_READS = {"cpu", "tolist", "item", "__int__", "__float__", "__bool__", "__index__", "equal"}
_READS |= {"nonzero", "argwhere", "unique", "masked_select", "bincount", "nms", "linalg_solve"}


class CountingDevice(FakeDevice):
    """calls: how many gave a tensor on the device. reads: those that the host waits for."""

    def __init__(self):
        super().__init__()
        self.calls, self.reads = 0, []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        name, given = getattr(func, "__name__", ""), tree_leaves((args, kwargs or {}))
        self.calls += any(map(_is_away, tree_leaves(result)))
        if any(map(_is_away, given)):
            indexes = name in ("__getitem__", "__setitem__", "index_put_", "index_put")
            masks = [i for i in tree_leaves(args[1:2]) if _is_away(i) and i.dtype == torch.bool]
            unsized = name == "repeat_interleave" and _is_away(args[1])
            if (
                name in _READS
                or (indexes and masks)
                or (unsized and "output_size" not in kwargs)
                or (name == "to" and not _is_away(result))
            ):
                self.reads.append(name)
        return result
