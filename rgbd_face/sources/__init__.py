"""Disk or device to `Frames`.

for recording in find_recordings("recordings/"):
    for frames in recording.open().batches(8, "cuda"):
        ...
"""

from rgbd_face.sources.finding import Survey, find_recordings, survey
from rgbd_face.sources.recording import Recording
from rgbd_face.sources.settings import SourceSettings
from rgbd_face.sources.source import Source

__all__ = ["Recording", "Source", "SourceSettings", "Survey", "find_recordings", "survey"]
