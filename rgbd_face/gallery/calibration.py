"""The similarity that a stranger's track reaches no more often than a stated rate."""

import math

import torch
from scipy.special import ndtri, stdtrit
from torch import Tensor

from rgbd_face.gallery.matching import Matcher, spread_evenly
from rgbd_face.gallery.templates import Templates

FALSE_ALARM = 0.05
# With one of them set aside, two must be left: a lone person is their own centre.
FEWEST_PEOPLE = 3
# Strangers on another day, or badly seen, spread wider than the enrolled do among themselves.
_SESSION_SPREAD = 1.75
# Features that come whitened have had most of that variation taken out already.
_WHITENED_SPREAD = 1.2
_FOLDS, _MOST_STRANGERS = 8, 1024


def stranger_scores(everyone: Templates, whiten: bool) -> Tensor:
    """(n,) similarities of tracks to other people, each found as if its person were unknown."""
    subjects = everyone.subjects
    strangers = [subjects[row] for row in spread_evenly(len(subjects), _MOST_STRANGERS)]
    scores = []
    for fold in range(min(_FOLDS, len(strangers))):
        unknown = set(strangers[fold::_FOLDS])
        # Whitening is fitted again too: it pushes apart those whom it has seen, and no one else.
        matcher = Matcher(everyone.of_people(set(subjects) - unknown), whiten=whiten)
        probes = everyone.of_people(unknown).best_faces()
        tracks = probes.numbered("subject", "track")
        scores.append(matcher.scores(probes.features, tracks, probes.quality))
    return torch.cat([pairs.flatten() for pairs in scores])


def calibrate(
    people: Templates, others: Templates | None, false_alarm: float, whiten: bool = True
) -> float | None:
    """The threshold for `Matcher(people, others, whiten)`; None if there are too few people."""
    everyone = people if others is None else Templates.cat([people, others])
    count = len(everyone.subjects)
    if count < FEWEST_PEOPLE or not len(people):
        return None
    scores = stranger_scores(everyone, whiten).double().cpu()
    # A stranger has one chance of a false alarm for each person enrolled.
    chance = false_alarm / len(people.subjects)
    seen = scores.kthvalue(min(len(scores), math.ceil((len(scores) + 1) * (1 - chance)))).values
    # The scores seen say little of the tail, so a prediction limit on Fisher's scale backs them up.
    # One person's scores go together, so it is people that count as its sample.
    fisher = scores.clamp(-0.9999, 0.9999).atanh()
    spread = _SESSION_SPREAD if whiten else _WHITENED_SPREAD
    reach = max(stdtrit(count - 1, 1 - chance), spread * ndtri(1 - chance))
    limit = fisher.mean() + float(reach) * math.sqrt(1 + 1 / count) * fisher.std()
    return float(max(seen, limit.tanh()))
