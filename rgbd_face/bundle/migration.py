"""Bundles of format 1, which named each part by the module that it was in."""

from typing import Any

from rgbd_face.parts import described_parts

_RENAMED = {"Learner": "Recognizer"}
# Settings that came later, with the values that give what format 1 did.
_ADDED: dict[str, dict[str, Any]] = {}


def upgrade_description(description: Any) -> Any:
    """Rewrite format 1's description of some parts as `describe` gives it today, in place."""
    for part in described_parts(description):
        module, _, name = str(part["class"]).rpartition(".")
        if module.startswith("rgbd_face.") and ":" not in module:
            part["class"] = _RENAMED.get(name, name)
            part["settings"] = _ADDED.get(name, {}) | part["settings"]
        elif module and ":" not in part["class"]:
            part["class"] = f"{module}:{name}"
    return description
