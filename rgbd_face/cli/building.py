"""Turning a piece of configuration into a part."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from rgbd_face.errors import UserError


def build(config: DictConfig, key: str, **extra: Any) -> Any:
    """Call the `_target_` under `key` with plain Python values. A refused setting is named."""
    with naming_settings(key):
        # Hydra would turn a dataclass among `extra` into configuration.
        return builder(config, key)(**extra)


def builder(config: DictConfig, key: str) -> partial[Any]:
    """The `_target_` under `key` with its settings, not yet called."""
    with naming_settings(key):
        try:
            return instantiate(OmegaConf.select(config, key), _convert_="all", _partial_=True)
        except InstantiationException as error:
            if isinstance(error.__cause__, UserError | OSError | ValidationError):
                raise error.__cause__ from None
            if isinstance(error.__cause__, ImportError):
                raise UserError(
                    f"A _target_ under {key} cannot be imported ({error.__cause__.__cause__}). "
                    "Check its spelling, and that its folder is on PYTHONPATH."
                ) from None
            raise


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
