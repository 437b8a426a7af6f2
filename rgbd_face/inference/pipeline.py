"""One pass over a recording, from its frames to its `Tracks`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from tempfile import SpooledTemporaryFile
from typing import Any

import torch
from torch import nn
from tqdm import tqdm

from rgbd_face.detection.base import Detector
from rgbd_face.detection.tracking import Tracking
from rgbd_face.devices import choose_device, keep_freed_memory
from rgbd_face.errors import UserError
from rgbd_face.inference.describing import Describer
from rgbd_face.inference.face_log import FaceLog, Keep
from rgbd_face.inference.spool import Spool
from rgbd_face.ops.depth_cleanup import KeepDepth
from rgbd_face.parts import describe
from rgbd_face.sources import Recording, Source, SourceSettings
from rgbd_face.sources.streaming import streaming
from rgbd_face.structures import Frames
from rgbd_face.structures.tracks import Tracks

# How many shots of a track are kept for training and enrolment.
VIEWS_TO_LEARN = 30
# A camera drops frames while a large batch is decoded, and Ctrl-C would lose seconds of them.
_LIVE_BATCH = 4
_SPOOL_IN_MEMORY = 2**25


class Pipeline:
    """Reads, detects, tracks, describes and links, in memory that grows by a small row a face."""

    def __init__(
        self,
        detector: Detector,
        settings: SourceSettings | None,
        cleanup: nn.Module | None,
        batch_size: int | None,
        device: str | torch.device,
    ) -> None:
        self.device, self.has_every_gpu = choose_device(device), device == "auto"
        self.tracking = detector if isinstance(detector, Tracking) else Tracking(detector)
        self.detector = self.tracking.detector.to(self.device).eval()
        self.cleanup = (cleanup or KeepDepth()).to(self.device)
        self.settings = settings or SourceSettings()
        self.batch_size = batch_size

    def spare_infrared(self, describer: Describer | None = None) -> None:
        """Leave infrared unread beside colour unless a part wants it: it costs as much as depth."""
        # A model that names people in the dark needs infrared too: it shows who faces the camera.
        wanted = describer and ("rgb" not in describer.inputs or "ir" in describer.reads)
        if not (wanted or self.detector.reads_infrared):
            self.settings = SourceSettings(spare_ir=True).over(self.settings)

    def description(self) -> list[Any]:
        """Every setting that a result depends on."""
        return [describe(self.tracking), describe(self.cleanup), self.settings.model_dump_json()]

    def open(self, recording: Recording) -> Source:
        return recording.open(self.settings)

    @torch.no_grad()
    def run(
        self,
        source: Source,
        describer: Describer | None = None,
        shots: int = 10,
        keep: Keep | None = None,
        on_frames: Callable[[Frames], None] | None = None,
        live: bool = False,
    ) -> Tracks:
        """Find who was where in one recording.

        Args:
            describer: without one, tracks rest on motion and colours alone.
            shots: the most that a track keeps.
            keep: called at the end for each of `Tracks.shots` in order, with its own pixels.
            on_frames: called for every batch, whose depth may be coarse.
            live: Ctrl-C ends the recording, and not the program.
        """
        _check_inputs(source, describer)
        with self._log(describer, shots, bool(keep)) as seen:
            stream = streaming(
                source,
                self.device,
                self.batch_size or (_LIVE_BATCH if live else None),
                self.cleanup,
                coarse=self.detector.takes_coarse_depth,
                share_cores=self.detector.is_light and "depth" in source.modalities,
            )
            progress = tqdm(desc=source.name, unit="frame", leave=False, disable=None)
            with progress, suppress(*[KeyboardInterrupt] if live else []), stream as batches:
                for frames in batches:
                    if on_frames:
                        on_frames(frames)
                    seen.add(frames)
                    progress.update(len(frames))
            return seen.tracks(keep)

    @torch.no_grad()
    def run_photos(
        self, photos: Sequence[Source], describer: Describer | None, keeps: Sequence[Keep | None]
    ) -> list[Tracks]:
        """What `run` gives for each colour photo. Those of one size are searched together."""
        _check_inputs(photos[0], describer)
        pictures = [next(photo.batches(1, self.device)) for photo in photos]

        def kind(n: int) -> tuple[object, ...]:
            alone = () if self.detector.takes_unrelated_photos else (n,)
            return *alone, photos[n].sizes["rgb"], photos[n].turn, str(pictures[n].intrinsics)

        order, done = sorted(range(len(photos)), key=kind), 0
        with self._log(describer, 1, any(keeps)) as seen:
            for _, alike in groupby(order, kind):
                frames = Frames.cat([pictures[n] for n in alike])
                assert frames.index is not None
                done += len(frames)
                torch.arange(done - len(frames), done, out=frames.index)
                self.detector.reset()
                seen.add(frames)
            tracks = seen.tracks_of_photos([keeps[n] for n in order])
        return [found for _, found in sorted(zip(order, tracks, strict=True))]

    @contextmanager
    def _log(self, describer: Describer | None, shots: int, pixels: bool) -> Iterator[FaceLog]:
        keep_freed_memory()
        self.detector.reset()
        with SpooledTemporaryFile(_SPOOL_IN_MEMORY) as file:
            yield FaceLog(self.tracking, describer, shots, pixels, Spool(file), self.device)


def _check_inputs(source: Source, describer: Describer | None) -> None:
    if describer and (lacking := [m for m in describer.inputs if m not in source.modalities]):
        raise UserError(
            f"{source.reader.location} has no {lacking[0]}, and the model needs it. Use a "
            f"model that reads {' and '.join(source.modalities)} alone."
        )
