"""A trained recogniser on disk: JSON and safetensors, which are safe to load from a stranger."""

from rgbd_face.bundle.header import trained_subjects
from rgbd_face.bundle.model import Bundle, BundleLike

__all__ = ["Bundle", "BundleLike", "trained_subjects"]
