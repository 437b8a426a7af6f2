"""Calling a command's Python function with the keys of its configuration."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from omegaconf import DictConfig, MissingMandatoryValue

from rgbd_face.errors import UserError


def call(command: Callable[..., Any], config: DictConfig, **given: Any) -> None:
    """Each argument that is not `given` is the key of the same name."""
    try:
        keys = {name: config[name] for name in signature(command).parameters if name not in given}
        command(**keys, **given)
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} is not set. --help shows how to give it.") from None
