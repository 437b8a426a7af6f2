"""Turning a piece of configuration into a part."""

from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from rgbd_face.errors import UserError


def build(config: DictConfig, key: str, **extra: Any) -> Any:
    """Call the `_target_` under `key` with plain Python values. A refused setting is named."""
    try:
        # `extra` bypasses Hydra, which would turn a dataclass into configuration.
        return instantiate(OmegaConf.select(config, key), _convert_="all", _partial_=True)(**extra)
    except ValidationError as error:
        raise UserError(explain(error, key)) from None
    except InstantiationException as error:
        cause = error.__cause__
        if isinstance(cause, UserError | OSError):
            raise cause from None
        if isinstance(cause, ValidationError):
            raise UserError(explain(cause, key)) from None
        raise


def explain(error: ValidationError, key: str = "") -> str:
    """The first refused argument as the user would type it, and what is allowed."""
    problems = error.errors()
    argument = problems[0]["loc"][:1]
    name = ".".join(str(word) for word in (key, *argument) if word != "")
    reasons = dict.fromkeys(p["msg"] for p in problems if p["loc"][:1] == argument)
    return f"{name}={problems[0]['input']} is not allowed. {'; or: '.join(reasons)}."
