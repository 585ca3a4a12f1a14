"""Figures of explanations, for the report and for W&B alike."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from datamodules.core.schema import Schema
from datamodules.core.task import Task
from explain.figures.style import BLUE, GREY, ORANGE, PALETTE, in_units, short, styled
from explain.views import concepts

HEAT_ROWS = 10


@styled
def course(rows: pd.DataFrame, task: Task, explained_hour: int | None = None) -> Figure:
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
    hours, probability = rows["hour"], rows[f"p_{task.classes[-1]}"]
    alarm = (rows["prediction"] == task.classes[-1]).to_numpy()
    risk.plot(hours, probability, color="black", marker="." if len(rows) == 1 else None)
    risk.plot(hours[alarm], probability[alarm], ".", color=ORANGE, label="above the threshold")
    if explained_hour is not None:
        risk.axvline(explained_hour, color=GREY, linestyle=":", label="explained")
    risk.set(title="Estimated risk", xlabel="ICU hour", ylim=(0, min(1, 1.4 * probability.max())))
    risk.yaxis.set_major_formatter(PercentFormatter(1))
    risk.legend(fontsize=8)
    return figure


def _organs(parts: Axes, weights: Axes, rows: pd.DataFrame, task: Task) -> None:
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


def _forecast(axes: Axes, rows: pd.DataFrame, task: Task, position: int) -> None:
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
    grid = grid.reindex(index=largest, columns=range(int(cells["hour"].iloc[0]) + 1))
    labels = {feature.name: feature.label for feature in schema.series}
    figure = Figure(figsize=(10, 2.7))
    axes = figure.add_axes((0.18, 0.16, 0.72, 0.73), facecolor="#d9d9d9")
    limit = max(float(np.nanmax(grid.abs())), 1e-9)
    image = axes.imshow(
        grid, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="none"
    )
    axes.set_yticks(range(len(grid)), [short(labels[name]) for name in grid.index])
    axes.set(title=title, xlabel="ICU hour (grey: not measured)")
    figure.colorbar(image, figure.add_axes((0.915, 0.16, 0.012, 0.73)), label=unit)
    return figure


@styled
def importance(table: pd.DataFrame, scale: str, title: str) -> Figure:
    """The head of `Explanations.importance`."""
    factor, unit = in_units(scale)
    top = table.head(12).iloc[::-1]
    figure = Figure(figsize=(5, 3.4))
    axes = figure.add_axes((0.38, 0.14, 0.59, 0.77))
    names, value = range(len(top)), top["value"] * factor
    axes.barh(
        names, value, color=BLUE, label="its values", tick_label=[short(x) for x in top.index]
    )
    axes.barh(
        names, top["measuring"] * factor, left=value, color="#E69F00", label="its being measured"
    )
    axes.set(xlabel=f"mean size, in {unit}")
    figure.suptitle(title, x=0.02, ha="left", fontsize=10)
    if top["measuring"].any():
        axes.legend(loc="lower right", fontsize=8)
    return figure


@styled
def trace(events: pd.DataFrame, length: int, title: str) -> Figure:
    """Attributions along a trace, on one line for each of the activities that matter most."""
    factor, unit = in_units(events["scale"].iloc[0])
    amounts = events["attribution"] * factor
    top = amounts.abs().groupby(events["feature"]).sum().nlargest(HEAT_ROWS - 2).index
    line = pd.Index(top).get_indexer(events["feature"]) % (len(top) + 1)
    figure = Figure(figsize=(10, 2.3))
    axes = figure.add_axes((0.27, 0.19, 0.64, 0.69))
    limit, order = max(amounts.abs().max(), 1e-9), np.argsort(amounts.abs().to_numpy())
    sizes = 12 + 90 * amounts.abs() / limit
    x, y, colour, size = (
        np.asarray(v)[order] for v in (events["step"].astype(int), line, amounts, sizes)
    )
    dots = axes.scatter(
        x,
        y,
        size,
        colour,
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        ec=GREY,
        lw=0.3,
        rasterized=length > 200,
    )
    axes.set_yticks(
        range(len(top) + 1),
        [*(short(name, 42) for name in top), "other activities" * (len(top) in line)],
        size=8,
    )
    axes.set(xlabel="event", xlim=(-1 - length / 100, length * 1.01), ylim=(len(top) + 0.6, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.suptitle(title, x=0.01, ha="left", fontsize=10)
    figure.colorbar(dots, figure.add_axes((0.92, 0.19, 0.012, 0.69)), label=unit)
    return figure


@styled
def latent(points: pd.DataFrame, task: Task) -> Figure:
    figure = Figure(figsize=(10, 4))
    panels = figure.subplots(1, 2, gridspec_kw={"left": 0.02, "right": 0.98, "top": 0.92})
    for axes, (view, title) in zip(panels, {"pca": "PCA", "tsne": "t-SNE"}.items(), strict=True):
        _by_class(axes, points.assign(x=points[f"{view}_x"], y=points[f"{view}_y"]), task)
        axes.set_title(title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="lower center", ncols=8)
    return figure


@styled
def probe(points: pd.DataFrame, task: Task) -> Figure:
    figure = Figure(figsize=(10, 4.6))
    axes = figure.add_axes((0.02, 0.09, 0.96, 0.89))
    _by_class(axes, points, task)
    for cluster, (x, y) in points.groupby("cluster")[["x", "y"]].mean().iterrows():
        box = {"boxstyle": "circle", "fc": "white", "ec": GREY, "alpha": 0.85}
        axes.text(x, y, str(cluster), ha="center", va="center", weight="bold", bbox=box)
    figure.legend(loc="lower center", ncols=8)
    return figure


def _by_class(axes: Axes, points: pd.DataFrame, task: Task) -> None:
    for name, colour, marker in zip(task.classes, cycle(PALETTE), cycle("os^Dv")):
        own = points[points["label"] == name]
        axes.scatter(
            own["x"],
            own["y"],
            16,
            colour,
            marker=marker,
            alpha=0.75,
            lw=0,
            label=short(task.say(name)),
        )
    wrong = points[points["label"] != points["prediction"]]
    axes.scatter(wrong["x"], wrong["y"], s=60, fc="none", ec="black", lw=0.6, label="misclassified")
    axes.set(xticks=[], yticks=[])
