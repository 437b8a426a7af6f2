"""From a tracker's tracks to one track a person, once the whole recording has been seen.

Tracks are cut into tracklets wherever there is doubt, and the tracklets are then clustered, surest
first, by faces, colours and motion. A track in two pieces costs little; one of two people gives a
wrong name.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import minimum_filter1d

from rgbd_face.detection.association import SITTING, colour_distance, motion_evidence
from rgbd_face.inference.cuts import Observations, find_cuts
from rgbd_face.inference.face_space import FaceSpace, saturation, sum_by, unit

# Log odds below which the tracker's link is cut.
SURE_LINK = 4.0
# A track is cut where this many faces on either side disagree by these log odds.
_WINDOWS, _DISAGREEMENT = (1, 3, 10, 30), -1.5
# Log odds that joining needs beyond one in the number of people, and beyond its best rival.
_SURE_JOIN, _LEAD = 1.6, 1.5
# Motion speaks across gaps of up to so many seconds, at walking speed, and within these log odds.
_LONGEST_GAP, _WALK, _MOTION_RANGE = 4.0, 0.7, (-3.0, 5.0)
# The weight of faces from which a tracklet is joined first.
_CLEAR = 2.0
# The colour distance of two outfits, and how many tracklets are compared in search of such.
_OTHER_CLOTHES, _COMPARED = 5.5, 100
# Tracklets that are clustered at a time, and earlier people that they are compared with.
_CHUNK, _REMEMBERED = 400, 200
# Faces that the metric is learnt from, and that are worked on at a time.
_FACES_AT_ONCE = 4096


def link(
    seen: Observations, impostors: tuple[float, float] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """(K,) track and (K,) tracklet of each face, both numbered in order of first appearance."""
    if not len(seen.frame) or seen.frame[0] == seen.frame[-1]:
        return np.arange(len(seen.frame)), np.arange(len(seen.frame))
    order = np.argsort(seen.track, kind="stable")
    sudden = find_cuts(seen, impostors)[order]
    starts = (seen.sightings["link"][order] < SURE_LINK) | sudden
    tracklets = _Tracklets(seen, order, starts)
    for whiten in (False, True):
        space = tracklets.space(impostors, np.arange(tracklets.count) if whiten else None)
        starts |= tracklets.disagreements(space)
        tracklets = _Tracklets(seen, order, starts)
    person, after_a_cut = np.arange(tracklets.count), tracklets.number[order[sudden]]
    # The first round's people show how far light and pose move a face, and the second uses that.
    for _ in range(2 if len(seen.described) else 1):
        person = tracklets.cluster(tracklets.space(impostors, person), after_a_cut)
    return pd.factorize(person[tracklets.number])[0], tracklets.number


class _Tracklets:
    """`order` sorts the faces by track, and `starts` marks where tracklets begin in that order."""

    def __init__(self, seen: Observations, order: np.ndarray, starts: np.ndarray) -> None:
        self.seen, self.order, self.position = seen, order, np.argsort(order)
        self.number = pd.factorize(starts.cumsum()[self.position])[0]
        self.count = int(starts.sum())
        self.first, self.last = (np.sort(order[starts]), np.empty(self.count, int))
        self.last[self.number] = np.arange(len(order))
        self.together = _pairs_within(seen.frame[self.first], seen.frame[self.last])
        colours = seen.sightings["colours"]
        self.colours = sum_by(self.number, self.count, np.nan_to_num(colours))
        self.coloured = sum_by(self.number, self.count, np.isfinite(colours))
        self.rows = np.argsort(self.number[seen.described], kind="stable")
        self.described = seen.described[self.rows]

    def space(
        self, impostors: tuple[float, float] | None, person: np.ndarray | None
    ) -> FaceSpace | None:
        if not len(self.rows):
            return None
        blocks = np.arange(len(self.rows)) // (_FACES_AT_ONCE // 64)
        some = blocks % -(-len(self.rows) // _FACES_AT_ONCE) == 0
        strangers = np.concatenate([self.together, self._dressed_differently()])
        return FaceSpace(*self._faces(some), self.count, strangers, impostors, person)

    def _faces(self, some: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features, weights and tracklets of some of the described faces."""
        rows = self.rows[some]
        own = self.number[self.described[some]]
        return unit(self.seen.features[rows]), self.seen.weights[rows].astype(float), own

    def _dressed_differently(self) -> np.ndarray:
        """(P, 2) of the longest tracklets. They stand for strangers where people come singly."""
        longest = np.argsort(-self.coloured[:, 1, 0], kind="stable")[:_COMPARED]
        looks = _mean(self.colours[longest], self.coloured[longest])
        # Light changes brightness far more than hue.
        unlike = colour_distance(looks[:, None], looks, SITTING * (np.inf, 1, 1)) > _OTHER_CLOTHES
        return np.asarray(longest[np.argwhere(np.triu(unlike))])

    def disagreements(self, space: FaceSpace | None) -> np.ndarray:
        """(K,) like `starts`: where the faces before and after are of different people."""
        starts = np.zeros(len(self.order), bool)
        if space is None:
            return starts
        evidence, reach = np.zeros(len(self.rows)), max(_WINDOWS)
        for start in range(0, len(self.rows), _FACES_AT_ONCE):
            first, end = max(0, start - reach), start + _FACES_AT_ONCE
            around = _agreement(space, *self._faces(slice(first, end + reach)))
            evidence[start:end] = around[start - first : end - first]
        worst = (evidence == minimum_filter1d(evidence, 3)) & (evidence <= _DISAGREEMENT)
        pairs = self.described[:-1][worst[1:]], self.described[1:][worst[1:]]
        starts[self.position[self.seen.turning_points(*pairs)]] = True
        return starts

    def cluster(self, space: FaceSpace | None, after_a_cut: np.ndarray) -> np.ndarray:
        """(count,) the same number for the tracklets of one person."""
        person, sizes = np.arange(self.count), np.bincount(self.number)
        totals = {
            "colours": self.colours,
            "coloured": self.coloured,
            "vectors": np.zeros((self.count, 1)),
            "weights": np.zeros(self.count),
        }
        if space is not None:
            totals["vectors"], totals["weights"] = self._pools(space)
        moves, motion = self._moves(after_a_cut)
        for start in range(0, self.count, _CHUNK):
            # Those seen most, and lately, are remembered.
            known = np.bincount(person[:start], sizes[:start] * np.linspace(1, 9, start))
            earlier = np.argsort(-known, kind="stable")[: min(_REMEMBERED, np.count_nonzero(known))]
            names = np.append(np.sort(earlier), person[start : start + _CHUNK])
            slot = np.full(self.count, len(names))
            slot[names] = np.arange(len(names))
            slot = slot[person]
            people = _People(
                space,
                **{name: sum_by(slot, len(names) + 1, rows)[:-1] for name, rows in totals.items()},
                apart=_table(slot[self.together], 1, len(names)) > 0,
                motion=_table(slot[moves], motion, len(names)),
            )
            present = slot < len(names)
            person[present] = names[people.agglomerate()][slot[present]]
        return person

    def _pools(self, space: FaceSpace) -> tuple[np.ndarray, np.ndarray]:
        """Each tracklet's sum of vectors, and its weight."""
        sums, totals = np.zeros((self.count, self.seen.features.shape[1] + 1)), np.zeros(self.count)
        for start in range(0, len(self.rows), _FACES_AT_ONCE):
            features, weights, own = self._faces(slice(start, start + _FACES_AT_ONCE))
            sums += sum_by(own, self.count, space.vectors(features, weights))
            totals += sum_by(own, self.count, weights)
        return sums * saturation(totals)[:, None], totals * saturation(totals)

    def _moves(self, after_a_cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(P, 2) tracklets of which the second begins soon after the first, and (P,) evidence."""
        begin, end = (self.seen.sightings[rows] for rows in (self.first, self.last))
        pairs = _pairs_within(np.maximum.accumulate(begin["time"]), end["time"] + _LONGEST_GAP)
        pairs = pairs[~np.isin(pairs[:, 1], after_a_cut)]
        evidence = motion_evidence(end[pairs[:, 0]], begin[pairs[:, 1]], 0, _WALK)
        return pairs, evidence.clip(*_MOTION_RANGE)


def _agreement(
    space: FaceSpace, features: np.ndarray, weights: np.ndarray, tracklet: np.ndarray
) -> np.ndarray:
    """(N,) the least evidence, if below 0, that the faces before each are those from it on."""
    at, evidence = np.arange(len(weights)), np.zeros(len(weights))
    begin, end = (np.searchsorted(tracklet, tracklet, side) for side in ("left", "right"))
    sums = np.column_stack([space.vectors(features, weights), weights])
    sums = np.pad(sums, ((1, 0), (0, 0))).cumsum(0)
    for window in _WINDOWS:
        before = sums[at] - sums[np.maximum(at - window, begin)]
        after = sums[np.minimum(at + window, end)] - sums[at]
        cosine = (unit(before[:, :-1]) * unit(after[:, :-1])).sum(1)
        evidence = np.minimum(evidence, space.evidence(cosine, before[:, -1], after[:, -1]))
    return evidence


def _mean(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))


def _pairs_within(begin: np.ndarray, end: np.ndarray) -> np.ndarray:
    """(P, 2) all a < b for which b begins by the time that a ends. `begin` is sorted."""
    own = np.arange(len(begin))
    counts = (np.searchsorted(begin, end, "right") - own - 1).clip(min=0)
    first = own.repeat(counts)
    rank = np.arange(len(first)) - (counts.cumsum() - counts)[first]
    return np.column_stack([first, first + 1 + rank])


def _table(pairs: np.ndarray, values: np.ndarray | int, count: int) -> np.ndarray:
    """(count, count) symmetric sums of `values`. A pair with `count` in it is left out."""
    table = np.zeros((count + 1, count + 1))
    np.add.at(table, tuple(pairs.T), values)
    return np.asarray(table + table.T)[:-1, :-1]


@dataclass(eq=False)
class _People:
    """Sums over the faces of each of C people, and (C, C) tables of what is between them."""

    space: FaceSpace | None
    vectors: np.ndarray
    weights: np.ndarray
    colours: np.ndarray
    coloured: np.ndarray
    apart: np.ndarray
    motion: np.ndarray

    def agglomerate(self) -> np.ndarray:
        """(C,) for each, the first of those that it was joined with."""
        count = len(self.weights)
        label, left = np.arange(count), np.ones(count, bool)
        looks = _mean(self.colours, self.coloured)
        likeness = np.stack([np.exp(-colour_distance(own, looks, SITTING)) for own in looks])
        # Clothes say little where many wear the same.
        self._common = np.average(likeness, axis=0, weights=self.coloured[:, 1, 0] + 1e-9)
        scores = np.stack([self._scores(one, left) for one in range(count)])
        # Clear faces go first. A poor piece that joined the wrong half of somebody could keep the
        # halves apart, if it was seen together with the other.
        for least in (_CLEAR, 0):
            taking_part = self.weights >= least
            untried = np.where(taking_part & taking_part[:, None], scores, -np.inf)
            while untried.max() >= _SURE_JOIN + np.log(self._headcount(left)):
                one, other = sorted(divmod(int(untried.argmax()), count))
                # A rival is somebody else whom the lesser of the two could be as well.
                lesser, greater = sorted((one, other), key=lambda n: self.coloured[n, 1, 0])
                rival = scores[lesser][self.apart[greater]].max(initial=-np.inf)
                if rival > scores[one, other] - _LEAD:
                    untried[one, other] = untried[other, one] = -np.inf
                    continue
                self._join(one, other)
                label[label == other], left[other] = one, False
                scores[one] = scores[:, one] = self._scores(one, left)
                untried[one] = untried[:, one] = np.where(taking_part, scores[one], -np.inf)
                for table in (scores, untried):
                    table[other] = table[:, other] = -np.inf
        return label

    def _headcount(self, left: np.ndarray) -> float:
        """The effective number of people."""
        sizes = self.coloured[left, 1, 0] + 1
        return float(sizes.sum() ** 2 / (sizes**2).sum())

    def _scores(self, one: int, left: np.ndarray) -> np.ndarray:
        looks = _mean(self.colours, self.coloured)
        likeness = np.exp(-colour_distance(looks[one], looks, SITTING))
        scores = np.log(0.02 + likeness / np.sqrt(self._common[one] * self._common))
        scores += self.motion[one].clip(*_MOTION_RANGE)
        if self.space is not None:
            cosine = unit(self.vectors) @ unit(self.vectors[one])
            scores += self.space.evidence(cosine, self.weights[one], self.weights)
        scores[self.apart[one] | ~left] = scores[one] = -np.inf
        return np.asarray(scores)

    def _join(self, one: int, other: int) -> None:
        for sums in (self.vectors, self.weights, self.colours, self.coloured):
            sums[one] += sums[other]
        for table in (self.apart, self.motion):
            table[one] = table[:, one] = table[one] + table[other]
