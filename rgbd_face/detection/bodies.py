"""Detectors of whole people in colour, for KarPOV. Their boxes are bodies, not faces."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Annotated

import torch
from pydantic import Field
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

from rgbd_face.detection.base import Detector, Score, require
from rgbd_face.errors import UserError
from rgbd_face.extras import missing_extra
from rgbd_face.files.weights import Weights
from rgbd_face.ops.nms import batched_nms
from rgbd_face.ops.roi import boxes_around
from rgbd_face.parts import checked
from rgbd_face.structures import Detections, Frames

_SSDLITE_FILE = "ssdlite320_mobilenet_v3_large_coco-a79551df.pth"
SSDLITE = Weights(_SSDLITE_FILE, f"https://download.pytorch.org/models/{_SSDLITE_FILE}", "a79551df")
DETR = Weights(
    "detr-resnet-50.safetensors",
    "https://huggingface.co/facebook/detr-resnet-50/resolve/main/model.safetensors",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
)
COCO_CLASSES, PERSON = 91, 1
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class BodyDetector(Detector):
    """Runs `_find` on a few frames at a time, shrunk and scaled from 0 to 1."""

    def forward(self, frames: Frames) -> Detections:
        rgb = require(frames, "rgb", "karpov")
        height, width = rgb.shape[2:]
        size = self._input_size(height, width)
        pieces = []
        for piece in rgb.split(1 if rgb.device.type == "cpu" else 16):
            small = interpolate(piece.float(), size, mode="bilinear", antialias=True)
            frame, boxes, scores = self._find(small / 255)
            boxes = boxes.clamp(0, 1) * boxes.new_tensor([width, height] * 2)
            found = Detections(frame, boxes, scores=scores, frame_count=len(piece))
            pieces.append(found[batched_nms(frame, boxes, scores, 0.7)])
        return Detections.cat(pieces)

    def _input_size(self, height: int, width: int) -> tuple[int, int]:
        raise NotImplementedError

    def _find(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(K,) frame, (K, 4) box in fractions of the picture, and (K,) score of each person."""
        raise NotImplementedError

    def train(self, mode: bool = True) -> "BodyDetector":
        """The networks are fixed, and would answer differently in training mode."""
        return super().train(False)


def untrained_ssdlite() -> nn.Module:
    """The architecture that torchvision's COCO weights are for. Nothing is downloaded."""
    network: nn.Module = ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None)
    return network


class SSDLiteBodies(BodyDetector):
    """torchvision's SSDLite, with its COCO weights, or with the state dict in the file `path`."""

    @checked
    def __init__(self, min_score: Score = 0.3, path: str | None = None) -> None:
        super().__init__()
        self.min_score, self.path = min_score, path
        file = SSDLITE.path() if path is None else Path(path).expanduser()
        self.network = untrained_ssdlite()
        try:
            self.network.load_state_dict(torch.load(file, "cpu", weights_only=True))
        except (OSError, EOFError, RuntimeError, TypeError, UnpicklingError) as error:
            raise UserError(
                f"body.path={file} cannot be loaded ({str(error)[:80].strip()}). Give a state "
                "dict of torchvision's ssdlite320_mobilenet_v3_large, or null for COCO's."
            ) from None
        self.network.score_thresh = min_score  # type: ignore[assignment]
        self.requires_grad_(False).eval()

    def _input_size(self, height: int, width: int) -> tuple[int, int]:
        return 320, 320

    def _find(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        answers = self.network(list(pictures))
        boxes, scores, labels = (
            torch.cat([answer[key] for answer in answers]) for key in ("boxes", "scores", "labels")
        )
        frame = torch.repeat_interleave(labels.new_tensor([len(a["labels"]) for a in answers]))
        people = labels == PERSON
        return frame[people], boxes[people] / pictures.shape[-1], scores[people]


class DetrBodies(BodyDetector):
    """facebook/detr-resnet-50 on frames shrunk to `size` pixels along their longer side."""

    @checked
    def __init__(self, min_score: Score = 0.7, size: Annotated[int, Field(ge=64)] = 640) -> None:
        super().__init__()
        self.min_score, self.size = min_score, size
        try:
            from transformers import DetrConfig, DetrForObjectDetection

            config = DetrConfig.from_dict({"num_labels": COCO_CLASSES})
            state = {k: v for k, v in load_file(DETR.path()).items() if "num_batches" not in k}
            self.network = DetrForObjectDetection.from_pretrained(
                None, config=config, state_dict=state
            )
        except ImportError:
            raise missing_extra("detr", "body=detr") from None
        self.requires_grad_(False).eval()

    def _input_size(self, height: int, width: int) -> tuple[int, int]:
        scale = self.size / max(height, width)
        return round(height * scale), round(width * scale)

    def _find(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, std = pictures.new_tensor([_IMAGENET_MEAN, _IMAGENET_STD])[..., None, None]
        answers = self.network((pictures - mean) / std)
        scores = answers.logits.softmax(2)[..., PERSON]
        frame, query = (scores >= self.min_score).nonzero().T
        centres, sizes = answers.pred_boxes[frame, query].split(2, dim=1)
        return frame, boxes_around(centres, sizes), scores[frame, query]
