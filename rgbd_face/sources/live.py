"""A connected Azure Kinect, through pyk4a."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from rgbd_face.errors import UserError
from rgbd_face.extras import missing_extra
from rgbd_face.files.images import from_numbers
from rgbd_face.sources.calibration import Size, parse_azure
from rgbd_face.sources.captures import Reader, Shot
from rgbd_face.sources.settings import SourceSettings
from rgbd_face.structures.faces import MODALITIES

SCHEME = "azure://"


def _import_pyk4a() -> Any:
    try:
        import pyk4a
    except ImportError as error:
        needed_by = f"{error}. With the Azure Kinect Sensor SDK installed, a live camera"
        raise missing_extra("azure", needed_by) from None
    return pyk4a


class LiveReader(Reader):
    """Each pass starts the camera, and stops it when the pass ends or is abandoned."""

    timed = live = True

    def __init__(self, address: str, settings: SourceSettings) -> None:
        super().__init__(address, settings)
        number, live = address.removeprefix(SCHEME), settings.live
        if not number.isdecimal():
            raise UserError(f"source={address} needs the camera's number, as in {SCHEME}0.")
        self.number = int(number)
        slow = live.color_mode == "3072P" or live.depth_mode == "WFOV_UNBINNED"
        if slow and live.fps == 30:
            raise UserError("live.fps=30 is too fast for 3072P and WFOV_UNBINNED. Use 15 or 5.")
        self.fps = live.fps or (15 if slow else 30)
        self.tolerance = 0.5 / self.fps
        self.modalities = MODALITIES
        self.modes = {"rgb": f"MJPG_{live.color_mode}", "depth": live.depth_mode, "ir": "ACTIVE"}
        self.embedded = ""
        self.assume(sensor="Azure Kinect", fps=self.fps, depth_scale=1000)
        self.assume(registered=False, mirrored=False)

    @contextmanager
    def _running(self, pyk4a: Any) -> Iterator[Any]:
        connected = pyk4a.connected_device_count()
        if self.number >= connected:
            raise UserError(
                f"{self.location} is not there: {connected} Azure Kinects are connected, counted "
                "from 0. Check its power supply, and that its cable is in a USB 3 port."
            )
        config = pyk4a.Config(
            color_resolution=pyk4a.ColorResolution[f"RES_{self.settings.live.color_mode}"],
            color_format=pyk4a.ImageFormat.COLOR_MJPG,
            depth_mode=pyk4a.DepthMode[self.settings.live.depth_mode],
            camera_fps=pyk4a.FPS[f"FPS_{self.fps}"],
            synchronized_images_only=True,
        )
        device = pyk4a.PyK4A(config, device_id=self.number)
        # pyk4a's exceptions carry no message, so the step that failed is the only clue.
        problem = (
            "cannot be opened. Close other programs that use it; on Linux, install the SDK's udev "
            "rules for USB permission."
        )
        try:
            device.open()
            self.embedded = device.calibration_raw
            problem = (
                "opens but does not start. Its depth engine needs OpenGL 4.4 and a display, and "
                "the modes need USB 3 bandwidth."
            )
            device.start()
            problem = "stopped while streaming. Check its USB cable and power supply."
            yield device
        except pyk4a.K4ATimeoutException:
            raise UserError(
                f"{self.location} sent no frame for live.timeout={self.settings.live.timeout:g} s. "
                "Check its power supply, and give it a USB 3 controller of its own."
            ) from None
        except pyk4a.K4AException:
            raise UserError(f"{self.location} {problem}") from None
        finally:
            with suppress(pyk4a.K4AException):  # An unplugged camera cannot be stopped.
                if device.is_running:
                    device.stop()
                elif device.opened:
                    device.close()

    def shots(self) -> Generator[Shot, None, None]:
        pyk4a, timeout = _import_pyk4a(), self.settings.live.timeout
        with self._running(pyk4a) as device:
            incomplete = 0
            while incomplete <= timeout * self.fps:
                capture = device.get_capture(timeout=max(1, round(timeout * 1000)))
                color, depth, ir = capture.color, capture.depth, capture.ir
                incomplete = incomplete + 1 if color is None or depth is None else 0
                # Copied, so that a waiting batch does not hold the SDK's few buffers.
                if color is not None:
                    seconds = capture.color_timestamp_usec / 1e6
                    yield Shot(seconds, "rgb", partial(bytes, color.tobytes()))
                if depth is not None:
                    seconds = capture.depth_timestamp_usec / 1e6
                    yield Shot(seconds, "depth", partial(from_numbers, depth.copy()))
                    if ir is not None:
                        yield Shot(seconds, "ir", partial(from_numbers, ir.copy()))
            raise pyk4a.K4ATimeoutException

    def calibration(self, color: Size | None, depth: Size | None) -> dict[str, Any]:
        return super().calibration(color, depth) or parse_azure(
            self.embedded, color, depth, self.location
        )
