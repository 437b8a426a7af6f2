"""The similarity that a stranger's track reaches no more often than a stated rate.

Cosines are handled on Fisher's scale, atanh, where those of different people are nearly normal.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from scipy.special import ndtri, stdtrit
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face.enrolment.templates import Templates
from rgbd_face.ops.pca import spread_rows
from rgbd_face.recognition.base import Descriptor
from rgbd_face.recognition.matcher import Matcher, group_means
from rgbd_face.structures.batch import Batch

FALSE_ALARM = 0.05
# Without a prior. With one of them set aside, two must be left: a lone person is their own centre.
FEWEST_PEOPLE = 3
_MOST_PEOPLE = 2048

# People of one place, seen by one camera, are more alike than people at large: by about this much,
# give or take the second figure, and by up to the third where both faces are poor.
_PLACE, _PLACE_DOUBT, _POOR_FACES = 0.07, 0.06, 0.3
# How much one person's or one track's mean impostor score differs from another's.
_OWN_LEVEL = 0.045
# The prior's spread counts for as much as this many pairs of the gallery's.
_PRIOR_PAIRS = 30
# The highest scores, to which an exponential tail is fitted.
_TAIL = 15
# Degrees of freedom of the Student's t that stands for the tail until then.
_TAIL_FREEDOM = 12
# One person's faces score at least this much above impostors' mean; and the chance that a gallery
# of different people has a pair that is taken for one.
_SAME_PERSON, _MISTAKEN = 0.5, 0.01

# Strangers on another day, or badly seen, spread wider than the enrolled do among themselves.
# Features that come whitened have had most of that variation taken out already.
_SESSION_SPREAD, _WHITENED_SPREAD = 1.75, 1.2
_FOLDS = 8


def fisher(cosines: Tensor) -> Tensor:
    return cosines.clamp(-0.9999, 0.9999).atanh()


@dataclass(frozen=True, eq=False)
class Pooled(Batch):
    """People or tracks.

    directions: (G, D) unit vectors.
    lengths: (G,) of their mean unit vectors, 1 for a single face.
    quality: (G,) from 0 to 1.
    """

    directions: Tensor
    lengths: Tensor
    quality: Tensor

    @classmethod
    def of(cls, matcher: Matcher, features: Tensor, groups: Tensor, quality: Tensor) -> Self:
        means = matcher.pool(features, groups, quality)
        own_quality = group_means(quality[:, None], groups, quality)[:, 0]
        return cls(normalize(means), means.norm(dim=1).clamp(min=1e-3), own_quality)

    @classmethod
    def people(cls, matcher: Matcher, people: Templates) -> Self:
        return cls.of(matcher, people.features, people.numbered("subject"), people.quality)


@dataclass(frozen=True)
class ImpostorModel:
    """How different people score under a pretrained embedder. All is on Fisher's scale.

    at_large: the mean for two good photographs of anybody.
    level, doubt: the mean for two faces of this place, and its standard error.
    spread: the standard deviation about it.
    poorness: the product of two faces' 1 - quality, up to which `level` holds.
    scores: (P,) the gallery's pairs, less their means, highest first.
    """

    at_large: float
    level: float
    doubt: float
    spread: float
    poorness: float
    scores: Tensor

    @classmethod
    def prior(cls, mean: float, deviation: float) -> Self:
        at_large = math.atanh(mean)
        spread = deviation / (1 - mean**2)
        poorness = _PLACE / _POOR_FACES
        return cls(at_large, at_large + _PLACE, _PLACE_DOUBT, spread, poorness, torch.empty(0))

    def means(self, first: Pooled, second: Pooled) -> Tensor:
        """(A, B). Pooling averages away noise but not what all faces share, so cosines rise."""
        poor = torch.outer(1 - first.quality, 1 - second.quality)
        faces = self.level + _POOR_FACES * (poor - self.poorness).clamp(min=0)
        # It enlarges an error in the level too, by more than `margin` allows for.
        pooled = (faces + self.doubt).tanh() / torch.outer(first.lengths, second.lengths)
        return fisher(pooled) - self.doubt

    def same_people(self, people: Pooled) -> Tensor:
        """(S, S) bool, true above the diagonal where two are too alike to be different people."""
        pairs = max(len(people) * (len(people) - 1) / 2, 1)
        limit = max(_SAME_PERSON, -ndtri(_MISTAKEN / pairs) * math.hypot(self.spread, self.doubt))
        scores = fisher(people.directions @ people.directions.T) - self.means(people, people)
        return (scores > limit).triu(1)

    def updated(self, people: Pooled) -> Self:
        """The posterior, given that these are different people but for `same_people`."""
        people = people[spread_rows(len(people), _MOST_PEOPLE)]
        cosines = people.directions @ people.directions.T
        if len(people) < 2:
            return self
        faces = cosines * torch.outer(people.lengths, people.lengths)
        pairs = torch.ones_like(cosines, dtype=torch.bool).triu(1)
        # From the median, so that a gallery of lookalikes is not taken for one person.
        typical = float(fisher(faces[pairs].median())) if len(people) > 3 else self.level
        pairs &= ~replace(self, level=max(self.level, typical)).same_people(people)
        if not (count := int(pairs.sum())):
            return self
        seen = float(fisher(faces[pairs].mean()))
        noise = self.spread**2 / count + 4 * _OWN_LEVEL**2 / len(people)
        poorness = float(torch.outer(1 - people.quality, 1 - people.quality)[pairs].mean())
        expected = self.level + _POOR_FACES * max(0, poorness - self.poorness)
        # People can be far more alike than expected, but hardly less.
        doubt = max(self.doubt, seen - expected)
        weight = doubt**2 / (doubt**2 + noise)
        level = expected + weight * (seen - expected)
        poorness += (1 - weight) * max(0, self.poorness - poorness)
        model = replace(self, level=level, doubt=math.sqrt(weight * noise), poorness=poorness)
        scores = (fisher(cosines) - model.means(people, people))[pairs].cpu().double()
        scatter = float((scores - scores.mean()).square().sum())
        variance = (_PRIOR_PAIRS * self.spread**2 + scatter) / (_PRIOR_PAIRS + count - 1)
        return replace(model, spread=math.sqrt(variance), scores=scores.sort(descending=True)[0])

    def margin(self, chance: float) -> float:
        """How far above its mean an impostor's score lies with this chance."""
        # Lookalikes make the tail heavier than a normal one. A large gallery shows how much.
        freedom = _TAIL_FREEDOM + len(self.scores) / 8
        normal = -float(stdtrit(freedom, chance)) * math.hypot(self.spread, self.doubt)
        expected = len(self.scores) * chance
        tail = max(_TAIL, math.ceil(3 * expected))
        if len(self.scores) < 10 * tail:
            return normal
        start = self.scores[tail]
        decay = (self.scores[:tail] - start).mean()
        return max(normal, float(start + decay * math.log(tail / expected)))

    def shift(self, excess: Tensor, count: Tensor | int, doubt: float = _OWN_LEVEL) -> Tensor:
        """How far to raise a mean, given the sum of `count` impostor scores less that mean."""
        return (excess / (count + (self.spread / doubt) ** 2)).clamp(min=0)


def held_out_scores(
    descriptor: Descriptor, everyone: Templates
) -> tuple[Tensor, list[tuple[str, str]]]:
    """(n,) scores of tracks against other people, each found as if its person were unknown.

    Also the pairs of names that seem to be one person, whose scores are left out.
    """
    subjects = everyone.subjects
    strangers = [subjects[row] for row in spread_rows(len(subjects), _MOST_PEOPLE // 2)]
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
    limit = centre + max(_SAME_PERSON, 8 * 1.48 * float((every - centre).abs().median()))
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
