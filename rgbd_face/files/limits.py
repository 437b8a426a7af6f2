"""How much a file may ask for. Each limit is checked on headers, before memory is taken."""

from pathlib import Path

from rgbd_face.errors import UserError

# Six times the Azure Kinect's largest picture, and above 8K video and 64-megapixel photographs.
MAX_PIXELS = 80_000_000
# For camera.yaml and calibrations. An Azure Kinect's, the largest, has about 5,000 bytes.
MAX_SETTINGS_BYTES = 100_000
MAX_SETTINGS_VALUES = 10_000
# For a head model or other .npz. The whole ICT FaceKit has 13 million.
MAX_ARCHIVE_VALUES = 50_000_000
# For one compressed piece of a ROS bag. Recorders write about 1 MB, or one picture if that is more.
MAX_CHUNK_BYTES = 256_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS:,} pixels"


def check_size(width: int, height: int, what: object) -> None:
    """Refuse a picture by the size that its header states."""
    if width * height > MAX_PIXELS:
        raise UserError(f"{what} is {width}x{height}, {TOO_LARGE}. Save it smaller.")
    if width < 1 or height < 1:
        raise UserError(f"{what} is {width}x{height}, so it holds no picture.")


def read_small(path: Path) -> bytes:
    """The bytes of a file of settings."""
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise UserError(
            f"{path} is over the limit of {MAX_SETTINGS_BYTES:,} bytes for a camera's settings. "
            "Is it the right file?"
        )
    return path.read_bytes()
