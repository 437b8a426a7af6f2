"""Turning a piece of configuration into a part."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from inspect import signature
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from rgbd_face.errors import UserError


def build(config: DictConfig, key: str, **extra: Any) -> Any:
    """Call the `_target_` under `key` with plain Python values. A refused setting is named."""
    make = builder(config, key)
    try:
        return make(**extra)  # Hydra would turn a dataclass among these into configuration.
    except ValidationError as error:
        raise UserError(_explain(error, _owner(config, key, error))) from None


def _owner(config: DictConfig, key: str, error: ValidationError) -> str:
    """Where the user set a refused argument, which `key`'s part may have been handed from there."""
    last = error.errors()[-1]
    name, groups = "".join(map(str, last["loc"][:1])), (key, "data", "pretraining")
    values = ((group, OmegaConf.select(config, f"{group}.{name}")) for group in groups)
    return next(
        (g for g, v in values if isinstance(v, str | int | float) and v == last["input"]), key
    )


def builder(config: DictConfig, key: str) -> partial[Any]:
    """The `_target_` under `key` with its settings, not yet called."""
    with naming_settings(key):
        try:
            make: partial[Any] = instantiate(
                OmegaConf.select(config, key), _convert_="all", _partial_=True
            )
        except InstantiationException as error:
            if isinstance(error.__cause__, UserError | OSError | ValidationError):
                raise error.__cause__ from None
            if isinstance(error.__cause__, ImportError):
                raise UserError(
                    f"A _target_ under {key} cannot be imported ({error.__cause__.__cause__}). "
                    "Check its spelling, and that its folder is on PYTHONPATH."
                ) from None
            raise
    _check_keywords(make, key)
    return make


def _check_keywords(make: partial[Any], key: str) -> None:
    """A user's own class has no validation, and would answer a stray key with a traceback."""
    try:
        taken = signature(make.func).parameters
    except ValueError:  # A built-in.
        return
    is_open = any(argument.kind == argument.VAR_KEYWORD for argument in taken.values())
    if not is_open and (name := next((name for name in make.keywords if name not in taken), "")):
        raise UserError(
            f"{key}.{name}={make.keywords[name]} is not allowed. {make.func.__name__} takes "
            f"{', '.join(taken) or 'no settings'}."
        )


@contextmanager
def naming_settings(key: str = "") -> Iterator[None]:
    """Turn an argument that a function refuses into a `UserError` about its key under `key`."""
    try:
        yield
    except ValidationError as error:
        raise UserError(_explain(error, key)) from None


def _explain(error: ValidationError, key: str) -> str:
    """A refused argument as the user would type it, and what is allowed."""
    problems = error.errors()
    last = problems[-1]  # `fold` follows `seed` by default, and is refused before it.
    argument = last["loc"][:1]
    name = ".".join(str(word) for word in (key, *argument) if word != "")
    reason = "; or: ".join(dict.fromkeys(p["msg"] for p in problems if p["loc"][:1] == argument))
    if last["type"] in ("list_type", "sequence_str", "tuple_type") and len(last["loc"]) == 1:
        reason = f"Write a list, as in {name}=[{last['input']}]"
    return f"{name}={last['input']} is not allowed. {reason}."
