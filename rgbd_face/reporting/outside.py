"""Scores from a matcher that is not ours."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rgbd_face.errors import UserError
from rgbd_face.files.tables import read_numbers, read_table, refuse_rows
from rgbd_face.metrics.scores import Scores


def read_outside_scores(path: Path, like: Scores) -> Scores:
    """A CSV of `probe`, `subject`, and `score` or `distance`, for the probes and people of `like`.

    A probe is its number in that run's split.csv. A pair with no score is a failure to match.
    """
    table = read_table(path, "subject")
    kinds = [name for name in ("score", "distance") if name in table]
    if "probe" not in table or len(kinds) != 1:
        raise UserError(f"{path} needs the columns probe, subject, and one of score and distance.")
    values = read_numbers(table, kinds)[:, 0] * (1 if kinds == ["score"] else -1)
    rows = pd.Index(np.arange(len(like.truth)).astype(str)).get_indexer(table["probe"])
    columns = pd.Index(like.subjects).get_indexer(table["subject"])
    for wrong, reason in (
        (rows < 0, "that probe is not a number in the probe column of the run's split.csv"),
        (columns < 0, "that subject is not in the run's gallery"),
        (table.duplicated(["probe", "subject"]), "that pair already has a score; keep one"),
    ):
        refuse_rows(table, wrong, f"{reason}.")
    scores = np.full_like(like.scores, -np.inf)
    scores[rows, columns] = np.where(np.isnan(values), -np.inf, values)
    return replace(like, scores=scores)
