"""An open recording: batches of registered frames, whatever wrote it."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.ops.edge_alignment import Edges
from rgbd_face.ops.registration import enlarge, register
from rgbd_face.sources.calibration import same_shape
from rgbd_face.sources.captures import DEFAULT_FPS, Capture, Reader, pair
from rgbd_face.sources.decoding import decode, picture_size
from rgbd_face.sources.geometry import settle_camera
from rgbd_face.sources.settings import SourceSettings
from rgbd_face.sources.units import settle_units, to_metres
from rgbd_face.sources.upright import turn_boxes_back, turn_by_faces, turn_by_gravity, turn_pictures
from rgbd_face.structures import Frames
from rgbd_face.structures.faces import MODALITIES, Modality

_OPENING_FRAMES = 30
# The frames by which a recording is judged, unless it can be sampled evenly at no cost.
_SAMPLED = (0, 2, 6, 15, 30, 60, 120, 240)


class Source:
    """Streams a recording in constant memory. Each call of `batches` starts from the beginning.

    A frame is a moment that has every one of colour and depth that the recording has. Frames are
    upright, and mirrored if the files are. `to_file_pixels` takes their boxes back to the files.

    modalities: the fields that its `Frames` have.
    sizes, camera: of the pictures as stored.
    turn: degrees clockwise from those to the frames.
    unpaired: after a pass, how many pictures of each stream had no partner and were skipped.
    dropped: how many moments are missing altogether, judged by the camera's clock.
    damaged: how many frames could not be decoded and were skipped.
    """

    def __init__(self, name: str, reader: Reader) -> None:
        self.name, self.reader = name, reader
        wanted = [m for m in MODALITIES if m in reader.modalities and m in self.settings.modalities]
        if not wanted:
            raise UserError(
                f"{reader.location} has none of modalities=[{','.join(self.settings.modalities)}]."
            )
        if self.settings.spare_ir and "rgb" in wanted and "ir" in wanted:
            wanted.remove("ir")
            reader.settings = SourceSettings(modalities=tuple(wanted)).over(self.settings)
        self._wanted = wanted
        self._needed = set(wanted) - {"ir"} or set(wanted)
        self.unpaired: Counter[Modality] = Counter()
        self.dropped = self.damaged = 0
        self._damage = ""
        first = self._first_pictures()
        self._stored = {modality: picture_size(picture) for modality, picture in first.items()}
        self._transposed = {m for m in first if reader.is_transposed(m, self._stored)}
        self.sizes = {m: s[::-1] if m in self._transposed else s for m, s in self._stored.items()}
        first = {
            m: picture.mT if m in self._transposed else picture for m, picture in first.items()
        }
        if "depth" in first:
            settle_units(reader, first["depth"])
        self._drop_unregistrable_ir()
        self.modalities = tuple(m for m in MODALITIES if m in self.sizes)
        color, depth = self.sizes.get("rgb"), self.sizes.get("depth")
        self.camera = settle_camera(
            reader, color, depth or (None if color else self.sizes["ir"]), self.edges
        )
        self._registers = bool(self.camera.color and self.camera.depth)
        self.turn = self._find_turn(first)
        self.unpaired.clear()
        self.dropped = self.damaged = 0

    @property
    def settings(self) -> SourceSettings:
        """The user's settings, completed from the recording."""
        return self.reader.settings

    @property
    def simulated(self) -> bool:
        return self.settings.simulated

    @property
    def fps(self) -> float:
        return self.settings.fps or DEFAULT_FPS

    @property
    def fps_assumed(self) -> bool:
        """Whether the files are only numbered, so that times give their order and no more."""
        return self.reader.fps_assumed

    @property
    def still(self) -> bool:
        """Whether this is one photograph, with or without depth."""
        return self.reader.still

    def to_file_pixels(self, boxes: np.ndarray, index: np.ndarray) -> np.ndarray:
        """(K, 4) boxes on `Frames` as boxes in the files, given each one's (K,) `Frames.index`."""
        size = self.sizes[self.modalities[0]]
        stretch = self.reader.stretch
        scales = np.array([stretch.get(number, stretch[None]) for number in index.tolist()])
        return turn_boxes_back(boxes, self.turn, size) / np.tile(scales.reshape(-1, 2), 2)

    @property
    def warnings(self) -> list[str]:
        """What a user should know. The list is complete after a pass."""
        where, found = self.reader.location, list(self.reader.warnings)
        if self.unpaired:
            counts = ", ".join(f"{name} {n}" for name, n in self.unpaired.items())
            found.append(f"{where}: unpaired pictures skipped: {counts}.")
        if self.dropped:
            found.append(f"{where}: frames dropped, by the gaps in its clock: {self.dropped}.")
        if self.damaged:
            found.append(f"{where}: damaged frames skipped: {self.damaged}. First, {self._damage}")
        return found

    def batches(
        self, size: int = 8, device: torch.device | str = "cpu", coarse: bool = False
    ) -> Generator[Frames, None, None]:
        """With `coarse`, depth and infrared may be smaller than colour: see `Frames.depth_step`."""
        captures = self.captures()
        with closing(captures):
            while chunk := list(islice(captures, size)):
                if len(frames := self.load(chunk, device, coarse)):
                    yield frames

    def captures(self) -> Generator[Capture, None, None]:
        """Each frame undecoded, for callers that `load` only some."""
        with closing(self._all_captures()) as captures:
            yield from islice(captures, self.settings.max_frames)

    def _all_captures(self) -> Generator[Capture, None, None]:
        self.unpaired.clear()
        self.dropped = self.damaged = 0
        fps, previous = self.settings.fps if self.reader.timed else None, 0.0
        with closing(self.reader.shots()) as shots:
            for capture in pair(shots, self._wanted, self.reader.tolerance):
                if fps:
                    self.dropped += max(0, round((capture.time - previous) * fps) - 1)
                previous = capture.time
                if not self._needed <= capture.pictures.keys():
                    self.unpaired.update(self._needed & capture.pictures.keys())
                    continue
                yield capture

    def _samples(self, *modalities: Modality) -> Generator[list[Tensor], None, None]:
        """Those streams of a few frames from across the recording, as they are asked for."""
        chosen: tuple[int, ...] = _SAMPLED
        if self.reader.length:
            chosen = tuple(np.linspace(0, self.reader.length - 1, len(_SAMPLED)).round())
        with closing(self._all_captures()) as captures:
            for number, capture in enumerate(islice(captures, int(chosen[-1]) + 1)):
                with suppress(UserError):  # The pass itself counts what is damaged.
                    if number in chosen:
                        yield [self._decode([capture], m, "cpu")[0] for m in modalities]

    def edges(self, frames: int | None = None) -> Edges | None:
        """Evidence of where depth lies on colour, from at most so many frames that have any."""
        with closing(self._samples("rgb", "depth")) as samples:
            return Edges.of(((rgb, self._metres(depth)) for rgb, depth in samples), frames)

    def _find_turn(self, first: dict[Modality, Tensor]) -> int:
        if self.settings.turn is not None:
            return self.settings.turn
        turn, witness = turn_by_gravity(self.reader.upward()), "its IMU"
        seen = next((m for m in self.modalities if m != "depth"), None)
        is_photo = self.still and self.modalities == ("rgb",)
        if turn is None and seen and not is_photo:
            with closing(self._samples(seen)) as samples:
                # A live camera would have to be started again.
                later = () if self.reader.live else (picture for (picture,) in samples)
                turn, witness = (
                    turn_by_faces(chain([first[seen]], islice(later, 1, None))),
                    "the faces in it",
                )
        if turn:
            self.reader.warn(
                f"{self.reader.location} is not upright, by {witness}, and was read with "
                f"turn={turn}. Boxes are in the files' own pixels. turn=0 reads it as stored."
            )
        return turn or 0

    def _decode(
        self, captures: Sequence[Capture], modality: Modality, device: torch.device | str
    ) -> Tensor:
        pictures = decode(captures, modality, self._stored[modality], device)
        return pictures.mT.contiguous() if modality in self._transposed else pictures

    def load(
        self, captures: Sequence[Capture], device: torch.device | str = "cpu", coarse: bool = False
    ) -> Frames:
        """Decode and register. A damaged frame is left out and counted."""
        try:
            images = {m: self._decode(captures, m, device) for m in self.sizes}
        except UserError as error:
            if len(captures) == 1:
                self._note_damage(captures[0], error)
                return Frames()
            whole = [frames for c in captures if len(frames := self.load([c], device, coarse))]
            return Frames.cat(whole) if whole else Frames()
        rgb, depth, ir = (images.get(modality) for modality in MODALITIES)
        ir = None if ir is None else ir.float()
        if depth is not None:
            depth = self._metres(depth)
        if depth is not None and self._registers:
            depth, ir = register(depth, self.camera, ir, coarse and rgb is not None)
        elif rgb is not None:
            size = rgb.shape[2], rgb.shape[3]
            depth, ir = (None if maps is None else enlarge(maps, size) for maps in (depth, ir))
        index = torch.tensor([capture.index for capture in captures], device=device)
        time = torch.tensor([c.time for c in captures], dtype=torch.float64, device=device)
        lens = self.camera.color or self.camera.depth
        lens = lens and lens.turned(self.turn)
        rgb, depth, ir = (
            None if p is None else turn_pictures(p, self.turn) for p in (rgb, depth, ir)
        )
        return Frames(rgb, depth, ir, index, time, lens, self.fps, self.fps_assumed, self.still)

    def _metres(self, raw: Tensor) -> Tensor:
        depth = to_metres(raw, self.settings)
        if self.settings.depth_shift and not self.settings.registered:
            depth = depth.add_(depth.sign(), alpha=self.settings.depth_shift).clamp_(min=0)
        return depth

    def _note_damage(self, capture: Capture, error: UserError) -> None:
        self._damage = self._damage if self.damaged else f"frame {capture.index}: {error}"
        self.damaged += 1

    def _first_pictures(self) -> dict[Modality, Tensor]:
        """The first frame that decodes and has some depth. A track can be empty, or start late."""
        found: dict[Modality, Tensor] = {}
        with closing(self._all_captures()) as captures:
            for capture in islice(captures, _OPENING_FRAMES):
                blank = "depth" in found and not found["depth"].any()
                lacking = [m for m in capture.pictures if blank or m not in found]
                try:
                    found |= {m: decode([capture], m, None, "cpu")[0] for m in lacking}
                except UserError as error:
                    self._note_damage(capture, error)
                if len(found) == len(self._wanted) and (
                    "depth" not in found or found["depth"].any()
                ):
                    break
        if found:
            return found
        if self.damaged:
            problem = f"cannot be read from {self._damage}"
        elif len(self.unpaired) > 1:
            problem = (
                f"has {self.unpaired['rgb']} colour and {self.unpaired['depth']} depth pictures, "
                f"and none pair as the same moment. {self.reader.pairing_remedy}"
            )
        elif self.unpaired:
            (only,) = self.unpaired
            problem = f"has {only} pictures and no others. modalities=[{only}] reads them alone."
        else:
            problem = "has no frames."
        raise UserError(" ".join([f"{self.reader.location} {problem}", *self.reader.warnings]))

    def _drop_unregistrable_ir(self) -> None:
        ir, carrier = self.sizes.get("ir"), self.sizes.get("depth") or self.sizes.get("rgb")
        if (
            ir
            and carrier
            and not (ir == carrier if "depth" in self.sizes else same_shape(ir, carrier))
        ):
            del self.sizes["ir"]
            self.reader.warn(
                f"{self.reader.location}: infrared is left out, since only depth of its own size "
                f"({ir[0]}x{ir[1]}) can register it. modalities=[ir] reads it alone."
            )
