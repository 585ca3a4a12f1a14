"""Figures of ICU stays: the course of the risk, and attributions by variable and hour."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from datamodules.core.schema import Schema
from explain.figures.style import BLUE, GREY, ORANGE, PALETTE, Panel, in_units, short, styled
from explain.figures.table import preferred as preferred
from explain.results import Explanations
from explain.views import concepts
from zoo.core.model import Model, outcome_of

HEAT_ROWS = 10


def panels(model: Model, result: Explanations, case: str, method: str) -> Iterator[Panel]:
    if len(cells := result.cells(case, method)):
        title = result.title(
            method, ": the effect of each value (red raises the estimate)", model.task.steps
        )
        yield method, partial(heat, cells, model.schema, title)


@styled
def course(rows: pd.DataFrame, task: Any, explained_hour: int | None = None) -> Figure:
    """One stay: its risk, and for a concept model each organ's part, relevance and forecast."""
    has_concepts = f"sofa_{task.concepts[0].name}" in rows
    figure = Figure(figsize=(10, 4.6 if has_concepts else 2.4))
    margins: dict[str, Any] = {"left": 0.06, "right": 0.99, "top": 0.9}
    if has_concepts:
        grid = figure.add_gridspec(
            2,
            6,
            **margins | {"top": 0.94},
            bottom=0.16,
            hspace=0.6,
            wspace=0.4,
            height_ratios=(3, 2),
        )
        risk, parts, weights = (figure.add_subplot(grid[0, i : i + 2]) for i in (0, 2, 4))
        _organs(parts, weights, rows, task)
        for i in range(len(task.concepts)):
            _forecast(figure.add_subplot(grid[1, i]), rows, task, i)
        drawn = max(figure.axes[3:], key=lambda axes: len(axes.lines))
        figure.legend(handles=list(drawn.lines), loc="lower center", ncols=3)
    else:
        risk = figure.add_subplot(figure.add_gridspec(**margins, bottom=0.2)[0])
    if "low" in rows:
        risk.fill_between(rows["hour"], rows["low"], rows["high"], color=BLUE, alpha=0.2, lw=0)
        risk.plot(rows["hour"], rows["prediction"], color="black", marker=".")
        risk.set(
            title=f"Estimated {task.outcome}, with its 90% interval",
            xlabel="ICU hour",
            ylabel=task.unit,
        )
        return figure
    hours, probability = rows["hour"], outcome_of(task).ranking(rows)
    alarm = (outcome_of(task).grouped(rows)["prediction"] == task.classes[-1]).to_numpy()
    risk.plot(hours, probability, color="black", marker="." if len(rows) == 1 else None)
    risk.plot(hours[alarm], probability[alarm], ".", color=ORANGE, label="above the threshold")
    if explained_hour is not None:
        risk.axvline(explained_hour, color=GREY, linestyle=":", label="explained")
    risk.set(title="Estimated risk", xlabel="ICU hour", ylim=(0, min(1, 1.4 * probability.max())))
    risk.yaxis.set_major_formatter(PercentFormatter(1))
    risk.legend(fontsize=8)
    return figure


def _organs(parts: Axes, weights: Axes, rows: pd.DataFrame, task: Any) -> None:
    colours = [PALETTE[i] for i, concept in enumerate(task.concepts) if concept.assessable]
    if "contribution_base" in rows:
        for colour, values in zip(
            colours, concepts.columns(rows, "contribution", task).T, strict=True
        ):
            parts.plot(rows["hour"], values, color=colour)
        parts.set(title="Each organ's term of the log-odds", xlabel="ICU hour")
        weights.sharey(parts)
        weights.plot(rows["hour"], rows["contribution_other"], color=GREY)
        weights.set(title="The term of all other variables", xlabel="ICU hour")
        return
    parts.stackplot(rows["hour"], concepts.columns(rows, "contribution", task).T, colors=colours)
    parts.set(title="Contributions (relevance × forecast)", xlabel="ICU hour")
    for colour, values in zip(colours, concepts.relevance(rows, task).T, strict=True):
        weights.plot(rows["hour"], values, color=colour)
    weights.set(title="Relevance of each organ", xlabel="ICU hour", ylim=(0, None))


def _forecast(axes: Axes, rows: pd.DataFrame, task: Any, position: int) -> None:
    concept, colour = task.concepts[position], PALETTE[position]
    axes.set_title(f"■ {concept.label}", color=colour)
    axes.set(ylim=(-0.2, concept.maximum + 0.2), yticks=[0, 2, 4])
    axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
    if not concept.assessable:
        axes.text(0.5, 0.5, "not assessable", ha="center", transform=axes.transAxes)
        return
    label = f"forecast of the worst SOFA score in the next {task.horizon} h"
    axes.plot(rows["hour"], rows[f"sofa_{concept.name}"], color=colour, lw=2, label=label)
    if "exact" in rows:
        observed = rows[f"observed_{concept.name}"]
        style: dict[str, Any] = {"color": "black", "lw": 1, "drawstyle": "steps-mid"}
        axes.plot(rows["hour"], observed.where(rows["exact"]), label="what happened", **style)
        bound = "at least this (the recording ends)"
        axes.plot(rows["hour"], observed.mask(rows["exact"]), ls=":", label=bound, **style)


@styled
def heat(cells: pd.DataFrame, schema: Schema, title: str) -> Figure:
    """One stay's attributions by variable and hour. Grey cells were not measured."""
    factor, unit = in_units(cells["scale"].iloc[0])
    grid = cells.pivot(index="feature", columns="step", values="attribution") * factor
    largest = grid.abs().sum(axis=1).nlargest(HEAT_ROWS).index
    last = cells["hour"].fillna(cells["step"]).max()
    grid = grid.reindex(index=largest, columns=range(int(last) + 1))
    labels = {feature.name: feature.label for feature in schema.series}
    figure = Figure(figsize=(10, 2.7))
    axes = figure.add_axes((0.18, 0.16, 0.72, 0.73), facecolor="#d9d9d9")
    # Single readings can cancel, and so exceed all the risk there is. The scale does not.
    limit = float(np.clip(np.nanmax(grid.abs()), 1e-9, 100 if factor == 100 else np.inf))
    image = axes.imshow(
        grid, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="none"
    )
    axes.set_yticks(range(len(grid)), [short(labels[name]) for name in grid.index])
    axes.set(title=title, xlabel=f"{schema.task.steps} (grey: not measured)")
    figure.colorbar(image, figure.add_axes((0.915, 0.16, 0.012, 0.73)), label=unit)
    return figure
