"""What a user can say about a recording, in camera.yaml or as keys of a command."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from rgbd_face.errors import UserError
from rgbd_face.files.limits import MAX_PIXELS
from rgbd_face.files.listing import list_files
from rgbd_face.sources.yaml_files import read_yaml
from rgbd_face.structures.camera import Vector
from rgbd_face.structures.faces import MODALITIES, Modality

# Far beyond any camera's values, and near enough that arithmetic on them stays finite.
_Number = Annotated[float, Field(ge=-1e9, le=1e9)]
_Positive = Annotated[float, Field(gt=1e-9, le=1e9)]
_Side = Annotated[int, Field(gt=0, le=MAX_PIXELS)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Lens(_Keys):
    """In pixels of a picture of `width` x `height`, which is the files' own size unless given."""

    fx: _Positive | None = None
    fy: _Positive | None = None
    cx: _Number | None = None
    cy: _Number | None = None
    distortion: tuple[_Number, ...] = ()
    width: _Side | None = None
    height: _Side | None = None
    max_radius: _Positive = 4.0

    @field_validator("distortion")
    @classmethod
    def _known_model(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(values) not in (0, 4, 5, 8):
            raise ValueError("give 4, 5 or 8 numbers: k1, k2, p1, p2, k3, k4, k5, k6")
        return values


class LiveSettings(_Keys):
    color_mode: Literal["720P", "1080P", "1440P", "1536P", "2160P", "3072P"] = "1080P"
    depth_mode: Literal["NFOV_2X2BINNED", "NFOV_UNBINNED", "WFOV_2X2BINNED", "WFOV_UNBINNED"] = (
        "NFOV_UNBINNED"
    )
    fps: Literal[5, 15, 30] | None = None
    timeout: Annotated[float, Field(gt=0, le=3600)] = 5.0


class SourceSettings(_Keys):
    """The keys of conf/common/source.yaml. None leaves a key to the recording."""

    depth_scale: _Number | None = None
    depth_encoding: Literal["linear", "disparity", "shifted"] = "linear"
    depth_shift: Annotated[float, Field(ge=-0.5, le=0.5)] = 0.0
    registered: bool | None = None
    mirrored: bool | None = None
    color: Lens | None = None
    depth: Lens | None = None
    rotation: tuple[Vector, Vector, Vector] | None = None
    translation: Vector | None = None
    calibration: Path | None = None
    turn: Literal[0, 90, 180, 270] | None = None
    fps: _Positive | None = None
    pairing: Literal["name", "order"] = "name"
    sensor: str | None = None
    simulated: bool = False
    modalities: Annotated[tuple[Modality, ...], Field(min_length=1)] = MODALITIES
    spare_ir: bool = False  # Set by commands that use infrared only where there is no colour.
    max_frames: PositiveInt | None = None
    files: dict[Modality, str] = {}
    topics: dict[Modality, str] = {}
    live: LiveSettings = LiveSettings()

    @field_validator("depth_scale")
    @classmethod
    def _units_per_metre(cls, scale: float | None) -> float | None:
        if scale is not None and scale < 1:
            raise ValueError("it is units per metre: 1000 for millimetres, 1 for metres")
        return scale

    @field_validator("rotation", mode="before")
    @classmethod
    def _rotation_matrix(cls, values: Any) -> Any:
        matrix = _numbers(values, 9).reshape(3, 3)
        if not np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01) or np.linalg.det(matrix) < 0:
            raise ValueError("it must be a 3x3 rotation matrix, with rows of length 1")
        return matrix.tolist()

    @field_validator("translation", mode="before")
    @classmethod
    def _metres(cls, values: Any) -> Any:
        offset = _numbers(values, 3)
        if np.linalg.norm(offset) > 1:
            raise ValueError("it must be in metres, and this puts the lenses over 1 m apart")
        return offset.tolist()

    @classmethod
    def parse(cls, keys: Mapping[str, Any], origin: object = None) -> Self:
        """Check plain values. `origin` is the file that they came from, for the message."""
        try:
            return cls.model_validate(_given(keys))
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(word for word in problem["loc"] if isinstance(word, str))
            reason = problem["msg"].removeprefix("Value error, ")
            where = f"{origin}: " if origin else ""
            raise UserError(
                f"{where}{name}={problem['input']!s:.200} is not allowed: {reason}."
            ) from None

    def over(self, weaker: Self) -> Self:
        """These settings, with the keys that they leave out taken from `weaker`."""
        keys = weaker.model_dump(exclude_unset=True)
        for name, value in self.model_dump(exclude_unset=True).items():
            keys[name] = keys.get(name, {}) | value if isinstance(value, dict) else value
        return self.parse(keys)


def _numbers(values: Any, count: int) -> np.ndarray:
    try:
        return np.array(values, dtype=float).reshape(count)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"it must be a list of {count} numbers, with decimal points") from None


def _given(keys: Mapping[Any, Any]) -> dict[str, Any]:
    """Lower-case keys, without those left empty."""
    given = {}
    for name, value in keys.items():
        value = _given(value) if isinstance(value, Mapping) else value
        # `{fx: 525,5}` parses as an empty key 5, which must be refused and not dropped.
        if value not in (None, {}) or not str(name)[:1].isalpha():
            given[str(name).lower()] = value
    return given


def is_camera_file(path: Path) -> bool:
    return path.name.lower() in ("camera.yaml", "camera.yml")


def with_camera_file(settings: SourceSettings, folder: Path, warnings: list[str]) -> SourceSettings:
    """`settings` over the folder's camera.yaml, if it has one."""
    paths = [p for p in list_files(folder, (".yaml", ".yml")) if is_camera_file(p)]
    if not paths:
        return settings
    path = paths[0]
    keys = _given(read_yaml(path))
    for name in sorted(keys.keys() - SourceSettings.model_fields.keys()):
        if meant := get_close_matches(name, SourceSettings.model_fields, n=1, cutoff=0.8):
            raise UserError(f"{path}: there is no key '{name}'. Did you mean '{meant[0]}'?")
        warnings.append(f"{path}: the key '{name}' is not known, and was ignored.")
        del keys[name]
    if "files" in keys:
        raise UserError(f"{path}: `files` decides what is found, so give it on the command line.")
    if isinstance(keys.get("calibration"), str):
        keys["calibration"] = folder / keys["calibration"].replace("\\", "/")
    if settings.calibration:
        keys |= dict.fromkeys(("color", "depth", "rotation", "translation", "depth_shift"))
    return settings.over(SourceSettings.parse(keys, path))
