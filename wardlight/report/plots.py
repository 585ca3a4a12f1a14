"""ROC, precision-recall, calibration and decision curves."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from datamodules.core.task import Task
from explain.figures.style import GREY, PALETTE, short, styled


@styled
def scores(rows: pd.DataFrame, task: Task) -> Figure:
    """A model of another outcome only ranks, and gets the first two."""
    figure = Figure(figsize=(10, 2.8))
    margins = {"left": 0.06, "right": 0.99, "bottom": 0.17, "top": 0.9, "wspace": 0.36}
    roc, recall, calibration, decision = figure.subplots(1, 4, gridspec_kw=margins)
    classes, top = task.classes[len(task.classes) == 2 :], 0.0
    for name, colour in zip(classes, cycle(PALETTE)):
        event, risk = rows["label"] == name, rows[f"p_{name}"]
        if event.nunique() == 2:
            roc.plot(*roc_curve(event, risk)[:2], color=colour, label=short(name, 16))
            curve = precision_recall_curve(event, risk)[1::-1]
            recall.plot(*curve, color=colour, drawstyle="steps-post")
        recall.axhline(event.mean(), color=colour, linestyle=":")
        group = np.ceil(np.clip(len(rows) // 20, 3, 10) * risk.rank(pct=True))
        # A group of like rank may hold both ends of the scale, and its mean would be neither.
        group += (risk > 0.5) / 2
        group = group.where(group.map(group.value_counts()) >= min(5, len(rows) // 6))
        estimated, observed = risk.groupby(group).mean(), event.groupby(group).mean()
        calibration.plot(estimated, observed, "o-", color=colour, markersize=4)
        _decision(decision, risk.to_numpy(), event.to_numpy(), colour, len(classes) == 1)
        top = max(top, estimated.max(), observed.max())
    roc.plot([0, 1], [0, 1], ":", color=GREY)
    calibration.plot([0, top], [0, top], ":", color=GREY)
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="sensitivity")
    recall.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    calibration.set(title="Calibration", xlabel="estimated", ylabel="observed")
    if len(classes) > 1:
        roc.legend(fontsize=8)
    if task.estimates:
        calibration.remove()
        decision.remove()
    return figure


def net_benefit(risk: np.ndarray, event: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """True flags less false ones weighed by the threshold's odds, for each case (Vickers 2006)."""
    true, false = (
        len(own) - np.sort(own).searchsorted(thresholds) for own in (risk[event], risk[~event])
    )
    return np.asarray((true - false * thresholds / (1 - thresholds)) / len(risk))


def _decision(axes: Axes, risk: np.ndarray, event: np.ndarray, colour: str, alone: bool) -> None:
    thresholds = np.linspace(0, np.clip(np.quantile(risk, 0.995), 0.05, 0.9), 80)
    axes.plot(thresholds, net_benefit(risk, event, thresholds), color=colour, label="the model")
    everyone = net_benefit(np.ones(len(risk)), event, thresholds)
    axes.plot(thresholds, everyone, "--", color=colour, lw=0.8, label="act on all")
    axes.axhline(0, color=GREY, linestyle=":", label="act on none")
    top = max(1.1 * event.mean(), 0.01 if alone else 0.5)
    axes.set(
        title="Decision curve",
        xlabel="risk at which one acts",
        ylabel="net benefit",
        ylim=(-0.15 * top, top),
    )
    if alone:
        axes.legend(fontsize=7)
