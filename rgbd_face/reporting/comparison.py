"""Sorting results into tables. Methods share a table only if they ran on the same splits."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

import pandas as pd
from natsort import natsorted

from rgbd_face.metrics.repeats import Rate
from rgbd_face.metrics.scores import RANKS
from rgbd_face.reporting.console import metric_title, result_label
from rgbd_face.reporting.results import Result
from rgbd_face.reporting.tables import Table

_AT_THRESHOLD = ("eer", "tar_at_far_0.01", "dir_at_fpir_0.01", "dir_at_fpir_0.1")
# What makes a probe of one sensor the same moment as a probe of another.
_MOMENT = ["subject", "session", "frame"]


def _rate(runs: Sequence[Result], rank: int, column: str | None = None, value: str = "") -> Rate:
    probes = [r.probes[r.labels[column] == value] if column else r.probes for r in runs]
    return Rate.of([run.set_index("subject")["rank"] <= rank for run in probes if len(run)])


def _percent(estimate: tuple[float, Sequence[float]], sign: str = "") -> str:
    value, (low, high) = estimate
    return f"{value * 100:{sign}.1f} ({low * 100:{sign}.1f} to {high * 100:{sign}.1f})"


@dataclass(frozen=True)
class Comparison:
    """Each method's runs, by name, best first."""

    methods: dict[str, list[Result]]

    @property
    def first(self) -> Result:
        return next(iter(self.methods.values()))[0]

    @property
    def title(self) -> str:
        facts = self.first.facts
        part = ["validation part"] if facts["part"] == "validation" else []
        data = facts["data"]
        data = f"simulated {data}" if facts["simulated"] and "simulated" not in data else data
        return ", ".join([data, *facts["sensors"], result_label(facts), *part])

    def table(self, baseline: str | None) -> Table:
        reference = baseline if baseline in self.methods else next(iter(self.methods))
        against = _rate(self.methods[reference], 1)
        rows = []
        for name, runs in self.methods.items():
            rates = {rank: _rate(runs, rank) for rank in RANKS}
            row = {"Method": name, "Runs": str(len(runs))}
            row |= {f"Rank {rank}": _percent(rate.estimate) for rank, rate in rates.items()}
            if any(len(others) > 1 for others in self.methods.values()):
                row["Rank 1, SD"] = f"{rates[1].runs.std() * 100:.1f}" if len(runs) > 1 else ""
            if len(self.methods) > 1:
                difference = _percent(rates[1].minus(against), "+")
                row[f"Rank 1 minus {reference}"] = "" if name == reference else difference
            if all("accuracy" in run.facts for run in runs):
                row["Pair accuracy"] = f"{fmean(run.facts['accuracy'] for run in runs) * 100:.2f}"
            rows.append(row | _threshold_cells(runs))
        cells = pd.DataFrame(rows)
        published = pd.DataFrame([_published_cell(runs[0].facts) for runs in self.methods.values()])
        return Table(self.title, pd.concat([cells, published], axis=1).fillna(""), self._notes())

    def breakdown(self, column: str) -> Table:
        """Rank 1 for each value of a label."""
        values = natsorted({v for r in next(iter(self.methods.values())) for v in r.labels[column]})
        rows = [
            {"Method": name}
            | {f"{column}={v}": _percent(_rate(runs, 1, column, v).estimate) for v in values}
            for name, runs in self.methods.items()
        ]
        return Table(f"{self.title}: rank 1 by {column}", pd.DataFrame(rows), self._notes()[:2])

    def _notes(self) -> list[str]:
        summary, runs = self.first.summary, next(iter(self.methods.values()))
        splits = len({run.facts["split_hash"] for run in runs})
        chance = ", ".join(
            f"{min(100, k * summary['chance'] * 100):.1f} at rank {k}" for k in RANKS
        )
        notes = [
            f"{'Simulated faces. ' if self.first.facts['simulated'] else ''}Percent, with 95% "
            "intervals from resampling people; ± and SD are the deviation of runs.",
            f"Splits: {splits}; the first has {summary['n_subjects']} people and "
            f"{summary['n_probes']} probes. Chance is {chance}.",
        ]
        results = [run for runs in self.methods.values() for run in runs]
        if any(set(run.summary["unsupported"]) & set(_AT_THRESHOLD) for run in results):
            notes.append("† The sample is too small to support this operating point.")
        sources = {
            run.facts["published"]["source"] for run in results if _published_cell(run.facts)
        }
        return notes + [f"Published figures are not ours. They are from {s}." for s in sources]


def _threshold_cells(runs: Sequence[Result]) -> dict[str, str]:
    cells = {}
    for key in _AT_THRESHOLD:
        if all(key in run.summary for run in runs):
            values = [run.summary[key] for run in runs]
            text = _percent((values[0], runs[0].summary["intervals"][key]))
            if len(runs) > 1:
                text = f"{fmean(values) * 100:.1f} ± {stdev(values) * 100:.1f}"
            is_unsupported = any(key in run.summary["unsupported"] for run in runs)
            cells[metric_title(key)] = text + " †" * is_unsupported
    return cells


def _published_cell(facts: dict[str, Any]) -> dict[str, str]:
    paper = facts["published"]
    if not paper or paper.get("protocol", facts["protocol"]) != facts["protocol"]:
        return {}
    return {f"Published {metric_title(paper['metric']).lower()}": f"{paper['percent']:g}"}


def compare(results: Sequence[Result]) -> list[Comparison]:
    by_method: dict[tuple[str, ...], list[Result]] = defaultdict(list)
    for result in results:
        facts = result.facts
        rule = json.dumps(facts["protocol_settings"], sort_keys=True)
        by_method[facts["data_hash"], rule, facts["method_hash"]].append(result)
    tables: dict[Any, list[list[Result]]] = defaultdict(list)
    for (data, rule, _), runs in by_method.items():
        tables[data, rule, frozenset(run.facts["split_hash"] for run in runs)].append(runs)

    comparisons = []
    for methods in tables.values():
        methods.sort(key=lambda runs: -fmean(run.summary["rank1"] for run in runs))
        uses = Counter(runs[0].facts["method"] for runs in methods)
        named = {}
        for runs in methods:
            name, settings = runs[0].facts["method"], runs[0].facts["method_hash"]
            named[name if uses[name] == 1 else f"{name} #{settings[:6]}"] = runs
        comparisons.append(Comparison(named))
    return sorted(comparisons, key=lambda comparison: comparison.title)


def sensor_agreement(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """Probes identified with both sensors, one or neither, as in the thesis's table 2.8."""
    for first, second in combinations(comparisons, 2):
        facts = first.first.facts, second.first.facts
        sensors = [" and ".join(each["sensors"]) for each in facts]
        alike = all(facts[0][key] == facts[1][key] for key in ("data", "protocol_settings"))
        if not alike or sensors[0] == sensors[1] or facts[0]["protocol_settings"]["fusion"]:
            continue
        rows = []
        for name in filter(second.methods.__contains__, first.methods):
            others = {run.facts["fold"]: run for run in second.methods[name]}
            folds = [(run, others.get(run.facts["fold"])) for run in first.methods[name]]
            counts = pd.DataFrame(_agreement(a, b) for a, b in folds if b is not None)
            if counts.to_numpy().sum():
                heads = ["Both", *(f"Only {sensor}" for sensor in sensors), "Neither"]
                means = (f"{mean:.0f}" for mean in counts.mean())
                rows.append({"Method": name, **dict(zip(heads, means, strict=True))})
        if rows:
            note = "Mean counts over folds, of probes with the same person, session and frame."
            title = f"{first.title} against {sensors[1]}: probes identified at rank 1"
            yield Table(title, pd.DataFrame(rows), [note])


def _agreement(*pair: Result) -> list[int]:
    if not all(column in result.labels for result in pair for column in _MOMENT):
        return [0] * 4
    first, second = (r.labels[_MOMENT].assign(hit=r.probes["rank"] == 1) for r in pair)
    both = first.merge(second, on=_MOMENT)
    a, b = both["hit_x"], both["hit_y"]
    return [int(case.sum()) for case in (a & b, a & ~b, ~a & b, ~a & ~b)]
