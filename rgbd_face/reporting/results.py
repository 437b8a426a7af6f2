"""Finished runs on disk, boiled down to what a comparison needs."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from rgbd_face.errors import UserError
from rgbd_face.files.listing import list_files
from rgbd_face.files.out_folder import folders_of
from rgbd_face.metrics.scores import Scores
from rgbd_face.reporting.console import results_of
from rgbd_face.reporting.outside import read_outside_scores

# Where the ROC and DET curves of different runs are read off, so that they can be averaged.
FALSE_RATES = torch.logspace(-4, 0, 161, dtype=torch.float64)


@dataclass(frozen=True, eq=False)
class Result:
    """One method on one split.

    facts: the run's metrics.json, for what was run.
    summary: its figures, worked out again from the saved scores.
    probes: a row per probe of an enrolled person: `subject`, `rank`, and its `labels`.
    true_rates: the true accept rate at each of `FALSE_RATES`.
    """

    facts: dict[str, Any]
    summary: dict[str, Any]
    probes: pd.DataFrame
    labels: pd.DataFrame
    true_rates: Tensor

    @classmethod
    def of(cls, facts: dict[str, Any], scores: Scores) -> "Result":
        enrolled = (scores.columns >= 0).numpy()
        probes = pd.DataFrame({"subject": scores.truth[enrolled], "rank": scores.ranks.numpy()})
        labels = pd.DataFrame({name: values[enrolled] for name, values in scores.labels.items()})
        false, true = scores.verification.curve
        true_rates = true[torch.searchsorted(false, FALSE_RATES, right=True) - 1]
        return cls(facts, scores.summary(), probes, labels, true_rates)


def read_results(runs: Path) -> tuple[list[Result], list[str]]:
    """Every result under `runs`, and the names of the jobs there that did not finish."""
    if not runs.is_dir():
        raise UserError(f"runs={runs} is not a folder. Name the out= folder of a run or a sweep.")
    finished = {path.parent for path in runs.rglob("scores.npz")}
    finished = {folder for folder in finished if (folder / "metrics.json").exists()}
    if not finished:
        raise UserError(f"{runs} holds no finished run: no metrics.json beside a scores.npz.")
    jobs = {job for sweep in runs.rglob("multirun.yaml") for job in sweep.parent.glob("[0-9]*/")}
    started = jobs | folders_of("train", runs) | folders_of("evaluate", runs)
    unfinished = sorted(folder.relative_to(runs).as_posix() for folder in started - finished)
    return _without_repeats([r for run in sorted(finished) for r in _read_run(run)]), unfinished


def _read_run(folder: Path) -> Iterator[Result]:
    try:
        metrics = json.loads((folder / "metrics.json").read_bytes())
        for result in results_of(metrics):
            name = "scores.npz" if result is metrics else f"scores_{result['protocol']}.npz"
            yield Result.of({**metrics, **result}, Scores.load(folder / name))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"The run in {folder} cannot be read ({error!r}). Move it away.") from None
    for path in list_files(folder / "outside", [".csv"]) if (folder / "outside").is_dir() else []:
        name = f"{path.stem} (imported)"
        facts = {**metrics, "method": name, "method_hash": name, "published": None}
        facts.pop("accuracy", None)  # That is of our own similarities.
        yield Result.of(facts, read_outside_scores(path, Scores.load(folder / "scores.npz")))


def _without_repeats(results: Sequence[Result]) -> list[Result]:
    """The same method, split and seed twice would count one result as two."""
    keys = ("method_hash", "split_hash", "protocol", "seed")
    return list({tuple(result.facts[key] for key in keys): result for result in results}.values())
