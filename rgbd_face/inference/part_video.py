"""A recording's video in the results of `predict`, which stays as long as its names do."""

import json
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from rgbd_face.files.atomic import replacing, write_json
from rgbd_face.files.cache import fingerprint
from rgbd_face.inference.catalogue import kept_tracks
from rgbd_face.inference.pipeline import Pipeline
from rgbd_face.inference.progress import Part
from rgbd_face.reporting.video import VideoStyle, write_video
from rgbd_face.sources import Recording

VIDEOS = "videos"


def video_of(recording: str) -> Path:
    """Relative to `out`."""
    return Path(VIDEOS, f"{recording}.mp4")


class PartVideo:
    """A note in the part's folder says how it was drawn. A file without one is not ours."""

    def __init__(self, out: Path, part: Part) -> None:
        self._out, self._part = out, part
        self._path, self._note = out / video_of(part.name), part.folder / "video.json"
        self._drawn = json.loads(self._note.read_bytes()) if self._note.exists() else {}

    @property
    def exists(self) -> bool:
        return bool(self._drawn) and self._path.exists()

    @property
    def shows_everyone(self) -> bool:
        return self._drawn.get("blur") is False

    def remove(self) -> None:
        if self._drawn:
            self._path.unlink(missing_ok=True)
            self._note.unlink()

    def update(
        self,
        subjects: pd.Series,
        style: VideoStyle | None,
        recording: Recording,
        pipeline: Pipeline,
    ) -> None:
        """Draw it with each face's name. With no `style`, only remove one that has other names."""
        wanted = {"names": fingerprint(subjects.tolist()), **(asdict(style) if style else {})}
        if self.exists and wanted.items() <= self._drawn.items():
            return
        self.remove()
        if style:
            from rgbd_face.inference.redaction import cover_heads, possible_heads  # Slow to import.

            write_json(self._note, wanted)
            faces = kept_tracks(self._part).faces.assign(subject=subjects)
            source, covers = pipeline.open(recording), faces[:0]
            if style.blur:
                covers = cover_heads(faces, possible_heads(source, pipeline, self._part.folder))
            (self._out / VIDEOS).mkdir(mode=0o700, exist_ok=True)
            with replacing(self._path) as scratch:
                write_video(scratch, source.batches(1), faces, covers, style)
