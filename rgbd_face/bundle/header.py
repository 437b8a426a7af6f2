"""bundle.json: what a bundle says of itself."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from rgbd_face.bundle.migration import upgrade_description
from rgbd_face.errors import UserError
from rgbd_face.files.cache import fingerprint

FORMAT_VERSION = 2
HEADER = "bundle.json"
_MOST_BYTES = 2**26


class Header(BaseModel):
    """preprocessing, model: as `describe` gives them. people: a label for each template.

    format_1_hash: of a bundle first written in format 1, the hash by which its galleries know it.
    """

    model_config = ConfigDict(strict=True)

    format_version: int
    preprocessing: dict[str, Any]
    model: dict[str, Any]
    subjects: list[str]
    simulated: bool
    people: dict[Literal["subject", "track"], list[str]] | None
    weights_hash: str
    versions: dict[str, str]
    format_1_hash: str | None = None


def parse_header(text: str | bytes, origin: Path) -> Header:
    """Of any format up to today's. Raises ValueError or RecursionError if it is damaged."""
    values = json.loads(text)
    # First, since a newer format may have other keys.
    version = values.get("format_version") if isinstance(values, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(
            f"{origin} is in bundle format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade rgbd_face."
        )
    header = Header.model_validate(values)
    if header.format_version == 1:
        header.format_1_hash = fingerprint(header.model_dump(exclude={"versions", "format_1_hash"}))
        upgrade_description([header.preprocessing, header.model])
    return header


def read_header(folder: Path) -> Header:
    """Raises ValueError or RecursionError if it is damaged."""
    path = folder / HEADER
    if not path.is_file():
        raise UserError(f"{folder} has no {HEADER}. Name the bundle folder that train wrote.")
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{HEADER} is over {_MOST_BYTES >> 20} MB")
    return parse_header(path.read_bytes(), folder)


def trained_subjects(folder: Path) -> list[str] | None:
    """The people that the bundle in `folder` knows; None if it cannot be read."""
    try:
        header = read_header(folder)
        return sorted({*header.subjects, *(header.people or {}).get("subject", [])})
    except (UserError, OSError, ValueError, TypeError, RecursionError):
        return None
