"""The data that passes between stages: frozen dataclasses of parallel tensors."""

from rgbd_face.structures.camera import Camera, Intrinsics
from rgbd_face.structures.detections import Detections
from rgbd_face.structures.faces import Faces
from rgbd_face.structures.frames import Frames
from rgbd_face.structures.split import Split

__all__ = ["Camera", "Detections", "Faces", "Frames", "Intrinsics", "Split"]
