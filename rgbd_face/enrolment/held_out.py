"""A threshold for descriptors with no prior, from the known people's scores against each other."""

import math

import torch
from scipy.special import ndtri, stdtrit
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face.enrolment.calibration import SAME_PERSON, Pooled, fisher
from rgbd_face.enrolment.templates import Templates
from rgbd_face.ops.pca import spread_rows
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.matcher import Matcher

# With one of them set aside, two must be left: a lone person is their own centre.
FEWEST_PEOPLE = 3
_MOST_ROWS = 1024
# Strangers on another day, or badly seen, spread wider than the enrolled do among themselves.
# Features that come whitened have had most of that variation taken out already.
_SESSION_SPREAD, _WHITENED_SPREAD = 1.75, 1.2
_FOLDS = 8
# A score this many median absolute deviations above the median is not an impostor's.
_OUTLIER = 12
# A classifier draws every face towards one of its people, so on Fisher's scale real strangers score
# up to this many times what random mixtures do, and about this cosine at most.
_PULL, _MOST_PULLED, _MIXTURES = 1.75, 0.9, 8192


def held_out_scores(
    descriptor: Descriptor, everyone: Templates
) -> tuple[Tensor, list[tuple[str, str]]]:
    """(n,) scores of tracks against other people, each found as if its person were unknown.

    Also the pairs of names that seem to be one person, whose scores are left out.
    """
    subjects = everyone.subjects
    strangers = [subjects[row] for row in spread_rows(len(subjects), _MOST_ROWS)]
    folds = []
    for fold in range(min(_FOLDS, len(strangers))):
        unknown = set(strangers[fold::_FOLDS])
        known = everyone.of_people(set(subjects) - unknown)
        # Whitening is fitted again too: it pushes apart those whom it has seen, and no one else.
        matcher = Matcher.for_descriptor(descriptor, known.features)
        probes = everyone.of_people(unknown).best_faces()
        numbers = probes.numbered("subject", "track")
        tracks = Pooled.of(matcher, probes.features, numbers, probes.quality)
        scores = fisher(tracks.directions @ Pooled.people(matcher, known).directions.T)
        owners = probes.labels.groupby(["subject", "track"])["subject"].first().to_numpy()
        folds.append((scores.cpu().double(), owners, known.subjects))
    every = torch.cat([scores.flatten() for scores, *_ in folds])
    centre = float(every.median())
    limit = centre + max(SAME_PERSON, _OUTLIER * float((every - centre).abs().median()))
    limit = limit if len(subjects) > FEWEST_PEOPLE + 1 else torch.inf
    same = {
        (min(owners[track], names[person]), max(owners[track], names[person]))
        for scores, owners, names in folds
        for track, person in (scores > limit).nonzero().tolist()
    }
    return every[every <= limit], sorted(same)


def held_out_threshold(descriptor: Descriptor, scores: Tensor, people: int, chance: float) -> float:
    """The cosine that an impostor exceeds with this chance, by `held_out_scores` of `people`."""
    seen = scores.kthvalue(min(len(scores), math.ceil((len(scores) + 1) * (1 - chance)))).values
    # The scores seen say little of the tail, so a prediction limit backs them up. One person's
    # scores go together, so it is people that count as its sample.
    spread = _SESSION_SPREAD if descriptor.needs_whitening else _WHITENED_SPREAD
    reach = max(stdtrit(people - 1, 1 - chance), spread * ndtri(1 - chance))
    # With one set aside, a few people span one direction fewer, in which a stranger could score.
    reach *= (people - 1) / (people - 2)
    limit = scores.mean() + float(reach) * math.sqrt(1 + 1 / people) * scores.std()
    return float(max(seen, limit).tanh())


def learnt_threshold(faces: Tensor, people: Tensor, rate: float) -> float:
    """The cosine with any of `people` that strangers exceed at this rate, where a network was
    trained to tell those people apart. Holding them out says nothing of strangers then.

    Args:
        faces, people: (N, D) and (S, D) unit vectors, of those that it was trained on.
    """
    faces = faces[spread_rows(len(faces), _MOST_ROWS)].cpu()
    weights = torch.randn(_MIXTURES, len(faces), generator=torch.Generator().manual_seed(0))
    best = (normalize(weights @ faces) @ people.cpu().T).amax(1).quantile(1 - rate)
    return max(float(best), min(float((_PULL * fisher(best)).tanh()), _MOST_PULLED))
