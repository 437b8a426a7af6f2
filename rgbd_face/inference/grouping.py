"""The `group` and `suggestion` of each row of names.csv.

A name reaches only the tracks that the user saw in its group. A new track that looks like a named
one therefore starts a group of its own, for which that name is suggested.
"""

import logging
from collections import defaultdict
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import torch

from rgbd_face.inference.catalogue import Catalogue
from rgbd_face.inference.clustering import cluster_tracks
from rgbd_face.inference.identification import Identifier
from rgbd_face.inference.results import can_be_named
from rgbd_face.structures.tracks import Shots

log = logging.getLogger(__name__)

# A scrap has at most so many usable faces, and this share of those of the longest track.
_SCRAP_FACES, _SCRAP_SHARE = 4, 0.1


def with_groups(
    names: pd.DataFrame, catalogue: Catalogue, identifier: Identifier | None
) -> pd.DataFrame:
    """Groups count from 1, largest first. A dropped track has none, nor has a stray scrap.

    Args:
        names: from `carry_names`.
    """
    rows = names[~names["_dropped"]]
    seeds = _known_groups(rows, catalogue.together)
    person = seeds.where(seeds >= 0, len(seeds) + np.arange(len(seeds)))
    if identifier and len(rows) > 1:
        shots, together = _relabelled(catalogue, pd.Series(range(len(rows)), rows.index))
        person[:] = cluster_tracks(
            shots, together, identifier.describer.impostors, seeds.to_numpy()
        )
    is_named = rows["subject"] != ""
    group = rows.groupby([person, is_named], sort=False).ngroup()
    group = group[~(_is_scrap(catalogue)[rows.index] & (seeds < 0)).groupby(group).transform("all")]
    faces = catalogue.tracks["faces"].groupby(group).sum()
    group = group.map(faces.rank(method="first", ascending=False)).astype(int)
    suggestion = person.map(rows["subject"][is_named].groupby(person).first()).astype(object)
    if identifier and identifier.subjects:
        usable = group[can_be_named(catalogue, identifier)[group.index]]
        shots, together = _relabelled(catalogue, usable)
        if len(shots):
            assert shots.features is not None
            known = identifier.name_tracks(shots.features, shots.quality, shots.track, together)
            suggestion = suggestion.fillna(group.map(known["subject"]))
    text = pd.DataFrame(
        {"group": group.astype(str), "suggestion": suggestion.mask(is_named)}, group.index
    )
    return names.assign(**text.reindex(names.index).astype(object).fillna(""))


def _is_scrap(catalogue: Catalogue) -> pd.Series:
    """For each track, whether it is too brief, beside the others there, to ask a name for."""
    usable = (catalogue.faces["quality"] > 0).groupby(catalogue.faces["id"]).sum()
    longest = usable.groupby(catalogue.tracks["part"]).transform("max")
    return (usable <= _SCRAP_FACES) & (usable < _SCRAP_SHARE * longest)


def _known_groups(rows: pd.DataFrame, together: np.ndarray) -> pd.Series:
    """A number for the tracks of each name, and of each group that the user made; -1 for others."""
    met = defaultdict(set)
    for a, b in together.tolist():
        met[max(a, b)].add(min(a, b))
    seeds = pd.Series(-1, rows.index)
    known = rows[(rows["subject"] != "") | rows["_pinned"]]
    keys = [known["subject"], known["group"].where(known["subject"] == "", "")]
    numbers = count()
    for (subject, _), tracks in known.groupby(keys):
        apart: list[set[int]] = []
        for id_ in tracks.index:
            if not (home := next((own for own in apart if own.isdisjoint(met[id_])), set())):
                apart.append(home)
            home.add(id_)
        for own in apart:
            seeds[list(own)] = next(numbers)
        if subject and len(apart) > 1:
            odd = rows.loc[min(apart[1])]
            log.warning(
                f"warning: track {odd['track']} of {odd['recording']} is named {subject}, and so "
                "is another face in the same frame. Check both."
            )
    return seeds


def _relabelled(catalogue: Catalogue, labels: pd.Series) -> tuple[Shots, np.ndarray]:
    """The shots of these tracks, and the pairs of them seen together, under their labels."""
    label = labels.reindex(catalogue.tracks.index, fill_value=-1).to_numpy(np.int64)
    shots = replace(catalogue.shots, track=torch.tensor(label)[catalogue.shots.track])
    together = label[catalogue.together]
    return shots[shots.track >= 0], together[(together >= 0).all(1)]
