"""One-to-one verification: are two pictures of the same person?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from statistics import NormalDist
from typing import Any

import torch
from torch import Tensor

from rgbd_face.bundle import Bundle, BundleLike
from rgbd_face.datasets.principal_face import NO_FACE, principal_faces
from rgbd_face.detection.face import FaceDetector
from rgbd_face.detection.landmarks import refine_landmarks
from rgbd_face.enrolment.calibration import ImpostorModel
from rgbd_face.enrolment.held_out import (
    FEWEST_PEOPLE,
    held_out_scores,
    held_out_threshold,
    learnt_threshold,
)
from rgbd_face.errors import UserError
from rgbd_face.files.pictures import as_pictures
from rgbd_face.inference.gallery_model import chosen_model, default_model
from rgbd_face.inference.identification import FalseAlarm
from rgbd_face.parts import checked
from rgbd_face.recognition.embedder import EmbedderLike
from rgbd_face.recognition.matcher import Matcher
from rgbd_face.structures import Detections, Faces, Frames

# A picture with no side longer than this is a face crop.
_TINY = 64

# Kept, since `verify` is called in loops.
_default_model = cache(default_model)


@dataclass(frozen=True)
class Verification:
    """`same` is whether `similarity`, a cosine, is above `threshold`. It is the truth value."""

    similarity: float
    same: bool
    threshold: float

    def __bool__(self) -> bool:
        return self.same


@checked
def verify(
    a: Any,
    b: Any,
    *,
    embedder: EmbedderLike | None = None,
    bundle: BundleLike | None = None,
    trusted: Sequence[str] = (),
    false_match_rate: FalseAlarm = 0.001,
    cropped: bool = False,
    device: str | torch.device = "auto",
) -> Verification:
    """Compare the principal faces of two pictures.

    Args:
        a, b: each a path, a PIL image, an array or a tensor, as `as_pictures` takes them.
        embedder, bundle: what describes the faces; by default SFace.
        trusted: modules whose classes the bundle may build.
        false_match_rate: the share of pairs of different people that may be called the same.
        cropped: the pictures are face crops, to be taken as they are.
    """
    if (counts := [len(as_pictures(side)) for side in (a, b)]) != [1, 1]:
        raise UserError(f"verify takes two pictures, and got {counts[0]} and {counts[1]}.")
    model = chosen_model(bundle, embedder, None, trusted, device) or _default_model(device)
    features = picture_features(model, [a, b], cropped)
    descriptor, people = model.model.descriptor, model.people
    if prior := descriptor.impostors:
        impostors, known = ImpostorModel.prior(*prior), features
        reach = NormalDist().inv_cdf(1 - false_match_rate)
        threshold = math.tanh(impostors.at_large + reach * impostors.spread)
    elif people is not None and len(people.subjects) >= FEWEST_PEOPLE:
        scores, known = held_out_scores(descriptor, people)[0], people.features
        threshold = held_out_threshold(descriptor, scores, len(people.subjects), false_match_rate)
        if descriptor.learns_identities:
            faces = Matcher.for_descriptor(descriptor, known).embed(known)
            threshold = max(threshold, learnt_threshold(faces, faces[:1], false_match_rate))
    else:
        raise UserError(
            f"This bundle has fewer than {FEWEST_PEOPLE} people to set a threshold on. Train it on "
            "more, or use embedder=."
        )
    first, second = Matcher.for_descriptor(descriptor, known).embed(features)
    similarity = float(first @ second)
    return Verification(similarity, similarity > threshold, threshold)


@torch.no_grad()
def picture_features(bundle: Bundle, pictures: Any, cropped: bool = False) -> Tensor:
    """(N, D) features of the principal face in each of `pictures`, as `as_pictures` takes them."""
    device, faces = bundle.model.device, list[Faces]()
    given = pictures if isinstance(pictures, list | tuple) else [pictures]
    for each in given:
        for picture in as_pictures(each):
            name = each if isinstance(each, str | PathLike) else f"picture {len(faces) + 1}"
            picture = picture.to(device)
            face = _principal_face(picture, str(name), cropped)
            faces.append(bundle.cropper(Frames(picture[None]), face))
    if not faces:
        raise UserError("There is no picture to describe.")
    return bundle.model.features(Faces.cat(faces))


@cache
def _detector(device: torch.device) -> FaceDetector:
    return FaceDetector().to(device).eval()


def _principal_face(picture: Tensor, name: str, cropped: bool) -> Detections:
    height, width = picture.shape[1:]
    if cropped or max(height, width) <= _TINY:
        whole = torch.tensor([[0.0, 0, width, height]])
        return Detections(torch.tensor([0]), whole).to(picture.device)
    detector = _detector(picture.device)
    found = detector(picture)
    row = int(principal_faces(found, found.boxes.new_tensor([[width, height]])))
    if row == NO_FACE:
        raise UserError(f"No face was found in {name}. If it is a face crop, add cropped=True.")
    if row < 0:
        raise UserError(f"{name} shows several faces, and none stands out. Crop it to one.")
    landmarks = refine_landmarks(detector.network, picture[None].float(), found[row])
    return replace(found[row], landmarks=landmarks)
