"""Tables whose length the host need not wait for.

Asking a GPU how many rows passed a test stalls it. Within `Lengths.run`, a table is as long as in
earlier batches, and its spare rows are padding, whose row number and `frame` are -1. One read at
the end checks every guess, and after a wrong one the work is done again, so no row is ever lost.
Elsewhere, and always on a CPU, tables have no padding.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

Table = TypeVar("Table", bound=Any)
Result = TypeVar("Result")

_HEADROOM, _FEWEST_STEPS = 1.25, 12


@dataclass
class _Attempt:
    """guesses: by what is counted, and the how-manieth count of that it is."""

    guesses: dict[tuple[object, int], int]
    may_wait: bool
    asked: Counter[object] = field(default_factory=Counter)
    checks: list[tuple[Tensor, int]] = field(default_factory=list)

    def key(self, what: object) -> tuple[object, int]:
        self.asked[what] += 1
        return what, self.asked[what]

    def waits_for(self, key: tuple[object, int]) -> bool:
        return self.may_wait or key not in self.guesses


_attempt: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


class Lengths:
    """What one piece of work has learnt about the lengths of its tables."""

    def __init__(self) -> None:
        self._guesses: dict[tuple[object, int], int] = {}
        self._kind: object = None

    def run(
        self, like: Sequence[Tensor], work: Callable[[], tuple[Result, list[Tensor]]]
    ) -> tuple[Result, list[np.ndarray]]:
        """`work`'s result, and its list of tensors on the host. It must be safe to call twice.

        Args:
            like: the batches that it works on. Other shapes of row start afresh.
        """
        if like[0].device.type == "cpu":
            result, wanted = work()
            return result, to_host(wanted)
        if (kind := [batch.shape[1:] for batch in like]) != self._kind:
            self._guesses, self._kind = {}, kind
        for may_wait in (False, True):
            token = _attempt.set(attempt := _Attempt(self._guesses, may_wait))
            try:
                result, wanted = work()
            finally:
                _attempt.reset(token)
            arrays = to_host([*wanted, *(count for count, _ in attempt.checks)])
            counts = zip(arrays[len(wanted) :], attempt.checks, strict=True)
            if all(count <= most for count, (_, most) in counts):
                break
        return result, arrays[: len(wanted)]


def to_host(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """Tensors of any shapes and types, in one copy."""
    if all(tensor.device.type == "cpu" for tensor in tensors):
        return [tensor.detach().numpy() for tensor in tensors]
    flat = [t.detach().flatten().clone(memory_format=torch.contiguous_format) for t in tensors]
    flat = [part.view(torch.uint8) for part in flat]
    pieces = np.split(torch.cat(flat).cpu().numpy(), np.cumsum([part.shape[0] for part in flat]))
    kinds = (str(tensor.dtype).removeprefix("torch.") for tensor in tensors)
    return [
        piece.copy().view(kind).reshape(tensor.shape)
        for piece, kind, tensor in zip(pieces, kinds, tensors, strict=False)
    ]


@lru_cache(maxsize=256)
def constant(values: Any, device: torch.device) -> Tensor:
    """Nested tuples as float32 on a device. Uploading them for each batch would stall it too."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


def is_padding() -> bool:
    return _attempt.get() is not None


def at_most(count: Tensor, what: object) -> int:
    """A number that is no less than `count`: with padding, the guess for `what`."""
    if (attempt := _attempt.get()) is None:
        return int(count)
    if attempt.waits_for(key := attempt.key(what)):
        attempt.guesses[key] = max(attempt.guesses.get(key, 1), round(_HEADROOM * int(count)))
    attempt.checks.append((count, attempt.guesses[key]))
    return attempt.guesses[key]


def fixed_point(step: Callable[[Tensor], Tensor], state: Tensor) -> Tensor:
    """Repeat `step` until it changes nothing. It is for use with padding."""
    attempt = _attempt.get()
    assert attempt is not None
    waits = attempt.waits_for(key := attempt.key("steps"))
    steps, done, before = attempt.guesses.get(key, _FEWEST_STEPS), 0, state
    while done < steps or (waits and not state.equal(before)):
        before, state, done = state, step(state), done + 1
    attempt.guesses[key] = done
    attempt.checks.append(((state != before).any(), 0))
    return state


def rows_where(mask: Tensor, what: object = "rows") -> Tensor:
    """The positions at which (K,) `mask` is true, and then any padding.

    >>> rows_where(torch.tensor([False, True, True]))
    tensor([1, 2])
    """
    if not is_padding():
        return mask.nonzero()[:, 0]
    return mask.nonzero_static(size=min(len(mask), at_most(mask.sum(), what)))[:, 0]


def look_up(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]` for (K,) row or frame numbers, in which padding stays padding."""
    return values[rows].where(rows >= 0, -1) if is_padding() else values[rows]


def take(table: Table, rows: Tensor) -> Table:
    """`table[rows]` for a `Batch` that has `frame`."""
    return replace(table[rows], frame=look_up(table.frame, rows)) if is_padding() else table[rows]


def keep(table: Table, mask: Tensor) -> Table:
    """`table[mask]` for a `Batch` that has `frame`."""
    return take(table, rows_where(mask & (table.frame >= 0) if is_padding() else mask))


def put(target: Tensor, rows: Tensor, values: Tensor) -> Tensor:
    """`target`, which may be overwritten, with `values` in its `rows`."""
    if not is_padding():
        return target.index_put_((rows,), values)
    return torch.cat([target, target[:1]]).index_put_((rows,), values)[: len(target)]
