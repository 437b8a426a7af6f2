"""Which track of a recording is the person that it is said to be of."""

import numpy as np
import torch

from rgbd_face.datasets.principal_face import principal_faces
from rgbd_face.enrolment.calibration import FALSE_ALARM, ImpostorModel, Pooled, fisher
from rgbd_face.errors import UserError
from rgbd_face.files.boxes import BOX_COLUMNS
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.matcher import Matcher
from rgbd_face.structures import Detections
from rgbd_face.structures.tracks import Tracks

# A track with less than this share of the good faces of the longest is a passing mistake, unless
# its face is this many times as large.
_FLEETING, _LARGER = 0.1, 1.5


def subject_track(
    tracks: Tracks,
    descriptor: Descriptor,
    photograph: tuple[int, int] | None,
    asked: int | None,
    location: str,
) -> int:
    """The one that was `asked` for, or else the one that no other person's track rivals.

    Args:
        photograph: the width and height of a still, in which one face may stand out from others.
    """
    usable = tracks.shots.track.unique().tolist()
    if asked is not None and asked in usable:
        return asked
    faces = tracks.faces.assign(height=tracks.faces["y2"] - tracks.faces["y1"])
    by_track = faces.groupby("track")
    lengths, heights = by_track["quality"].agg(np.count_nonzero), by_track["height"].median()
    chosen = int(lengths[usable].idxmax())
    if photograph:
        found = Detections(
            torch.zeros(len(faces), dtype=torch.int64),
            torch.tensor(faces[BOX_COLUMNS].to_numpy()),
            scores=torch.tensor(faces["score"].to_numpy()),
        )
        row = int(principal_faces(found, torch.tensor([photograph])))
        if asked is None and row >= 0 and faces["track"].iloc[row] in usable:
            return int(faces["track"].iloc[row])
    # A large face that is of no use, being cut off or turned away, may still be the subject's.
    real = (lengths >= _FLEETING * lengths[chosen]) & (lengths > 0)
    real = set(lengths.index[real | (heights > _LARGER * heights[chosen])])
    beside = {*np.ravel([pair for pair in tracks.together() if chosen in pair])}
    rivals = real & (beside | _other_people(tracks, descriptor, chosen)) - {chosen}
    if asked is None and not rivals:
        return chosen
    problem = "shows several people" if asked is None else f"has no usable track {asked}"
    first = faces[faces["track"].isin(real & set(usable))].groupby("track").first()
    places = (
        f"track={number} (x={np.mean([face['x1'], face['x2']]):.0f} in frame {face['frame']:.0f})"
        for number, face in first.iterrows()
    )
    raise UserError(
        f"{location} {problem}. Choose {' or '.join(places)}; or name them with prepare."
    )


def _other_people(tracks: Tracks, descriptor: Descriptor, chosen: int) -> set[int]:
    """The tracks that are no more like the `chosen` than strangers are, if the model can tell."""
    prior, shots = descriptor.impostors, tracks.shots
    if prior is None or shots.features is None:
        return set()
    numbers, groups = shots.track.unique(return_inverse=True)
    pooled = Pooled.of(Matcher(), shots.features, groups, shots.quality)
    model, own = ImpostorModel.prior(*prior), pooled[numbers == chosen]
    scores = fisher(own.directions @ pooled.directions.T) - model.means(own, pooled)
    return set(numbers[scores[0] < model.margin(FALSE_ALARM)].tolist())
