"""The sides' curves, overlaid. Each seed of a side is a line of its own."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.metrics import precision_recall_curve, roc_curve

from datamodules.core.survival import kaplan_meier
from explain.figures.style import GREY, PALETTE, short, styled
from wardlight.comparison.sides import Lineup, Side
from wardlight.report.wording import score_title
from zoo.outcomes.survival_scores import reported

MOST_CLASSES, MOST_FEATURES = 6, 12
type Style = dict[str, Any]
type Risks = tuple[np.ndarray, np.ndarray, np.ndarray]
"""[row] the estimated risk, whether the event came, and the row's weight."""


def _styles(names: Sequence[str]) -> dict[str, Style]:
    # The palette's last colour, yellow, is too pale for a line.
    looks = cycle(product(("-", "--", "-."), PALETTE[:-1]))
    return {n: {"color": c, "linestyle": s} for n, (s, c) in zip(names, looks, strict=False)}


def _lines(lineup: Lineup) -> Iterator[tuple[Side, pd.DataFrame, Style]]:
    styles = _styles([side.name for side in lineup.sides])
    for side in lineup.sides:
        for table in side.tables:
            width = {"linewidth": 1.4 if len(side.tables) == 1 else 0.8}
            yield side, lineup.task.scored_rows(table), styles[side.name] | width


@styled
def curves(lineup: Lineup) -> Figure:
    task, figure = lineup.task, Figure(layout="constrained")
    first = task.scored_rows(lineup.sides[0].tables[0])
    if task.target_type == "number":
        panels = figure.subplots(1, 3, squeeze=False)
        _number(panels[0], lineup)
    elif task.target_type == "survival":
        times, panels = list(reported(first)), figure.subplots(1, 4, squeeze=False)
        time = times[len(times) // 2]
        _binary(panels[0], lineup, lambda rows: _by_time(rows, time))
        figure.suptitle(
            f"The event by {f'{time:g} {task.unit}' if task.unit else f'time {time:g}'}"
        )
    else:
        names = list(first["label"].value_counts().index[:MOST_CLASSES])
        names = names if len(task.classes) > 2 else [task.classes[1]]
        panels = figure.subplots(len(names), 4, squeeze=False)
        for axes, name in zip(panels, names, strict=True):
            _binary(axes, lineup, lambda rows, name=name: _of_class(rows, name))  # type: ignore[misc]
            if len(task.classes) > 2:
                axes[0].set_title(f"ROC of {short(name, 18)}")
    styles = _styles([side.name for side in lineup.sides])
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, [short(name) for name in styles], loc="outside lower center", ncols=4)
    figure.set_size_inches(10, 2.7 * len(panels) + 0.25 * (1 + len(styles) // 4))
    return figure


def _of_class(rows: pd.DataFrame, name: str) -> Risks:
    return rows[f"p_{name}"].to_numpy(float), (rows["label"] == name).to_numpy(), np.ones(len(rows))


def _by_time(rows: pd.DataFrame, time: float) -> Risks:
    """Those still followed up stand in for those censored earlier, as in the scores."""
    times, events = rows["time"].to_numpy(float), rows["label"].to_numpy() == 1
    staying = kaplan_meier(times, events, np.minimum(times, time), of_censoring=True)
    came = events & (times <= time)
    known = (came | (times > time)) & (staying > 0)
    return reported(rows)[time][known], came[known], 1 / staying[known]


def _binary(axes: Sequence[Axes], lineup: Lineup, read: Callable[[pd.DataFrame], Risks]) -> None:
    roc, recall, calibration, decision = axes
    lines = [(side, style, *read(rows)) for side, rows, style in _lines(lineup)]
    highest = [np.quantile(risk, 0.995) for side, _, risk, *_ in lines if not side.only_ranks]
    thresholds = np.linspace(0, np.clip(max(highest, default=0), 0.05, 0.9), 80)
    odds = thresholds / (1 - thresholds)
    for side, style, risk, event, weight in lines:
        if 0 < event.sum() < len(event):
            roc.plot(*roc_curve(event, risk, sample_weight=weight)[:2], **style)
            curve = precision_recall_curve(event, risk, sample_weight=weight)[1::-1]
            recall.plot(*curve, drawstyle="steps-post", **style)
        if not side.only_ranks:
            calibration.plot(*_by_rank(risk, event, weight), marker="o", markersize=3, **style)
            true, false = (
                np.histogram(risk, [*thresholds, 2], weights=weight * own)[0][::-1].cumsum()[::-1]
                for own in (event, ~event)
            )
            decision.plot(thresholds, (true - false * odds) / weight.sum(), **style)
    rate = np.average(event, weights=weight)
    for own in (roc, calibration):
        own.axline((0, 0), slope=1, color=GREY, linestyle=":")
    recall.axhline(rate, color=GREY, linestyle=":")
    decision.plot(
        thresholds, rate - (1 - rate) * odds, "--", color=GREY, lw=0.8, label="act on all"
    )
    decision.axhline(0, color=GREY, linestyle=":", label="act on none")
    decision.legend(fontsize=7)
    top = max(1.1 * rate, 0.01)
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="sensitivity")
    recall.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    calibration.set(title="Calibration", xlabel="estimated", ylabel="observed")
    decision.set(title="Decision curve", xlabel="risk at which one acts", ylabel="net benefit")
    decision.set_ylim(-0.15 * top, top)


def _by_rank(estimate: np.ndarray, observed: np.ndarray, weight: np.ndarray) -> list[np.ndarray]:
    """The means of both in up to ten groups of like estimates."""
    groups = np.ceil(np.clip(len(estimate) // 20, 3, 10) * pd.Series(estimate).rank(pct=True))
    codes = np.unique_inverse(groups).inverse_indices
    total = np.bincount(codes, weight)
    return [np.bincount(codes, weight * own) / total for own in (estimate, observed)]


def _number(axes: Sequence[Axes], lineup: Lineup) -> None:
    (calibration, errors, ranking), levels = axes, np.linspace(0, 0.98, 99)
    unit = f" ({lineup.task.unit})" * bool(lineup.task.unit)
    for side, rows, style in _lines(lineup):
        said, truth, alike = rows["prediction"], rows["label"].to_numpy(), np.ones(len(rows))
        dots: Style = {"marker": "o", "markersize": 3} | style
        ranking.plot(*_by_rank(100 * said.rank(pct=True).to_numpy(), truth, alike), **dots)
        if not side.only_ranks:
            calibration.plot(*_by_rank(said.to_numpy(), truth, alike), **dots)
            errors.plot((said - truth).abs().quantile(levels), levels, **style)
    calibration.axline((truth.mean(),) * 2, slope=1, color=GREY, linestyle=":")
    calibration.set(title="Calibration", xlabel=f"estimated{unit}", ylabel=f"observed{unit}")
    errors.set(title="Errors", xlabel=f"absolute error{unit}", ylabel="share with a smaller one")
    ranking.set(title="Ranking", xlabel="percentile of the estimate", ylabel=f"observed{unit}")


@styled
def differences(rows: pd.DataFrame) -> Figure:
    """A forest plot of one score's rows of the comparison table."""
    figure = Figure(figsize=(10, 0.9 + 0.28 * len(rows)), layout="constrained")
    values, gaps = figure.subplots(1, 2, sharey=True)
    styles = _styles(list(rows["run"]))
    for place, row in enumerate(rows.to_dict("records")):
        colour = styles[row["run"]]["color"]
        for axes, value, prefix in ((values, "value", ""), (gaps, "difference", "difference_")):
            axes.plot([row[f"{prefix}low"], row[f"{prefix}high"]], [place, place], color=colour)
            axes.plot(row[value], place, "o", color=colour)
    gaps.axvline(0, color=GREY, linestyle=":")
    values.set_yticks(range(len(rows)), [short(name) for name in rows["run"]])
    values.set(title=score_title(rows["metric"].iloc[0]), ylim=(len(rows) - 0.5, -0.5))
    gaps.set(title=f"Difference from {short(rows['run'].iloc[0])}")
    return figure


@styled
def reliance(shares: pd.DataFrame, names: Sequence[str]) -> Figure:
    table = shares.pivot(index="feature", columns="run", values="share").fillna(0)
    table = 100 * table.loc[table.max(axis=1).nlargest(MOST_FEATURES).index]
    figure = Figure(figsize=(10, 1 + 0.25 * len(table)), layout="constrained")
    axes, styles = figure.subplots(), _styles(names)
    shown = [name for name in names if name in table]
    for name, marker in zip(shown, cycle("osD^vP")):
        axes.plot(table[name], range(len(table)), marker, color=styles[name]["color"], alpha=0.8)
    axes.set_yticks(range(len(table)), [short(label) for label in table.index])
    axes.set(xlabel="share of the mean absolute attribution (%)", ylim=(len(table) - 0.5, -0.5))
    axes.grid(axis="y", color="#e4e4e4")
    axes.legend(axes.lines, [short(name) for name in shown], loc="lower right")
    return figure
