"""Keeping paths and names as text on the command line.

Hydra's grammar rejects accents and brackets, and reads `007` as the number 7.
"""

from collections.abc import Sequence

from hydra.core.override_parser.types import Quote, QuotedString

SWEEP_FLAGS = ("-m", "--multirun")
# The last word of each key whose value is a path or a name.
TEXT_KEYS = frozenset(
    {"out", "path", "source", "checkpoint", "head_model", "photos", "calibration", "runs"}
    | {"bundle", "gallery", "labels", "truth", "boxes", "first", "shard"}
    | {"subject", "session", "gallery_session", "value", "method", "baseline"}
)


def quote_text(arguments: Sequence[str]) -> list[str]:
    """Quote the values of `TEXT_KEYS`. In a sweep, commas still separate values."""
    sweep = any(flag in arguments for flag in SWEEP_FLAGS)
    return [_quote(argument, sweep) for argument in arguments]


def _quote(argument: str, sweep: bool) -> str:
    key, equals, value = argument.partition("=")
    is_text = key.lstrip("+").rpartition(".")[2] in TEXT_KEYS
    if not (equals and is_text) or value.startswith(("'", '"')):
        return argument
    values = value.split(",") if sweep else [value]
    quoted = (v if v == "null" else QuotedString(v, Quote.single).with_quotes() for v in values)
    return f"{key}={','.join(quoted)}"
