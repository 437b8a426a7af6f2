"""How strangers score under a pretrained embedder: its prior, updated by a gallery.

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
from rgbd_face.recognition.matcher import Matcher, group_means
from rgbd_face.structures.batch import Batch

FALSE_ALARM = 0.05
_MOST_PEOPLE, _PEOPLE_PER_PASS = 2048, 256

# People of one place, seen by one camera, are more alike than people at large: by about this much,
# give or take the second figure, and by up to the third where both faces are poor.
_PLACE, _PLACE_DOUBT, _POOR_FACES = 0.07, 0.06, 0.3
# How much one person's or one track's mean impostor score differs from another's.
_OWN_LEVEL = 0.045
# The prior's spread counts for as much as this many pairs of the gallery's.
_PRIOR_PAIRS = 30
# The highest scores, to which an exponential tail is fitted; and the share of the rate that it
# aims at, since an estimate of the rate itself would be over it half the time.
_TAIL, _TAIL_CAUTION = 15, 0.8
# Degrees of freedom of the Student's t that stands for the tail, before any gallery.
_TAIL_FREEDOM = 12
# One person's faces score at least this much above impostors' mean; and the chance that a gallery
# of different people has a pair that is taken for one.
SAME_PERSON, _MISTAKEN = 0.5, 0.01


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
        """(P, 2) rows a < b that are too alike to be different people."""
        pairs = max(len(people) * (len(people) - 1) / 2, 1)
        limit = max(SAME_PERSON, -ndtri(_MISTAKEN / pairs) * math.hypot(self.spread, self.doubt))
        found = []
        for start in range(0, len(people), _PEOPLE_PER_PASS):
            some, later = people[start : start + _PEOPLE_PER_PASS], people[start:]
            scores = fisher(some.directions @ later.directions.T) - self.means(some, later)
            found.append((scores > limit).triu(1).nonzero() + start)
        return torch.cat(found)

    def updated(self, people: Pooled) -> Self:
        """The posterior, given that these are different people but for `same_people`."""
        people = people[spread_rows(len(people), _MOST_PEOPLE)]
        if len(people) < 2:
            return self
        cosines = people.directions @ people.directions.T
        faces = cosines * torch.outer(people.lengths, people.lengths)
        pairs = torch.ones_like(cosines, dtype=torch.bool).triu(1)
        # From the median, so that a gallery of lookalikes is not taken for one person.
        typical = float(fisher(faces[pairs].median())) if len(people) > 3 else self.level
        first, second = replace(self, level=max(self.level, typical)).same_people(people).T
        pairs[first, second] = False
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
        # One person's scores go together, so it is people and not pairs that count as its sample.
        freedom = _TAIL_FREEDOM + math.sqrt(2 * len(self.scores)) / 2
        normal = -float(stdtrit(freedom, chance)) * math.hypot(self.spread, self.doubt)
        expected = len(self.scores) * chance * _TAIL_CAUTION
        tail = max(_TAIL, math.ceil(3 * expected))
        if len(self.scores) < 10 * tail:
            return normal
        start = self.scores[tail]
        decay = (self.scores[:tail] - start).mean()
        return max(normal, float(start + decay * math.log(tail / expected)))

    def shift(self, excess: Tensor, count: Tensor | int, doubt: float = _OWN_LEVEL) -> Tensor:
        """How far to raise a mean, given the sum of `count` impostor scores less that mean."""
        return (excess / (count + (self.spread / doubt) ** 2)).clamp(min=0)
