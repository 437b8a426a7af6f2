"""What training needs of a data set."""

from typing import Protocol

import torch

from rgbd_face.ops.cropping import Cropper
from rgbd_face.structures import Faces


class FaceSet(Protocol):
    @property
    def name(self) -> str:
        """What kind of data this is, for reports. It holds no path and no person's name."""

    def load(self, cropper: Cropper, device: torch.device) -> Faces:
        """Every face, on the CPU, with labels. `device` does the cropping."""
