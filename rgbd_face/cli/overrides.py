"""From the command line as people type it to the one that Hydra takes."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from rgbd_face.errors import UserError

_SWEEP_FLAGS = {"-m", "--multirun"}
_FLAGS_WITH_VALUE = {
    "-c",
    "--cfg",
    "-p",
    "--package",
    "-cd",
    "--config-dir",
    "-cn",
    "--config-name",
}
_FLAGS = {"-h", "--help", "--resolve", "--info", *_SWEEP_FLAGS, *_FLAGS_WITH_VALUE}
# The last word of each key whose value is a path or a name. Unquoted, Hydra's grammar would reject
# accents and brackets, and read `007` as the number 7.
TEXT_KEYS = frozenset(
    {"out", "path", "source", "checkpoint", "head_model", "photos", "calibration", "runs"}
    | {"bundle", "gallery", "labels", "truth", "boxes", "first", "shard"}
    | {"subject", "session", "gallery_session", "value", "method", "baseline"}
    | {"rename", "to", "merge", "into"}
)


def for_hydra(arguments: Sequence[str]) -> list[str]:
    """The keys, with text quoted, and then the flags: Hydra takes keys only in one unbroken run."""
    keys: list[str] = []
    flags: list[str] = []
    for before, word in pairwise(["", *arguments]):
        if before in _FLAGS_WITH_VALUE or word.partition("=")[0] in _FLAGS:
            flags.append(word)
        elif word.startswith("-"):
            raise UserError(f"there is no flag {word}. Settings are key=value; --help lists them.")
        elif "=" in word or word.startswith("~"):
            keys.append(word)
        else:
            raise UserError(
                f"{word!r} is not key=value. Give its key, with no space round the =, and quote a "
                "value that has spaces. --help shows examples."
            )
    if arguments and arguments[-1] in _FLAGS_WITH_VALUE:
        raise UserError(f"{arguments[-1]} needs a value after it.")
    for out in (key.removeprefix("out=") for key in keys if key.startswith("out=")):
        # Empty, as from an unset shell variable, it would write into the current folder.
        if out in ("", "null") or Path(out).is_file():
            raise UserError(f"out={out} is not a folder. Name one, or drop the key for a new one.")
    sweep = any(flag in flags for flag in _SWEEP_FLAGS)
    return [*(_quote(key, sweep) for key in keys), *flags]


def _quote(argument: str, sweep: bool) -> str:
    """In a sweep, commas still separate values."""
    key, equals, value = argument.partition("=")
    is_text = key.lstrip("+").rpartition(".")[2] in TEXT_KEYS
    if not (equals and is_text) or value.startswith(("'", '"')):
        return argument
    values = value.split(",") if sweep or key == "shard" else [value]
    quoted = (v if v == "null" else QuotedString(v, Quote.single).with_quotes() for v in values)
    return f"{key}={','.join(quoted)}"
