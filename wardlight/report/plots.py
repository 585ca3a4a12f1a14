"""The curves behind the scores, for each type of outcome."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from datamodules.core.survival import kaplan_meier
from datamodules.core.task import Task
from explain.figures.style import GREY, PALETTE, short, styled
from zoo.outcomes.survival_scores import reported

type Smooth = Mapping[str, Sequence[float]]
"""The `calibration_curve` of `metrics.json`."""


@styled
def scores(rows: pd.DataFrame, task: Task, smooth: Smooth) -> Figure:
    own = {"classes": _classes, "number": _number, "survival": _survival}[task.target_type]
    return own(rows, task, smooth)


def _smooth(axes: Axes, smooth: Smooth, colour: str, label: str = "smooth, with 95% band") -> None:
    if smooth:
        x, low, high = (np.array(smooth[key], float) for key in ("estimated", "low", "high"))
        axes.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)
        axes.plot(x, smooth["observed"], color=colour, label=label)
        axes.legend(fontsize=7, loc="upper left")


def _number(rows: pd.DataFrame, task: Task, smooth: Smooth) -> Figure:
    figure = Figure(figsize=(10, 3), layout="constrained")
    scatter, errors, covered = figure.subplots(1, 3)
    some, unit = (
        rows.sample(min(len(rows), 1500), random_state=0),
        f" ({task.unit})" * bool(task.unit),
    )
    scatter.scatter(
        some["prediction"], some["label"], 8, PALETTE[0], alpha=0.4, lw=0, rasterized=True
    )
    scatter.axline((some["label"].mean(),) * 2, slope=1, color=GREY, linestyle=":")
    _smooth(scatter, smooth, PALETTE[1])
    scatter.set(
        title="Observed against estimated", xlabel=f"estimated{unit}", ylabel=f"observed{unit}"
    )
    errors.hist(rows["prediction"] - rows["label"], 30, color=PALETTE[0])
    errors.set(title="Errors", xlabel=f"estimated − observed{unit}", ylabel="predictions")
    fifths = np.ceil(5 * rows["prediction"].rank(pct=True))
    inside = rows["label"].between(rows["low"], rows["high"])
    covered.plot(
        rows["prediction"].groupby(fifths).mean(),
        inside.groupby(fifths).mean(),
        "o-",
        color=PALETTE[0],
    )
    covered.axhline(0.9, color=GREY, linestyle=":")
    covered.set(
        title="Coverage, by fifth of the estimate", xlabel=f"estimated{unit}", ylim=(0, 1.03)
    )
    return figure


def _survival(rows: pd.DataFrame, task: Task, smooth: Smooth) -> Figure:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    curves, calibration = figure.subplots(1, 2)
    times, events, ranks = (
        rows["time"].to_numpy(),
        rows["label"].to_numpy() == 1,
        rows["risk"].rank(pct=True),
    )
    for third, name in enumerate(("lowest", "middle", "highest"), 1):
        if (own := np.ceil(3 * ranks.to_numpy()) == third).any():
            at = np.unique(
                np.r_[0, np.quantile(times[own], np.linspace(0, 1, 400), method="nearest")]
            )
            label = f"{name} risk ({own.sum():,} cases, {events[own].sum():,} events)"
            curves.step(
                at,
                kaplan_meier(times[own], events[own], at),
                where="post",
                label=label,
                color=PALETTE[(0, 3, 1)[third - 1]],
            )
    curves.set(
        title="Kaplan-Meier curves by risk group",
        xlabel=task.unit or "time",
        ylabel="share without the event",
        ylim=(0, 1.03),
    )
    curves.legend(fontsize=8)
    groups = np.ceil(np.clip(len(rows) // 60, 2, 8) * ranks.to_numpy())
    members = [groups == group for group in np.unique(groups)]
    for (time, risk), colour in zip(reported(rows).items(), cycle(PALETTE)):
        observed = [
            1 - kaplan_meier(times[own], events[own], np.array([time]))[0] for own in members
        ]
        calibration.plot(
            [risk[own].mean() for own in members],
            observed,
            "o",
            color=colour,
            markersize=4,
            label=f"by {time:g} {task.unit}",
        )
    middle = len(reported(rows)) // 2
    label = f"smooth, by {list(reported(rows))[middle]:g} {task.unit}"
    _smooth(calibration, smooth, PALETTE[middle], label)
    calibration.axline((0, 0), slope=1, color=GREY, linestyle=":")
    calibration.set(
        title="Calibration at fixed times",
        xlabel="estimated risk",
        ylabel="observed (Kaplan-Meier)",
    )
    calibration.legend(fontsize=8)
    return figure


def _classes(rows: pd.DataFrame, task: Task, smooth: Smooth) -> Figure:
    """ROC, precision-recall, calibration and decisions. A model of another outcome only ranks."""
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
        calibration.plot(estimated, observed, "o" if smooth else "o-", color=colour, markersize=4)
        _decision(decision, risk.to_numpy(), event.to_numpy(), colour, len(classes) == 1)
        top = max(top, estimated.max(), observed.max())
    if len(classes) == 1:
        _smooth(calibration, smooth, PALETTE[0])
    else:
        _smooth(calibration, smooth, "black", "the predicted class")
    top = max([top, *smooth.get("estimated", ())])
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
