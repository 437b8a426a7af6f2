"""Parts as plain data: the form in which bundles store them and caches key on them.

A part is an `nn.Module` that keeps each constructor argument as an attribute of the same name, or
whose arguments were given to `remember`. Arguments that matter only in training may be left out, by
naming them in a class attribute `unsaved`. The package's own parts go by their class name alone, so
that their code can move. Any other goes by "module:name".
"""

import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import ConfigDict, validate_call
from torch import Tensor, nn

from rgbd_face.errors import UserError, gist

# Decorates a constructor, so that a bad setting is refused by name before any work starts.
checked = validate_call(config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))

# No part in these opens a file or a connection, as a detector does for its weights.
PURE_PACKAGES = ("rgbd_face.recognition.", "rgbd_face.ops.")
_REMEMBERED = "_built_from"
# The setting that holds positional arguments.
_POSITIONAL = "*"

Part = TypeVar("Part", bound=nn.Module)


def remember(
    module: Part, settings: Mapping[str, Any], factory: Callable[..., Any] | None = None
) -> Part:
    """Record that `module` is `factory(**settings)`. By default the factory is its class."""
    recipe = {"class": _name_of(factory or type(module)), "settings": describe(dict(settings))}
    setattr(module, _REMEMBERED, recipe)
    return module


def describe(value: Any) -> Any:
    """A part's name and constructor arguments, nested, as JSON values.

    >>> from rgbd_face.ops.depth_cleanup import KeepDepth
    >>> describe([KeepDepth()])
    [{'class': 'KeepDepth', 'settings': {}}]
    """
    if isinstance(value, nn.Module) and hasattr(value, _REMEMBERED):
        return getattr(value, _REMEMBERED)
    if isinstance(value, dict | nn.ModuleDict):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple | nn.ModuleList):
        return (tuple if isinstance(value, tuple) else list)(map(describe, value))
    if isinstance(value, nn.Module):
        return {"class": _name_of(type(value)), "settings": describe(_arguments(value))}
    return str(value) if isinstance(value, Path) else value


def _name_of(maker: Callable[..., Any]) -> str:
    is_ours = maker.__module__.startswith("rgbd_face.")
    return maker.__qualname__ if is_ours else f"{maker.__module__}:{maker.__qualname__}"


def _arguments(part: nn.Module) -> dict[str, Any]:
    kind = type(part)
    if kind is nn.Sequential:
        return {_POSITIONAL: list(part)}  # type: ignore[call-overload]
    arguments = inspect.signature(kind).parameters.values()
    names = [a.name for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
    names = [name for name in names if name not in getattr(kind, "unsaved", ())]
    if kind.__module__.startswith("torch.nn."):
        # torch's layers keep the bias itself under the name of the switch.
        kept = {name: getattr(part, name) for name in names if hasattr(part, name)}
        return kept | ({"bias": kept["bias"] is not None} if "bias" in kept else {})
    if lacking := [name for name in names if not hasattr(part, name)]:
        raise UserError(
            f"{kind.__qualname__} must keep its argument {lacking[0]} as self.{lacking[0]}, so "
            "that its settings can be recorded; or give them to rgbd_face.parts.remember."
        )
    return {name: getattr(part, name) for name in names}


def is_part(value: Any) -> bool:
    """Whether `describe` made `value` from a module."""
    return isinstance(value, dict) and value.keys() == {"class", "settings"}


def described_parts(description: Any) -> Iterator[dict[str, Any]]:
    """Each part in a description, outermost first."""
    if is_part(description):
        yield description
    if isinstance(description, dict | list | tuple):
        for inner in description.values() if isinstance(description, dict) else description:
            yield from described_parts(inner)


@cache
def own_classes() -> dict[str, str]:
    """The module of each class in the package. Reading is far quicker than importing them all."""
    package, homes = Path(__file__).parent, {}
    for file in sorted(package.rglob("*.py")):
        module = ".".join(file.relative_to(package.parent).with_suffix("").parts)
        for name in re.findall(r"^class (\w+)\(", file.read_text(encoding="utf-8"), re.MULTILINE):
            if name not in homes or module.startswith(PURE_PACKAGES):
                homes[name] = module
    return homes


def is_trusted(module: str, trusted: Sequence[str]) -> bool:
    """Whether `module` is one of `trusted`, or inside one. Python's own modules hold no parts."""
    names = [trusted] if isinstance(trusted, str) else trusted
    named = any(f"{module}.".startswith(f"{name}.") for name in names)
    return named and module.partition(".")[0] not in sys.stdlib_module_names


def rebuild(description: Any, trusted: Sequence[str] = ()) -> Any:
    """The inverse of `describe`. It builds this package's parts, and those of `trusted` modules."""
    if is_part(description):
        maker = _maker(str(description["class"]), trusted)
        settings = rebuild(dict(description["settings"]), trusted)
        part = maker(*settings.pop(_POSITIONAL, ()), **settings)
        if ":" in description["class"]:
            setattr(part, _REMEMBERED, description)
        return part
    if isinstance(description, dict):
        return {key: rebuild(item, trusted) for key, item in description.items()}
    if isinstance(description, list | tuple):
        return type(description)(rebuild(item, trusted) for item in description)
    return description


def _maker(name: str, trusted: Sequence[str]) -> Callable[..., nn.Module]:
    module, foreign, _ = name.partition(":")
    maker: Any = None
    if name in own_classes():
        maker = pkgutil.resolve_name(f"{own_classes()[name]}:{name}")
    elif foreign and is_trusted(module, trusted):
        try:
            maker = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise UserError(
                f"{name} cannot be imported ({gist(error)}). Put its folder on PYTHONPATH."
            ) from None
        # The name alone is not enough: it could reach something that the module imported.
        maker = maker if is_trusted(getattr(maker, "__module__", ""), trusted) else None
    if not (inspect.isfunction(maker) or (inspect.isclass(maker) and issubclass(maker, nn.Module))):
        raise UserError(
            f"{name} is not a part of rgbd_face or of a trusted module, so it will not be built."
        )
    return maker


def restore(part: nn.Module, state: dict[str, Tensor]) -> None:
    """Load a state dict, taking its shapes, which depend on what the part was fitted to."""
    tensors = part.state_dict(keep_vars=True)
    if differing := tensors.keys() ^ state.keys():
        raise ValueError(f"it is for another kind of model: see {min(differing)}")
    for name, tensor in tensors.items():
        # Keeping the memory format keeps the last bit of every result.
        like = tensor if tensor.shape == state[name].shape else state[name].to(tensor)
        tensor.data = torch.empty_like(like).copy_(state[name])
