"""Scoring a fitted model's probes, and writing down what was scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from rgbd_face.enrolment.watchlist import open_set_rates
from rgbd_face.metrics.pairs import pair_accuracy
from rgbd_face.metrics.scores import FALSE_ACCEPT_RATES, FALSE_ALARM_RATES, RANKS, Scores
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.matcher import Matcher
from rgbd_face.recognition.recognizer import stack_rows
from rgbd_face.structures import Split
from rgbd_face.structures.faces import BOOKKEEPING, MODALITIES
from rgbd_face.training.examples import Examples
from rgbd_face.training.fitting import Fitting
from rgbd_face.training.identity import split_hash

# Only this many probes' features are held at once.
_PROBES_PER_PASS = 16384


def score_split(
    fitting: Fitting, breakdown: Sequence[str], learnt: bool
) -> tuple[Scores, dict[str, Any]]:
    """Every probe's scores, and this split's part of metrics.json.

    Args:
        learnt: whether the descriptor was trained on people of this gallery.
    """
    split, model, labels = fitting.split, fitting.model, fitting.store.labels
    passes = (fitting.features(Examples(rows)) for rows in split.probe.split(_PROBES_PER_PASS))
    rows = stack_rows((model.classify(features).cpu() for features in passes), len(split.probe))
    probes = labels.iloc[split.probe.numpy()].drop(
        columns=[*MODALITIES, *BOOKKEEPING], errors="ignore"
    )
    text = {name: probes[name].to_numpy(dtype=str) for name in probes}
    scores = Scores(rows.numpy(), np.array(model.subjects), text["subject"], text)
    scores = scores.fused(split.fusion) if split.fusion else scores
    return scores, {
        "protocol": split.protocol,
        "within_recording": split.within_recording,
        "n_gallery": len(fitting.enrolled),
        **scores.summary(),
        **_at_enrolment_threshold(fitting, learnt),
        **_pair_accuracy(fitting),
        "chosen": fitting.chosen,
        "breakdown": {
            column: {value: part.identification() for value, part in scores.by(column).items()}
            for column in breakdown
        },
        "split_hash": split_hash(labels, split),
    }


def _at_enrolment_threshold(fitting: Fitting, learnt: bool) -> dict[str, Any]:
    """Where there are strangers: TPIR and FPIR as `enroll` and `predict` would give them."""
    probe, enrolled, device = fitting.split.probe, fitting.enrolled, fitting.model.device
    if (fitting.person[probe] >= 0).all():
        return {}
    gallery = Labelled(fitting.features(Examples(enrolled)), fitting.person[enrolled].to(device))
    probes, truth = fitting.features(Examples(probe)), fitting.person[probe].to(device)
    return open_set_rates(fitting.model.descriptor, gallery, probes, truth, learnt=learnt)


def _pair_accuracy(fitting: Fitting) -> dict[str, Any]:
    if (pairs := fitting.split.pairs) is None:
        return {}
    features = fitting.features(Examples(pairs.rows))
    units = Matcher.for_descriptor(fitting.model.descriptor, features).embed(features).cpu()
    first, second = (units[torch.searchsorted(pairs.rows, r)] for r in (pairs.first, pairs.second))
    return pair_accuracy(pairs, (first * second).sum(1))


def figure_names(labels: pd.DataFrame, split: Split) -> list[str]:
    """The rates that `score_split` will give for this split."""
    probes, gallery = (set(labels["subject"].iloc[r.numpy()]) for r in (split.probe, split.gallery))
    return [
        *(f"rank{rank}" for rank in RANKS),
        "eer",
        *(f"tar_at_far_{rate:g}" for rate in FALSE_ACCEPT_RATES),
        *(f"dir_at_fpir_{rate:g}" for rate in FALSE_ALARM_RATES if probes - gallery),
        *(["accuracy"] if split.pairs is not None else []),
    ]


def split_table(labels: pd.DataFrame, split: Split, scores: Scores) -> pd.DataFrame:
    """Every face of the split with its role, and for a probe its row in the scores."""
    sides = {"train": split.train, "gallery": split.gallery, "probe": split.probe}
    table = pd.concat(labels.iloc[rows.numpy()].assign(role=role) for role, rows in sides.items())
    probes = labels.iloc[split.probe.numpy()]
    rows = np.arange(len(probes))
    if split.fusion:
        rows = probes.groupby(["subject", scores.video_column]).ngroup().to_numpy()
    table["probe"] = [""] * (len(table) - len(rows)) + [str(row) for row in rows]
    first = ["role", "probe", "subject"]
    return table[[*first, *table.columns.difference([*first, *BOOKKEEPING], sort=False)]]
