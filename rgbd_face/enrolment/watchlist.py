"""Open-set identification: which of the enrolled people a track is, if any."""

from collections import defaultdict

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize

from rgbd_face.enrolment.calibration import (
    FALSE_ALARM,
    ImpostorModel,
    Pooled,
    fisher,
)
from rgbd_face.enrolment.held_out import (
    FEWEST_PEOPLE,
    held_out_scores,
    held_out_threshold,
    learnt_threshold,
)
from rgbd_face.enrolment.templates import Templates, require_one_length
from rgbd_face.ops.pca import spread_rows
from rgbd_face.recognition.base import Descriptor, Labelled
from rgbd_face.recognition.matcher import Matcher

# A lone person gets the threshold of two, since one says nothing of who else will come.
_FEWEST_CHANCES = 2
# How many of a track's nearest people it may be given, when those before are seen beside it.
_CHOICES = 16
# How much more than expected a camera's strangers may resemble one enrolled person.
_CAMERA_DOUBT = 0.1
# The cosine about the mean of this many people or more that at most 5% of strangers reach.
_CENTRED_MATCH, _ENOUGH_FOR_A_MEAN = 0.55, 5
_SCORES_PER_PASS, _FACES_TO_COMPARE = 2**22, 512


class Watchlist:
    """The people who can be named, and the threshold for a false positive identification rate.

    Args:
        others: people who are never named, and only show what strangers are like.
        threshold: one that was set before for these people and this rate.
        learnt: whether the descriptor, if it learns identities, was trained on some of `people`.

    Attributes:
        threshold: the least similarity that is named; None if there are too few people to set it.
    """

    def __init__(
        self,
        descriptor: Descriptor,
        people: Templates,
        others: Templates | None = None,
        false_alarm: float = FALSE_ALARM,
        threshold: float | None = None,
        learnt: bool = True,
    ) -> None:
        self.subjects, self._descriptor, self._rate = people.subjects, descriptor, false_alarm
        self._everyone = people if others is None else Templates.cat([people, others])
        self.matcher = Matcher.for_descriptor(descriptor, self._everyone.features)
        self._people = Pooled.people(self.matcher, people)
        self._impostors: ImpostorModel | None = None
        count = len(self._everyone.subjects)
        # A stranger has one chance of a false alarm for each person enrolled.
        if prior := descriptor.impostors:
            everyone = Pooled.people(self.matcher, self._everyone)
            self._impostors = ImpostorModel.prior(*prior).updated(everyone)
            self._margin = self._impostors.margin(
                false_alarm / max(len(self.subjects), _FEWEST_CHANCES)
            )
            one = torch.ones_like(self._people.lengths[:1])
            photograph = Pooled(self._people.directions[:1], one, one)
            usual = self._impostors.means(photograph, self._people).median()
            threshold = float((usual + self._margin).tanh())
        elif threshold is None and count >= FEWEST_PEOPLE:
            scores = held_out_scores(descriptor, self._everyone)[0]
            chance = false_alarm / len(self.subjects)
            threshold = held_out_threshold(descriptor, scores, count, chance)
            if learnt and descriptor.learns_identities:
                faces = self.matcher.embed(self._everyone.features)
                least = learnt_threshold(faces, self._people.directions, false_alarm)
                threshold = max(threshold, least)
        self.threshold = threshold

    def same_people(self) -> list[tuple[str, str]]:
        """The pairs of names that seem to be one person."""
        names = self._everyone.subjects
        if self._impostors:
            everyone = Pooled.people(self.matcher, self._everyone)
            pairs = self._impostors.same_people(everyone).tolist()
            return [(names[first], names[second]) for first, second in pairs]
        enough = len(names) > FEWEST_PEOPLE
        return held_out_scores(self._descriptor, self._everyone)[1] if enough else []

    def plain_impostors(self) -> tuple[float, float] | None:
        """The mean and standard deviation of the plain cosine between different people's faces."""
        some = self._everyone[spread_rows(len(self._everyone), _FACES_TO_COMPARE)]
        faces, people = normalize(some.features), some.numbered("subject")
        if len(some.subjects) < FEWEST_PEOPLE:
            return None
        cosines = (faces @ faces.T)[people[:, None] < people]
        return float(cosines.mean()), max(float(cosines.std()), 1e-6)

    def similarities(self, features: Tensor, tracks: Tensor) -> Tensor:
        """(N, D) faces of (N,) tracks that count from 0 -> (tracks, subjects) from -1 to 1."""
        pooled = self._pool(features, tracks, torch.ones_like(features[:, 0]))
        return pooled.directions @ self._people.directions.T

    def _pool(self, features: Tensor, tracks: Tensor, quality: Tensor) -> Pooled:
        known = self._people.directions
        require_one_length(features, known)
        return Pooled.of(self.matcher, *(x.to(known.device) for x in (features, tracks, quality)))

    def name_tracks(
        self,
        features: Tensor,
        quality: Tensor,
        tracks: Tensor,
        together: np.ndarray | None = None,
        closed_set: bool = False,
    ) -> pd.DataFrame:
        """Name tracks jointly, the surest first, so that two seen together never share a name.

        Args:
            features, quality, tracks: (N, D), (N,) and (N,), a row for each face.
            together: (P, 2) pairs of tracks that share a frame.
            closed_set: everyone present is enrolled, so no threshold applies.

        Returns:
            By track: `subject`, or else the nearest person as `candidate`; the `similarity` to that
            one; and the `threshold` that it had to pass.
        """
        kinds = {"subject": str, "similarity": float, "candidate": str, "threshold": float}
        numbers, groups = torch.as_tensor(tracks).cpu().unique(return_inverse=True)
        index = pd.Index(numbers.numpy(), name="track")
        if not len(index):
            return pd.DataFrame(columns=list(kinds), index=index).astype(kinds)
        pairs = index.get_indexer(np.ravel([] if together is None else together)).reshape(-1, 2)
        pairs = pairs[(pairs >= 0).all(1)]  # A track may have had no usable face.
        pooled = self._pool(features, groups, quality)
        scores, people, limits = (x.cpu().numpy() for x in self._nearest(pooled, pairs))
        choice = _assign(scores, people, (scores > limits) | closed_set, pairs)
        if self._impostors and not closed_set and len(pairs):
            # A stranger cannot be taken for those who are named beside them, so has fewer chances.
            taken = np.where(choice >= 0, people[np.arange(len(index)), choice], -1)
            counts, kind = np.unique(_names_beside(taken, pairs), return_inverse=True)
            chances = (max(len(self.subjects), _FEWEST_CHANCES) - counts).clip(min=1)
            margins = np.array([self._impostors.margin(self._rate / n) for n in chances])
            limits = np.tanh(np.arctanh(limits) - self._margin + margins[kind, None])
            choice = _assign(scores, people, scores > limits, pairs, choice)
        named, shown = choice >= 0, (np.arange(len(index)), choice.clip(min=0))
        names = np.array(self.subjects, object)[people[shown]]
        limit = np.where(np.isfinite(limits[shown]) & (not closed_set), limits[shown], np.nan)
        columns = np.where(named, names, ""), scores[shown], np.where(named, "", names), limit
        return pd.DataFrame(dict(zip(kinds, columns, strict=True)), index).astype(kinds)

    def _nearest(self, tracks: Pooled, together: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """(T, K) similarities to each track's nearest people, those people, and the thresholds."""
        model, people = self._impostors, self._people
        step, choices = max(1, _SCORES_PER_PASS // len(people)), min(_CHOICES, len(people))
        pairs = torch.from_numpy(np.concatenate([together, together[:, ::-1]]))
        pairs = pairs.to(tracks.lengths.device)
        parts = []
        for start in range(0, len(tracks), step):
            some = tracks[start : start + step]
            scores, nearest = (some.directions @ people.directions.T).topk(choices)
            limits = torch.full_like(
                scores, torch.inf if self.threshold is None else self.threshold
            )
            if model:
                # If a track is some person, its scores against the rest are an impostor's,
                means, excess = self._excess(model, some)
                rest = excess.sum(1, keepdim=True) - excess.gather(1, nearest)
                shift = model.shift(rest, len(people) - 1)
                # and so are the scores against that person of the tracks seen beside it.
                beside, count = torch.zeros_like(scores), torch.zeros_like(scores[:, :1])
                own_pairs = pairs[(pairs[:, 0] >= start) & (pairs[:, 0] < start + step)]
                for part in own_pairs.split(step) if len(own_pairs) else ():
                    own = part[:, 0] - start
                    theirs = self._excess(model, tracks[part[:, 1]])[1].gather(1, nearest[own])
                    beside.index_put_((own,), theirs, accumulate=True)
                    count.index_put_((own,), torch.ones_like(theirs[:, :1]), accumulate=True)
                shift = shift.maximum(model.shift(beside, count, _CAMERA_DOUBT))
                limits = limits.maximum((means.gather(1, nearest) + shift + self._margin).tanh())
                limits = limits.minimum(self._limits_about_the_mean(some, scores, nearest))
            parts.append((scores, nearest, limits))
        scores, nearest, limits = map(torch.cat, zip(*parts, strict=True))
        return scores, nearest, limits

    def _limits_about_the_mean(self, tracks: Pooled, scores: Tensor, nearest: Tensor) -> Tensor:
        """(T, K) thresholds for a camera that makes everyone alike; infinite for any other.

        The plain cosine then mostly measures the camera. About the enrolled people's mean, that
        shared part is gone, and a track that still points at one person is that person.
        """
        assert self._descriptor.impostors is not None
        people, (usual, deviation) = self._people.directions, self._descriptor.impostors
        count, mean = len(people), people.mean(0)
        alike = (count * mean.square().sum() - 1) / max(count - 1, 1)
        if count < _ENOUGH_FOR_A_MEAN or self._rate < FALSE_ALARM or alike < usual + 2 * deviation:
            return torch.full_like(scores, torch.inf)
        own, theirs = tracks.directions - mean, people - mean
        lengths = own.norm(dim=1, keepdim=True) * theirs.norm(dim=1)[nearest]
        limits = scores - (own @ theirs.T).gather(1, nearest) + _CENTRED_MATCH * lengths
        # Whoever is unlike them all points away from the mean, as the oddest of them does.
        return limits.clamp(min=alike)

    def _excess(self, model: ImpostorModel, tracks: Pooled) -> tuple[Tensor, Tensor]:
        """(T, S) impostors' mean scores, and how far above them these are, up to the margin."""
        means = model.means(tracks, self._people)
        scores = fisher(tracks.directions @ self._people.directions.T)
        return means, (scores - means).clamp(max=self._margin)


def _assign(
    scores: np.ndarray,
    people: np.ndarray,
    allowed: np.ndarray,
    together: np.ndarray,
    earlier: np.ndarray | None = None,
) -> np.ndarray:
    """(T,) the column that each track is given, or -1. The first three arguments are (T, K).

    Tracks keep what an `earlier` result gave them.
    """
    beside = defaultdict(list)
    for first, second in together.tolist():
        beside[first].append(second)
        beside[second].append(first)
    choice = np.full(len(scores), -1) if earlier is None else earlier.copy()
    given = np.where(choice >= 0, people[np.arange(len(choice)), choice], -1)
    for track, column in np.argwhere(allowed)[np.argsort(-scores[allowed], kind="stable")]:
        if choice[track] < 0 and people[track, column] not in given[beside[track]]:
            choice[track], given[track] = column, people[track, column]
    return choice


def _names_beside(people: np.ndarray, together: np.ndarray) -> np.ndarray:
    """(T,) how many different people are named beside each track, given each one's or -1."""
    own, other = np.concatenate([together, together[:, ::-1]]).T
    seen = np.unique(np.column_stack([own, people[other]])[people[other] >= 0], axis=0)
    return np.bincount(seen[:, 0], minlength=len(people))


def open_set_rates(
    descriptor: Descriptor,
    gallery: Labelled,
    features: Tensor,
    truth: Tensor,
    false_alarm: float = FALSE_ALARM,
    learnt: bool = True,
) -> dict[str, float | None]:
    """The `threshold` that `enroll` would set, and the `tpir` and `fpir` that `predict` would get.

    Args:
        features, truth: (P, D) probes, and (P,) their numbers in `gallery`, or -1 for strangers.
        learnt: as for `Watchlist`.
    """
    labels = pd.DataFrame({"subject": gallery.subjects.cpu().numpy().astype(str)})
    people = Templates.of(gallery.features, labels)
    watchlist = Watchlist(descriptor, people, None, false_alarm, learnt=learnt)
    if watchlist.threshold is None:
        return dict.fromkeys(("threshold", "tpir", "fpir"))
    ones, tracks = torch.ones(len(features)), torch.arange(len(features))
    names = watchlist.name_tracks(features, ones, tracks)["subject"].to_numpy()
    known = truth.cpu().numpy()
    right, false = (names == known.astype(str))[known >= 0], (names != "")[known < 0]
    rates = {"tpir": right, "fpir": false}
    return {"threshold": watchlist.threshold} | {
        name: float(hits.mean()) if len(hits) else None for name, hits in rates.items()
    }
