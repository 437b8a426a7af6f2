"""Curves, as matplotlib figures."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rgbd_face.recognition.phase import Epoch


def cmc_figure(curves: Mapping[str, Sequence[float]], title: str) -> Figure:
    """Each curve is the identification rate at ranks 1, 2, ... The chance line is the first's."""
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for label, curve in curves.items():
        axes.plot(range(1, len(curve) + 1), curve, label=label, linewidth=2)
    subjects = len(next(iter(curves.values())))
    axes.plot([1, subjects], [1 / subjects, 1], ":", color="grey", label="chance")
    axes.set(xlabel="rank", ylabel="probes identified", ylim=(0, 1.01), xlim=(1, subjects))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title(title)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure


def loss_figure(histories: Mapping[str, Sequence[Epoch]]) -> Figure:
    """A panel per phase."""
    figure = Figure((3.2 * len(histories), 2.8), layout="constrained")
    panels = figure.subplots(1, len(histories), squeeze=False)[0]
    for axes, (phase, history) in zip(panels, histories.items(), strict=True):
        epochs = [epoch["epoch"] for epoch in history]
        for key, label in (("train_loss", "training"), ("val_loss", "validation")):
            axes.plot(epochs, [epoch[key] for epoch in history], ".-", label=label)
        axes.set(title=phase, xlabel="epoch", ylabel="loss")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        axes.legend()
    return figure
