"""Curves, as matplotlib figures."""

from collections.abc import Mapping, Sequence
from textwrap import wrap

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

# Thirty curves stay distinct, in print too.
_STYLES = cycler(linestyle=["-", "--", "-."]) * cycler(color=colormaps["tab10"](range(10)).tolist())
_PERCENT = FuncFormatter(lambda share, _: f"{share * 100:g}%")
_LEGEND_WIDTH = 80  # characters
_DET_TICKS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)


def _plot(curves: Mapping[str, tuple[ArrayLike, ArrayLike]], title: str) -> tuple[Figure, Axes]:
    """Named x, y curves, with the legend below. The curve named chance is drawn faint."""
    labels = ["\n".join(wrap(name, _LEGEND_WIDTH)) for name in curves]
    columns = 2 if 2 * max(map(len, labels)) < _LEGEND_WIDTH else 1
    rows = sum(label.count("\n") + 1 for label in labels) / columns
    figure = Figure((7, 4.2 + 0.2 * rows), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(_STYLES)
    lines = [
        axes.plot(x, y, ":", color="grey")[0] if name == "chance" else axes.plot(x, y)[0]
        for name, (x, y) in curves.items()
    ]
    legend = figure.legend(
        lines, labels, loc="outside lower center", ncols=columns, fontsize="small"
    )
    for text in [*legend.get_texts(), axes.set_title(title, wrap=True, fontsize="medium")]:
        text.set_parse_math(False)
    axes.grid(alpha=0.3)
    return figure, axes


def cmc_figure(curves: Mapping[str, Sequence[float]], title: str) -> Figure:
    """Each curve is the identification rate at ranks 1, 2, ... The chance line is the first's."""
    subjects = len(next(iter(curves.values())))
    lines = {name: (range(1, len(curve) + 1), curve) for name, curve in curves.items()}
    figure, axes = _plot({**lines, "chance": ([1, subjects], [1 / subjects, 1])}, title)
    axes.set(xlabel="rank", ylabel="probes identified", ylim=(0, 1.01), xlim=(1, subjects))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(_PERCENT)
    return figure


def tradeoff_figure(
    false_rates: np.ndarray, true_rates: Mapping[str, np.ndarray], title: str, *, det: bool
) -> Figure:
    """ROC curves, or DET curves: false rejects, with both axes on the normal deviate scale."""
    named = {**true_rates, "chance": false_rates}
    inside = 1e-6, 1 - 1e-6  # 0 and 1 are infinitely far on that scale.
    x = false_rates.clip(*inside)
    lines = {name: (x, (1 - y if det else y).clip(*inside)) for name, y in named.items()}
    figure, axes = _plot(lines, title)
    if det:
        limits = _DET_TICKS[0], _DET_TICKS[-1]
        axes.set(xlim=limits, ylim=limits, ylabel="false reject rate")
        axes.set_xscale("function", functions=(ndtri, ndtr))
        axes.set_yscale("function", functions=(ndtri, ndtr))
        axes.set(xticks=_DET_TICKS, yticks=_DET_TICKS)
    else:
        axes.set(xscale="log", xlim=(false_rates[0], 1), ylim=(0, 1.01), ylabel="true accept rate")
    axes.set_xlabel("false accept rate")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_PERCENT)
        axis.set_minor_locator(NullLocator())
    return figure


def loss_figure(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> Figure:
    """A panel per phase."""
    figure = Figure((3.2 * len(histories), 2.8), layout="constrained")
    panels = figure.subplots(1, len(histories), squeeze=False)[0]
    for axes, (phase, history) in zip(panels, histories.items(), strict=True):
        epochs = [epoch["epoch"] for epoch in history]
        for key, label in (("train_loss", "training"), ("val_loss", "validation")):
            axes.plot(epochs, [e.get(key, float("nan")) for e in history], ".-", label=label)
        axes.set(title=phase, xlabel="epoch", ylabel="loss")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        axes.legend()
    return figure
