"""Figures of explanations, for the report and for W&B alike."""

from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from datamodules.core.task import Task
from explain.figures.style import BLUE, GREY, PALETTE, in_units, short, styled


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
    names = task.classes if task.target_type == "classes" else sorted(set(points["label"]))
    for name, colour, marker in zip(names, cycle(PALETTE), cycle("os^Dv")):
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
